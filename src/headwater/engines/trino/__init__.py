"""Trino as the warehouse, on Iceberg tables. Its ledger is in a database server. Start reading at engine.py."""
