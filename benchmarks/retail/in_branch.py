"""Times making a branch of the shop, and building an edited model there, against that model's bare SELECT."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.retail.measuring import LINES, new_project
from benchmarks.tables import Row, target
from benchmarks.timing import headwater
from headwater.engines.duckdb.engine import connect

_EDITS = [
    ("a first edit of a large model", "customer_orders", "sum(revenue)", "sum(margin)"),
    ("its second edit", "customer_orders", "sum(margin)", "sum(revenue - margin)"),
    ("an edit of a small model", "weekly_trend", "sum(revenue)", "avg(revenue)"),
]
_LEDGER_MEGABYTES = 10


def _bare_select(root: Path, sql: str) -> float:
    """It reads plain tables, which have no versions, and writes its rows to a file as any build must."""
    with connect(str(root / "bare.duckdb"), memory_limit="2GB", preserve_insertion_order="false") as db:
        db.execute(f"attach '{root}/data/warehouse.duckdb' (read_only); create schema if not exists gold")
        for table in ("order_totals", "daily_category_sales"):
            db.execute(f"create table if not exists gold.{table} as from warehouse.gold.{table}")
        db.execute("checkpoint")
        started = time.perf_counter()
        db.execute(f"create or replace table built as {sql}")
        return time.perf_counter() - started


def measure(folder: Path) -> Iterator[Row]:
    new_project(root := folder / "shop", LINES)
    headwater(root, "run")
    making = headwater(root, "run", "--branch", "edits").seconds
    own, profiles = (_megabytes(root / each) for each in ("data/branches/local/edits", "data/warehouse.duckdb"))
    figures = f"{making:.1f} s, and {own:.0f} MB beside a warehouse of {profiles:.0f} MB"
    yield "Making a branch", figures, "", target("no table is copied", own < _LEDGER_MEGABYTES)
    for label, name, old, new in _EDITS:
        model = root / f"include/sql/shop/gold/{name}.sql"
        model.write_text(text := model.read_text("utf-8").replace(old, new), "utf-8")
        ours, bare = headwater(root, "run", "--branch", "edits", f"gold.{name}").seconds, _bare_select(root, text)
        wanted = target("at most 1.5x and 2 s", ours <= 1.5 * bare + 2)
        yield f"In it, {label}, against its bare SELECT", f"{ours:.1f} s and {bare:.1f} s", "", wanted


def _megabytes(path: Path) -> float:
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file()) / 2**20
