"""Stands in for a tool that loads tables into the warehouse. It takes DuckDB's SQL, with the schema `raw`."""

import sqlglot


class RawTables:
    def __init__(self, workspace):
        self.warehouse = workspace.warehouse
        self.schema = workspace.services.profile.schema_prefix + "raw"
        with self.warehouse.transaction() as db:
            db.create_schema("raw")

    def execute(self, sql):
        dialect = self.warehouse.dialect
        with self.warehouse.transaction() as db:
            db.execute(sql if dialect != "postgres" else sqlglot.transpile(sql, "duckdb", dialect)[0])
