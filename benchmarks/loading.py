"""Loads files with `headwater run`, beside DuckDB alone, and many small files beside one."""

import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.timing import Timed, headwater, timed
from headwater.project.scaffold import write_project

ROWS, SMALL_FILES, ROWS_A_SMALL_FILE = 5_000_000, 1000, 100
_REPEATS = 3
_TYPES = {
    "id": "bigint",
    "customer": "bigint",
    "product": "varchar",
    "ordered_at": "timestamp",
    "quantity": "bigint",
    "price": "decimal(10,2)",
    "weight": "double",
}
_SOURCE = """\
type: files
description: Order lines.
schedule: "0 * * * *"
tables:
  orders:
    folder: orders
    key: [id]
    columns: {%s}
"""
Row = tuple[str, str, str, str]


def _orders(rows: int, order: str = "i") -> str:
    return f"""
        select i as id, (hash(i) % 200000)::bigint as customer, 'Product ' || hash(i, 1) % 5000 as product,
            timestamp '2024-01-01' + to_seconds((hash(i, 2) % 60000000)::bigint) as ordered_at,
            (1 + hash(i, 3) % 20)::bigint as quantity, (hash(i, 4) % 100000 / 100)::decimal(10,2) as price,
            hash(i, 5) % 1000000 / 1000 as weight
        from range({rows}) as t (i) order by {order}"""


def _in_duckdb(folder: Path, sql: str) -> float:
    """Returns the seconds of the statement alone, with its commit to a new file. Python's start is not counted."""
    program = (
        "import duckdb, sys, time; database = duckdb.connect('alone.duckdb'); started = time.perf_counter(); "
        "database.execute(sys.argv[1]); database.close(); "
        "open('seconds', 'w').write(str(time.perf_counter() - started))"
    )
    timed(folder, sys.executable, "-c", program, sql)
    (folder / "alone.duckdb").unlink()
    return float((folder / "seconds").read_text())


def _project(folder: Path, types: dict[str, str]) -> Path:
    """Returns the table's folder in the inbox."""
    shutil.rmtree(folder, ignore_errors=True)
    write_project(folder, is_empty=True)
    own = {"bigint": "integer", "varchar": "text"}
    columns = ", ".join(f'{name}: "{own.get(kind, kind)}"' for name, kind in types.items())
    (folder / "include/sources/shop.yaml").write_text(_SOURCE % columns)
    (inbox := folder / "data/inbox/orders").mkdir(parents=True)
    return inbox


def _first_load(project: Path) -> Timed:
    for stored in (project / "data").iterdir():
        if stored.name != "inbox":
            shutil.rmtree(stored) if stored.is_dir() else stored.unlink()
    return headwater(project, "run")


def _best(project: Path, other: Callable[[], float]) -> tuple[Timed, float]:
    """Returns the quickest of a few turns of each."""
    turns = [(other(), _first_load(project)) for _ in range(_REPEATS)]
    return min((ours for _, ours in turns), key=lambda each: each.seconds), min(theirs for theirs, _ in turns)


def _beside_duckdb(project: Path, what: str, select: str, suffix: str, types: dict[str, str] = _TYPES) -> Row:
    file = _project(project, types) / f"orders.{suffix}"
    _in_duckdb(project, f"copy ({select}) to '{file}'")
    reader = f"read_csv('{file}', header = true, auto_detect = false, columns = {types})"
    sql = f"create table orders as from {reader if suffix == 'csv' else repr(str(file))}"
    ours, theirs = _best(project, lambda: _in_duckdb(project, sql))
    figures = f"{ours.seconds:.2f} s and {ours.peak_megabytes:.0f} MB, against {theirs:.2f} s"
    return (
        f"{what} ({file.stat().st_size / 2**20:.0f} MB), against DuckDB alone",
        figures,
        f"{ours.seconds / theirs:.1f}x",
        "at most 5x",
    )


def _small_files(folder: Path, suffix: str) -> Row:
    select, (one, many) = _orders(SMALL_FILES * ROWS_A_SMALL_FILE), (folder / "one", folder / "many")
    _in_duckdb(folder, f"copy ({select}) to '{_project(one, _TYPES)}/orders.{suffix}'")
    inbox = _project(many, _TYPES)
    copies = (
        f"copy (from orders where id // {ROWS_A_SMALL_FILE} = {at}) to '{inbox}/{at:04}.{suffix}'"
        for at in range(SMALL_FILES)
    )
    (folder / "copies.sql").write_text(";".join([f"create table orders as {select}", *copies]))
    timed(folder, sys.executable, "-c", "import duckdb; duckdb.execute(open('copies.sql').read())")
    ours, of_one = _best(many, lambda: _first_load(one).seconds)
    what = f"{SMALL_FILES:,} .{suffix} files of {ROWS_A_SMALL_FILE} rows, against one file with those rows"
    return what, f"{ours.seconds:.2f} s, against {of_one:.2f} s", f"{ours.seconds / of_one:.1f}x", "at most 5x"


def measure(folder: Path) -> Iterator[Row]:
    project, millions = folder / "project", f"{ROWS // 10**6} million rows"
    yield _beside_duckdb(project, f"{millions} of Parquet", _orders(ROWS), "parquet")
    yield _beside_duckdb(project, "The same, with its keys in no order", _orders(ROWS, "hash(i)"), "parquet")
    yield _beside_duckdb(project, f"{millions} of CSV", _orders(ROWS), "csv")
    for suffix in ("csv", "parquet"):
        yield _small_files(folder, suffix)
    note = " || ".join(f"sha256(i || '-{part}')" for part in range(16))
    texts = f"select i as id, {note} as note from range(450000) as t (i)"
    yield _beside_duckdb(project, "450,000 texts of 1 KB as CSV", texts, "csv", {"id": "bigint", "note": "varchar"})
