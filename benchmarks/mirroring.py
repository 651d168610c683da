"""Follows a PostgreSQL table with 100 changes, beside a whole fetch of it and beside dlt's merge."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks import server
from benchmarks.tables import Row, faster
from benchmarks.timing import timed
from headwater.project.scaffold import write_project
from headwater.stores.connections import EnvironmentConnections

ROWS, _ROUNDS = 2_000_000, 3
_SOURCE = """\
type: sql
description: Orders.
schedule: "0 * * * *"
connection: headwater_warehouse
tables:
  orders:
    table: orders
    key: [id]
    apply: replace
    cursor: {column: updated_at}
    columns: {id: integer, customer: integer, product: text, total: "decimal(10,2)", state: text, updated_at: timestamp}
"""
_TABLE = f"""
    create table orders as
    select i::bigint as id, i::bigint * 7919 % 200000 as customer, 'Product ' || i::bigint * 31 % 5000 as product,
        (i::bigint * 17 % 100000 / 100.0)::decimal(10,2) as total, 'paid' as state,
        timestamptz '2024-01-01' + i * interval '10 seconds' as updated_at
    from generate_series(1, {ROWS}) as i;
    alter table orders add primary key (id);
    create index on orders (updated_at)
"""
_CHANGES = f"""
    delete from orders where id in (select i * 60000 + {{round}} from generate_series(1, 30) as i);
    update orders set state = 'sent', updated_at = now()
    where id in (select i * 45001 + {{round}} from generate_series(1, 40) as i);
    insert into orders select {ROWS} + {{round}} * 100 + i, 1, 'New', 1, 'open', now() from generate_series(1, 30) as i
"""
_DLT = """
import sys, dlt, sqlalchemy
from dlt.sources.sql_database import sql_table
from headwater.stores.connections import EnvironmentConnections

name, link = sys.argv[1], EnvironmentConnections().database("postgres", "headwater_warehouse")
database = sqlalchemy.create_engine("postgresql+psycopg://", creator=link.connect)
cursor = dlt.sources.incremental("updated_at") if name == "by_cursor" else None
orders = sql_table(database, "orders", backend="pyarrow", incremental=cursor)
pipeline = dlt.pipeline(name, pipelines_dir="dlt", destination="duckdb", dataset_name="shop")
pipeline.run(orders, write_disposition="merge", primary_key="id")
"""
_ON_SCHEDULE = """
import pathlib, sys
from headwater.project.loading import load_project
from headwater.releases.intent import Run
from headwater.running.runner import make_step, run_step
from headwater.stores.profile import services_for

project = load_project(pathlib.Path.cwd())
services, run = services_for(project, "local"), Run(sys.argv[1], "scheduled")
for task in ("fetch", "load", "validate", "release"):
    assert not run_step(make_step(project, services, "ingest_shop", task, run)).is_skipped
"""


def _execute(sql: str) -> None:
    with closing(EnvironmentConnections().database("postgres", "headwater_warehouse").connect()) as connection:
        connection.set_autocommit(True)
        connection.execute(sql)


def _dlt(folder: Path, name: str) -> float:
    return timed(folder, sys.executable, "-c", _DLT, name, RUNTIME__DLTHUB_TELEMETRY="false").seconds


def _ours(project: Path, *arguments: str) -> float:
    return timed(project, sys.executable, *arguments, HEADWATER_OFFLINE="").seconds


def _stage_bytes(project: Path) -> int:
    return sum(each.stat().st_size for each in (project / "data/stage").rglob("*") if each.is_file())


def measure(folder: Path) -> Iterator[Row]:
    """Each time is that of a whole process, and the median of three rounds of changes."""
    write_project(project := folder / "project", is_empty=True)
    (project / "include/sources/shop.yaml").write_text(_SOURCE)
    with server.new_database("postgres"):
        _execute(_TABLE)
        _execute("vacuum analyze orders")
        whole = _ours(project, "-m", "headwater", "run")
        for name in ("by_cursor", "whole"):
            _dlt(folder, name)
        compared, followed = [], []
        for number in range(1, _ROUNDS + 1):
            _execute(_CHANGES.format(round=number))
            before = _stage_bytes(project)
            times = _ours(project, "-m", "headwater", "run"), _dlt(folder, "whole"), _dlt(folder, "by_cursor")
            compared.append((*times, _stage_bytes(project) - before))
        for number in range(_ROUNDS + 1, 2 * _ROUNDS + 1):
            _execute(_CHANGES.format(round=number))
            followed.append((_ours(project, "-c", _ON_SCHEDULE, str(number)), _dlt(folder, "by_cursor")))
    ours, merged, by_cursor, added = map(median, zip(*compared, strict=True))
    what = f"A comparison of {ROWS // 10**6} million rows with 100 changes, against a whole fetch"
    yield what, f"{ours:.1f} s and {whole:.1f} s", f"{ours / whole:.2f}x", "at most 0.2x"
    yield "What it adds to the stage", f"{added / 1000:.0f} KB", "", "under 1 MB"
    yield faster("The same, against dlt's merge of the whole table", ours, merged, 2)
    yield faster("The same, against dlt's merge by the cursor alone", ours, by_cursor, None)
    ours, by_cursor = map(median, zip(*followed, strict=True))
    yield faster("A scheduled run by the cursor alone, against that", ours, by_cursor, 2)
