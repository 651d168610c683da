"""The market on a database server: its first run, new days and idle runs, and the statements that they send."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from uuid import uuid4

from benchmarks.baselines import models_of
from benchmarks.market import NEW_DAYS, deliver
from benchmarks.timing import headwater, timed
from headwater.ledger.opening import open_warehouse
from headwater.project.loading import Project, load_project
from headwater.sql.query import Query, nothing, rows_of, whole
from headwater.stores.connections import EnvironmentConnections
from headwater.stores.profile import services_for
from headwater.tables.binding import bind_project

CONNECTIONS = {"postgres": "headwater_test_postgres", "sqlserver": "headwater_test_sqlserver"}
_VARIABLE = "AIRFLOW_CONN_HEADWATER_WAREHOUSE"
_COUNTING = """
import atexit, pathlib, runpy, psycopg

sent = []
for name in ("execute", "stream", "copy"):
    call = getattr(psycopg.Cursor, name)
    setattr(psycopg.Cursor, name, lambda *given, call=call, **more: (sent.append(1), call(*given, **more))[1])
atexit.register(lambda: pathlib.Path("statements").write_text(str(len(sent))))
runpy.run_module("headwater", run_name="__main__")
"""


@dataclass(frozen=True)
class Figures:
    """Times are seconds. The last four are of PostgreSQL alone."""

    first_run: float
    day: float
    idle: float
    first_build: float = 0
    """With its checks."""
    bare_build: float = 0
    statements_a_day: int = 0
    statements_when_idle: int = 0


def is_available(engine: str) -> bool:
    return f"AIRFLOW_CONN_{CONNECTIONS[engine].upper()}" in os.environ


def measure(root: Path, engine: str, days: int) -> Figures:
    with on_server(root, engine):
        first_run, times = headwater(root, "run").seconds, []
        for day in NEW_DAYS[:days]:
            deliver(root, day)
            times.append(headwater(root, "run").seconds)
        figures = Figures(first_run, median(times), median(headwater(root, "run").seconds for _ in range(3)))
        if engine != "postgres":
            return figures
        deliver(root, NEW_DAYS[days])
        project, a_day, when_idle = load_project(root), _statements(root), _statements(root)
        builds = {"first_build": _first_build(project), "bare_build": _bare_build(project)}
        return replace(figures, **builds, statements_a_day=a_day, statements_when_idle=when_idle)


@contextmanager
def on_server(root: Path, engine: str) -> Iterator[None]:
    settings, warehouse = root / "headwater.yaml", f"{{engine: {engine}, connection: headwater_warehouse}}"
    settings.write_text(settings.read_text().replace("{engine: duckdb, path: data/warehouse.duckdb}", warehouse))
    with new_database(engine):
        yield


@contextmanager
def new_database(engine: str) -> Iterator[None]:
    connections, name = EnvironmentConnections(), f"headwater_benchmark_{uuid4().hex[:8]}"

    def administer(sql: str) -> None:
        with closing(connections.database(engine, CONNECTIONS[engine]).connect()) as connection:
            (connection.autocommit if engine == "sqlserver" else connection.set_autocommit)(True)
            connection.cursor().execute(sql)

    administer(f"create database {name}")
    if engine == "sqlserver":
        is_off = f"exists (select 1 from sys.databases where name = '{name}' and is_read_committed_snapshot_on = 0)"
        administer(f"if {is_off} exec('alter database {name} set read_committed_snapshot on')")
    os.environ[_VARIABLE] = json.dumps(vars(replace(connections.get(CONNECTIONS[engine]), schema=name)))
    try:
        yield
    finally:
        os.environ.pop(_VARIABLE, None)
        time.sleep(1)  # a closed session takes a moment to end
        administer(f"drop database {name}")


def _statements(root: Path) -> int:
    timed(root, sys.executable, "-c", _COUNTING, "run")
    return int((root / "statements").read_text())


def _first_build(project: Project) -> float:
    layers = "from metrics.releases where release = 1 and unit like 'transform%'"
    [(seconds,)] = open_warehouse(services_for(project, "local")).ledger.ask(f"select sum(duration_seconds) {layers}")[
        1
    ]
    return float(seconds)


def _bare_build(project: Project) -> float:
    """The time of the CREATE TABLE AS alone. They get fresh statistics, and the same planner settings."""

    def plain(table: str) -> str:
        return f"plain.{table.replace('.', '_')}"

    columns, warehouse, seconds = bind_project(project)[0], open_warehouse(services_for(project, "local")), 0.0
    with warehouse.transaction() as db:
        db.engine.create_schema("plain")
        stored = db.ledger.tables.pinned(db.ledger.releases.newest_numbers(project.units), project.declared)
        for name, declared in project.declared.items():
            db.engine.create_from(
                plain(name), declared, rows_of(stored[name].relation() if name in stored else nothing(declared))
            )
            db.engine.update_statistics(plain(name))
    for model in models_of(project):
        with warehouse.transaction() as db:
            query = Query(model.query, {name: whole(plain(name), columns[name]) for name in model.reads})
            started = time.perf_counter()
            db.engine.create_from(plain(model.table), columns[model.table], query)
            seconds += time.perf_counter() - started
            db.engine.update_statistics(plain(model.table))
    return seconds
