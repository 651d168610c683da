"""All the rows that fail a table's checks, in the run that failed."""

from typing import Any

from headwater.releases import failing_rows
from headwater.serve.opening import open_analytics
from headwater.services.profile import Services
from headwater.warehouse.engine import Transaction


def read_failing(
    db: Transaction, services: Services, unit: str, table: str, limit: int | None = None
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Column names and rows, each after the name of its check. The limit is for each check."""
    records = []
    for check, query in ((check, query) for name, check, query in failing_rows.queries(db, unit) if name == table):
        engine = open_analytics(services, task="failing") if table.startswith("marts.") else db
        records += [{"_check": check, **row} for row in engine.records(query, limit)]
    columns = list(dict.fromkeys(name for row in records for name in row))
    return columns, [tuple(map(row.get, columns)) for row in records]
