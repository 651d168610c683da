"""The ordinary pipeline on Trino, by Trino's own count of the bytes that its queries have read."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean
from uuid import uuid4

from benchmarks import server
from benchmarks.retail.measuring import new_project
from benchmarks.tables import Row, at_most, target
from benchmarks.timing import headwater, timed
from headwater.engines.interface import TABLE_SCHEMAS
from headwater.ledger.opening import open_warehouse
from headwater.project.loading import load_project
from headwater.stores.profile import services_for

CONNECTION = "headwater_test_trino"
LINES, _DAYS = 10_000_000, 100
_BY_CUSTOMER = ("customers", "customer_orders", "customer_values")
_COUNTING = """
import atexit, pathlib, runpy, trino

received, fetch = [], trino.client.TrinoQuery.fetch
trino.client.TrinoQuery.fetch = lambda query: (rows := fetch(query), received.append(len(rows)))[0]
atexit.register(lambda: pathlib.Path("received").write_text(str(sum(received))))
runpy.run_module("headwater", run_name="__main__")
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    rows_received: int
    bytes_by_task: dict[str, int]

    def megabytes(self, *, with_customers: bool) -> float:
        return (
            sum(size for task, size in self.bytes_by_task.items() if with_customers or task not in _BY_CUSTOMER) / 1e6
        )


def is_available() -> bool:
    return server.is_available("postgres") and f"AIRFLOW_CONN_{CONNECTION.upper()}" in os.environ


@contextmanager
def _on_trino(root: Path) -> Iterator[None]:
    prefix = f"headwater_test_{uuid4().hex[:10]}_"
    warehouse = {"engine": "trino", "connection": CONNECTION, "catalog": "iceberg", "schema_prefix": prefix}
    with server.on_server(root, "postgres"):
        text, on_postgres = (
            (root / "headwater.yaml").read_text(),
            "warehouse: {engine: postgres, connection: headwater_warehouse",
        )
        # Two projects may be open at once, so each names its ledger's connection itself.
        os.environ[f"AIRFLOW_CONN_{prefix}ledger".upper()] = os.environ["AIRFLOW_CONN_HEADWATER_WAREHOUSE"]
        both = f"warehouse: {json.dumps(warehouse)}\n    ledger: {{engine: postgres, connection: {prefix}ledger"
        (root / "headwater.yaml").write_text(text.replace(on_postgres, both, 1))
        try:
            yield
        finally:
            services = services_for(load_project(root), "local")
            cursor = services.connections.database("trino", CONNECTION).connect().cursor()
            for schema in (*(f"iceberg.{prefix}{each}" for each in TABLE_SCHEMAS), f"hive.{prefix}uploads"):
                cursor.execute(f"drop schema if exists {schema} cascade").fetchall()


def _run(root: Path, *arguments: str) -> Run:
    seconds = timed(root, sys.executable, "-c", _COUNTING, "run", *arguments).seconds
    last_run = "select run_id from metrics.costs order by ended_at desc limit 1"
    sql = f"select task, sum(bytes_billed) from metrics.costs where run_id = ({last_run}) group by task"
    _, found = open_warehouse(services_for(load_project(root), "local")).ledger.ask(sql)
    run = Run(seconds, int((root / "received").read_text()), {task: int(size) for task, size in found})
    print(root.name, run, file=sys.stderr)
    return run


def sizes(folder: Path) -> Iterator[Row]:
    runs = []
    for line_count in (LINES // 10, LINES):
        shop = replace(new_project(root := folder / str(line_count), line_count), days_corrected=0)
        with _on_trino(root):
            first = _run(root)
            shop.write_day(1)
            runs.append(_run(root))
    for label, with_customers in (("The models that go by the order or the day", False), ("All eight models", True)):
        small, large, full = (each.megabytes(with_customers=with_customers) for each in (*runs, first))
        figures, wanted = f"{large:.1f} MB and {small:.1f} MB", target("at most 1.5x", large / small <= 1.5)
        yield f"{label}: a day of new rows, against a tenth of the history", figures, f"{large / small:.2f}x", wanted
        figures, wanted = f"{large:.1f} MB and {full:.0f} MB", target("20x", full / large >= 20)
        yield "The same day, against the first build", figures, f"{full / large:.0f}x less", wanted
    yield at_most("That day's time, against the first build's", runs[1].seconds, first.seconds, None)
    received = f"{first.rows_received:,} and {runs[1].rows_received:,}"
    yield "Rows that Trino sent to the process, in the first build and in a day", received, "", ""


@contextmanager
def _daily_orders(root: Path) -> Iterator[Callable[[int], float]]:
    """Gives a function that runs a day, and returns its time. It follows only the orders, as far as silver."""
    shop = replace(new_project(root, LINES // 10), days_corrected=30)
    for model in root.glob("include/sql/shop/*/*.sql"):
        if model.stem != "orders":
            model.unlink()
    (root / "include/sql/shop/silver/orders.sql").write_text(
        "/* key: [order_id] */ select order_id, customer_id, ordered_at from bronze.orders where status <> 'cancelled'"
    )

    def run(day: int) -> float:
        if day:
            shop.write_day(day)
        for file in (each for each in shop.inbox.glob("*/*.parquet") if each.parent.name != "orders"):
            file.unlink()
        print(root.name, day, f"{(seconds := headwater(root, 'run').seconds):.1f}", file=sys.stderr)
        return seconds

    with _on_trino(root):
        run(0)
        yield run


def days(folder: Path) -> Iterator[Row]:
    """Times an old project's last ten days in turn with a new one's first ten. Each ten have one compaction."""
    with _daily_orders(folder / "old") as old, _daily_orders(folder / "new") as new:
        for day in range(1, _DAYS - 9):
            old(day)
        first, last = zip(*((new(day), old(_DAYS - 10 + day)) for day in range(1, 11)), strict=True)
    yield at_most("The 100th day, against the first", last[-1], first[0], 1.5)
    yield at_most("The last ten days, against the first ten", mean(last), mean(first), 1.5)
