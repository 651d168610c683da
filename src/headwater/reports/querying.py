"""A user's own query: `headwater sql`, and `headwater.query` for notebooks."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from headwater.branches.opening import profile_or_branch
from headwater.branches.querying import with_tables_of_branch
from headwater.engines.duckdb.engine import DuckDB
from headwater.engines.interface import Database, require_one_query
from headwater.errors import UsageError
from headwater.ledger.opening import open_warehouse
from headwater.ledger.schema import LEDGER_SCHEMAS
from headwater.ledger.warehouse import Warehouse
from headwater.migrations.upgrading import prepare_to_read
from headwater.project.functions import is_in_model
from headwater.project.loading import Project, load_project
from headwater.project.settings import SETTINGS_FILE
from headwater.releases import time_travel
from headwater.running.ledger_access import open_ledger
from headwater.sql.queries import tables_read
from headwater.stores.profile import Services, services_for


def ready_to_ask(project: Project, services: Services, sql: str, as_of: str | datetime | None) -> tuple[Database, str]:
    """Returns the database that has the query's tables, and the query as that is to get it."""
    warehouse = open_warehouse(services)
    if services.branch:
        if as_of is not None:
            raise UsageError("a branch keeps no history, so it cannot be read as of a time.")
        reads_ledger = _reads_ledger(sql, warehouse)
        return (warehouse.ledger, sql) if reads_ledger else (warehouse.engine, with_tables_of_branch(warehouse, sql))
    if as_of is None:
        prepare_to_read(warehouse, project, services)
        return warehouse.ledger if _reads_ledger(sql, warehouse) else warehouse.engine, sql
    moment = _utc(str(as_of))
    with open_ledger(project, services) as db:
        return warehouse.engine, time_travel.as_of(db, sql, warehouse.engine.dialect, moment)


def _reads_ledger(sql: str, warehouse: Warehouse) -> bool:
    """Returns whether the query is for a ledger that has a database of its own."""
    names = tables_read(require_one_query(sql, warehouse.engine.dialect)) if warehouse.own_ledger else ()
    return any(name.partition(".")[0] in LEDGER_SCHEMAS for name in names)


def query(
    sql: str, folder: str | Path | None, profile: str | None, as_of: str | datetime | None, branch: str | None
) -> pa.Table:
    if is_in_model():
        raise UsageError(
            "a model reads only its `inputs`, so that a change in one builds it again. Add the table there."
        )
    project = load_project(Path(folder) if folder else _nearest_project())
    services = services_for(project, profile or os.environ.get("HEADWATER_PROFILE") or "local")
    with profile_or_branch(project, services, branch) as opened:
        database, sql = ready_to_ask(*opened, sql, as_of)
        rows = database.ask_for_arrow(sql) if isinstance(database, DuckDB) else _as_table(*database.ask(sql))
    return pa.table(list(map(_integers_if_whole, rows.columns)), names=rows.column_names)


def _integers_if_whole(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """A sum of integers comes as a decimal, which pandas would keep as objects."""
    if pa.types.is_decimal(values.type) and not values.type.scale:
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.int64())
    return values


def _nearest_project() -> Path:
    """A notebook is often in a folder below it."""
    here = Path.cwd()
    return next((each for each in (here, *here.parents) if (each / SETTINGS_FILE).is_file()), here)


def _as_table(columns: list[str], rows: list[tuple[Any, ...]]) -> pa.Table:
    return pa.table([pa.array([row[at] for row in rows]) for at in range(len(columns))], names=columns)


def _utc(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise UsageError(f"'{text}' is not a time like 2024-01-31 17:30, or 2024-01-31T17:30+01:00.") from None
