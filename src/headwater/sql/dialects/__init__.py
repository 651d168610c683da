"""The subset of DuckDB's SQL that means the same on every engine. docs/portable-sql.md lists it."""
