"""The same SELECTs in dbt as tables, and in dbt and SQLMesh narrowed by hand as far as they can be.

A narrowed model deletes the rows that the newest delivery reaches, and appends them anew from only the input rows that
they need. That holds for the benchmark's days, in which no order moves to another day or customer, and no product
changes. The rivals' sources are loaded outside their time, and they run no tests.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from benchmarks.baselines import write_files
from benchmarks.retail.models import KEYS, MODELS
from benchmarks.timing import timed
from headwater.engines.duckdb.engine import connect

_ROOT = Path(__file__).parents[2]
_NEWEST = "batch = (select max(batch) from bronze.batches)"
_REACHED = {
    "reached.orders": f"""
        with ids as (
            select order_id from bronze.orders where {_NEWEST}
            union select order_id from bronze.order_lines where {_NEWEST}
        )
        select order_id, customer_id, cast(ordered_at as date) as order_date
        from bronze.orders where order_id in (select order_id from ids)
    """,
}
_BY_ORDER = "order_id in (select order_id from reached.orders)"
_BY_DAY = "order_date in (select order_date from reached.orders)"
_BY_BUYER = "customer_id in (select customer_id from reached.orders)"
_EDITED = f"select customer_id from bronze.customers where {_NEWEST}"
_BY_CUSTOMER = f"customer_id in (select customer_id from reached.orders union {_EDITED})"
_NARROWED = {
    "silver.customers": (f"customer_id in ({_EDITED})", {"bronze.customers": _NEWEST}),
    "silver.orders": (_BY_ORDER, {"bronze.orders": _BY_ORDER}),
    "silver.order_lines": (_BY_ORDER, {"bronze.order_lines": _BY_ORDER}),
    "gold.order_totals": (_BY_ORDER, {"silver.orders": _BY_ORDER, "silver.order_lines": _BY_ORDER}),
    "gold.daily_category_sales": (_BY_DAY, {"silver.orders": _BY_DAY}),
    "gold.customer_orders": (_BY_BUYER, {"gold.order_totals": _BY_BUYER}),
    "gold.customer_values": (_BY_CUSTOMER, {"gold.order_totals": _BY_CUSTOMER, "silver.customers": _BY_CUSTOMER}),
}
"""For each large model, the stored rows that it deletes, and the rows that it reads of each input."""
_TABLE = re.compile(r"\b(?:bronze|silver|gold|reached)\.\w+")


def _narrowed_sql(table: str) -> str:
    conditions = _NARROWED[table][1]
    return _TABLE.sub(
        lambda name: f"(select * from {name[0]} where {conditions[name[0]]})" if name[0] in conditions else name[0],
        MODELS[table].sql,
    )


@dataclass
class Rival:
    folder: Path
    inbox: Path
    run: Callable[[int], float]
    """Takes the number of the day, and returns seconds."""
    name_of: Callable[[str], str]

    def load(self, day: int) -> None:
        with connect(str(self.folder / "shop.duckdb")) as db:
            db.execute("create schema if not exists bronze; create table if not exists bronze.batches (batch int)")
            db.execute(f"insert into bronze.batches values ({day})")
            for table, key in KEYS.items():
                if not (file := self.inbox / table / f"{table}_{day}.parquet").exists():
                    continue
                rows = f"select *, {day} as batch from '{file}'"
                if day:
                    db.execute(f"delete from bronze.{table} where ({key}) in (select {key} from '{file}')")
                db.execute(f"insert into bronze.{table} {rows}" if day else f"create table bronze.{table} as {rows}")

    def day(self, day: int) -> float:
        self.load(day)
        return self.run(day)

    def checksums(self) -> dict[str, object]:
        return checksums_of(self.folder / "shop.duckdb", self.name_of)


def checksums_of(database: Path, name_of: Callable[[str], str] = str) -> dict[str, object]:
    """Of each table's rows in any order. Whole numbers count alike whatever their width."""
    found: dict[str, object] = {}
    with connect(str(database), read_only=True) as db:
        for table in MODELS:
            rows = db.table(name_of(table))
            kinds = zip(rows.columns, map(str, rows.types), strict=True)
            values = (f"{name}::bigint" if "INT" in kind else name for name, kind in kinds)
            found[table] = rows.aggregate(f"count(*), sum(hash({', '.join(values)}))").fetchall()
    return found


def dbt(folder: Path, inbox: Path, *, is_incremental: bool) -> Rival:
    def with_refs(sql: str) -> str:
        return _TABLE.sub(lambda name: name[0] if "bronze." in name[0] else f"{{{{ ref('{flat(name[0])}') }}}}", sql)

    def flat(table: str) -> str:
        return table.replace(".", "_")

    output = {"type": "duckdb", "path": "shop.duckdb", "threads": 2, "settings": {"preserve_insertion_order": False}}
    files = {
        "profiles.yml": json.dumps({"shop": {"target": "local", "outputs": {"local": output}}}),
        "dbt_project.yml": json.dumps({"name": "shop", "profile": "shop", "models": {"+materialized": "table"}}),
    }
    for table, sql in (
        {name: each.sql for name, each in MODELS.items()} | (_REACHED if is_incremental else {})
    ).items():
        if is_incremental and table in _NARROWED:
            delete = f"{{% if is_incremental() %}} delete from {{{{ this }}}} where {_NARROWED[table][0]} {{% endif %}}"
            settings = f"materialized='incremental', incremental_strategy='append', pre_hook={with_refs(delete)!r}"
            either = f"{{% if is_incremental() %}} {_narrowed_sql(table)} {{% else %}} {sql} {{% endif %}}"
            text = f"{{{{ config({settings}) }}}}\n{with_refs(f'-- depends_on: reached.orders{chr(10)}{either}')}"
        else:
            text = with_refs(sql)
        files[f"models/{flat(table)}.sql"] = text
    write_files(folder, files)
    return Rival(folder, inbox, lambda day: timed(folder, _ROOT / ".venv-dbt/bin/dbt", "run").seconds, flat)


def sqlmesh(folder: Path, inbox: Path) -> Rival:
    start = date(2026, 12, 1)
    settings = {
        "gateways": {"local": {"connection": {"type": "duckdb", "database": "shop.duckdb"}}},
        "model_defaults": {"dialect": "duckdb", "start": str(start - timedelta(1)), "cron": "@daily"},
        "disable_anonymized_analytics": True,
    }
    files = {"config.yaml": json.dumps(settings)}
    for table, sql in ({name: each.sql for name, each in MODELS.items()} | _REACHED).items():
        if table in _NARROWED:
            delete = f"@IF(@runtime_stage = 'evaluating', delete from @this_model where {_NARROWED[table][0]});"
            text = f"MODEL (name {table}, kind INCREMENTAL_UNMANAGED);\n{delete}\n{_narrowed_sql(table)}"
        else:
            text = f"MODEL (name {table}, kind FULL);\n{sql}"
        files[f"models/{table}.sql"] = text
    write_files(folder, files)

    def run(day: int) -> float:
        now = str(start + timedelta(day))
        command = ["run", "--end", now] if day else ["plan", "--auto-apply", "--no-prompts", "--execution-time", now]
        return timed(folder, _ROOT / ".venv-sqlmesh/bin/sqlmesh", *command, SQLMESH_HOME=str(folder / "home")).seconds

    return Rival(folder, inbox, run, str)
