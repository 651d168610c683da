"""The ledger records every release and all that Headwater knows about it. Only this package names its tables."""
