"""DuckDB, in a file."""
