"""Times a day of the shop at two sizes, beside its rivals, and then each command."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks import server
from benchmarks.baselines import write_files
from benchmarks.retail import rivals
from benchmarks.retail.data import Shop
from benchmarks.retail.models import project_files
from benchmarks.tables import Row, at_most, faster
from benchmarks.timing import headwater
from headwater.engines.duckdb.engine import connect
from headwater.project.scaffold import write_project

LINES, _DAYS = 20_000_000, 3
_SILVER, _SERVE = "transform_shop_silver", "serve_shop"
_COMMANDS = {
    "`status`": ["status"],
    "`why` of a customer's value": ["why", "gold.customer_values", "customer_id=77"],
    "`why` of a day's sales": ["why", "gold.daily_category_sales", "order_date=2026-12-02", "category=Category 3"],
    "`diff` of the order lines": ["diff", "silver.order_lines", "2", "3"],
    "`report`": ["report"],
}


@dataclass
class Figures:
    """Times are seconds."""

    day: float = 0
    """From the files to gold, which is where the rivals end."""
    day_of_layers: float = 0
    others: dict[str, float] = field(default_factory=dict)


def new_project(root: Path, line_count: int) -> Shop:
    """It has no publication yet."""
    write_project(root, is_empty=True)
    write_files(root, {path: text for path, text in project_files().items() if "publications" not in path})
    (shop := Shop(root / "data/inbox", line_count)).write_history()
    return shop


def _ingest(root: Path, run_id: str) -> None:
    for task in ("fetch", "load", "validate", "release"):
        headwater(root, "step", "ingest_shop", task, "--run-id", run_id)


def _days(root: Path, shop: Shop, others: dict[str, rivals.Rival]) -> Figures:
    """Each side has each day in turn. The first day also makes what later ones keep, such as indexes."""
    first_run, times = headwater(root, "run").seconds, {name: list[float]() for name in ("day", "layers", *others)}
    for rival in others.values():
        rival.day(0)
    for day in range(1, 2 * _DAYS + 2):
        shop.write_day(day)
        if is_of_layers := day > _DAYS + 1:
            _ingest(root, str(day))
        times["layers" if is_of_layers else "day"].append(headwater(root, "run", *[_SILVER] * is_of_layers).seconds)
        for name, rival in others.items():
            if name != "dbt" or day >= 2 * _DAYS:
                times[name].append(rival.day(day))
            else:
                rival.load(day)
    ours = rivals.checksums_of(root / "data/warehouse.duckdb") if others else {}
    for name, rival in others.items():
        if differing := [table for table, theirs in rival.checksums().items() if theirs != ours[table]]:
            sys.exit(f"{name} gives other rows in {', '.join(differing)}.")
        shutil.rmtree(rival.folder)
    found = {name: min(times[name]) if name == "dbt" else median(times[name]) for name in others}
    found |= {"First `run`": first_run, "The first day": times["day"][0]}
    return Figures(median(times["day"][1:]), median(times["layers"]), found)


def _commands(root: Path, shop: Shop) -> dict[str, float]:
    write_files(root, project_files())
    found = {"First publication and export": headwater(root, "run").seconds}
    shop.write_day(2 * _DAYS + 2)
    found["A day, with its publication and export"] = headwater(root, "run").seconds
    found |= {label: headwater(root, *command).seconds for label, command in _COMMANDS.items()}
    model = root / "include/sql/shop/gold/customer_values.sql"
    text = model.read_text("utf-8")
    model.write_text(text.replace("count(*) as", "count(*) filter (where status = 'paid') as"), "utf-8")
    found["`preview` of an edit to the customers' values"] = headwater(root, "preview").seconds
    model.write_text(text, "utf-8")
    (root / "include/publications/shop.yaml").unlink()
    return found


def _half_the_rows(root: Path, shop: Shop) -> tuple[float, float]:
    """Returns the time of silver and gold after such a change, and after it is undone with a build in full."""
    history, times = shop.inbox / "order_lines/order_lines_0.parquet", []
    for more, options in ((1, []), (0, ["--force"])):
        with connect() as db:
            rows = db.sql(f"select * replace (quantity + {more} as quantity) from '{history}' where order_id % 2 = 0")
            rows.write_parquet(str(history.with_name(f"corrections_{more}.parquet")))
        _ingest(root, f"half_{more}")
        times.append(headwater(root, "run", _SILVER, *options).seconds)
    return times[0], times[1]


def on_duckdb(folder: Path) -> Iterator[Row]:
    small_shop, shop = new_project(folder / "small", LINES // 10), new_project(folder / "large", LINES)
    others = {
        "dbt": rivals.dbt(folder / "dbt", shop.inbox, is_incremental=False),
        "incremental dbt": rivals.dbt(folder / "incremental_dbt", shop.inbox, is_incremental=True),
        "incremental SQLMesh": rivals.sqlmesh(folder / "sqlmesh", shop.inbox),
    }
    small, large = _days(folder / "small", small_shop, {}), _days(folder / "large", shop, others)
    yield faster("A day's `run`, against dbt as tables", large.day, large.others.pop("dbt"), 5)
    for name in list(others)[1:]:
        yield faster(f"A day's `run`, against {name}", large.day, large.others[name], 1)
        yield faster(f"Its silver and gold alone, against {name}", large.day_of_layers, large.others.pop(name), 2)
    yield at_most("A day, against one at a tenth of the size", large.day, small.day, 1.5)
    small.others |= _commands(folder / "small", small_shop)
    large.others |= _commands(folder / "large", shop)
    yield at_most("A change of half the rows, against a build in full", *_half_the_rows(folder / "large", shop), 1.2)
    for label, seconds in large.others.items():
        yield at_most(f"{label}, against a tenth of the size", seconds, small.others[label], None)


def on_postgres(folder: Path) -> Iterator[Row]:
    days = []
    for line_count in (LINES // 10, LINES):
        shop = new_project(root := folder / str(line_count), line_count)
        with server.on_server(root, "postgres"):
            days.append(_days(root, shop, {}))
        print(line_count, days[-1], file=sys.stderr)
    yield at_most("PostgreSQL: a day, against one at a tenth of the size", days[1].day, days[0].day, 2)
