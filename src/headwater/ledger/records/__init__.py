"""Each file reads and writes one kind of record, and is reached through an attribute of `Ledger`."""
