"""BigQuery as the warehouse. Its ledger is in a database server. Start reading at engine.py."""
