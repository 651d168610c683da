"""SQL engines, row-versioned tables and portable SQL. Nothing here knows the ledger."""
