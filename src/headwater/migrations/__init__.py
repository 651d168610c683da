"""Makes the ledger in a new warehouse, and brings that of an earlier format up to date."""
