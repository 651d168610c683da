"""The SQL databases that a warehouse can be on. `interface.py` says what each must do, and none knows the ledger."""
