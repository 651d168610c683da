"""`preview --sql`: a query on the tables as they would be, and on `before.<table>` as they are."""

from typing import Any

from sqlglot import exp

from headwater.errors import UsageError, suggest
from headwater.preview import marts
from headwater.preview.running import Trial
from headwater.project.queries import DIALECT
from headwater.releases.ownership import VIEW_LAYERS
from headwater.warehouse.duckdb_engine import DuckDBTransaction
from headwater.warehouse.embedded import pull
from headwater.warehouse.engine import quote_table, require_one_query
from headwater.warehouse.query import whole

BEFORE = "before"
_LAYERS = (*VIEW_LAYERS, "marts", "pending")


def ask(trial: Trial, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    tree = require_one_query(sql, DIALECT)
    with trial.scratch.warehouse.transaction() as db:
        for column in (each for each in tree.find_all(exp.Column) if each.db.lower() in _LAYERS):
            column.set("db", None)
        for table in [each for each in tree.find_all(exp.Table) if each.db]:
            if table.catalog.lower() not in ("", BEFORE):
                raise UsageError(f"cannot read {table.sql(DIALECT)}. For a table as it is, write {BEFORE}.gold.name.")
            select = _select(db, trial, f"{table.db}.{table.name}".lower(), is_before=bool(table.catalog))
            table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
            table.set("this", exp.Subquery(this=exp.var(select)))
            table.set("db", None)
            table.set("catalog", None)
        return db.answer(tree.sql(DIALECT))


def _select(db: DuckDBTransaction, trial: Trial, name: str, *, is_before: bool) -> str:
    scratch, stored = trial.scratch, trial.before if is_before else trial.after
    if name in stored:
        return stored[name].select()
    if name.startswith("pending.") and db.has_table(name):
        return f"select * from {quote_table(name)}"
    with scratch.marts_engine.transaction() as analytics:
        if not is_before and analytics.has_table(name) and name.startswith(("marts.", "pending.")):
            described = analytics.rows(f"describe {quote_table(name)}")
            columns = {column: kind for column, kind, *_ in described}
            pull(analytics, whole(name, columns), db, name)
            return whole(name, columns).select
    is_served = is_before or name in scratch.project.claims
    if is_served and (served := marts.served_side(db, scratch, name, trial.marts_before, [])):
        return served.rows.select
    known = [*stored, *trial.marts_before, *([] if is_before else trial.marts_after)]
    raise UsageError(f"there {'is' if is_before else 'would be'} no table '{name}'.{suggest(name, set(known))}")
