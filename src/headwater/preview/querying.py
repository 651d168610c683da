"""`preview --sql`: a query on the tables as they would be, and on `before.<table>` as they are."""

from typing import Any, NamedTuple, cast

from sqlglot import exp

from headwater.engines.duckdb.engine import DuckDBTransaction
from headwater.engines.interface import quote_table, require_one_query
from headwater.errors import DataError, UsageError, suggest
from headwater.preview.trial import Trial
from headwater.privacy.masks import Mask
from headwater.privacy.origins import Origin, Origins, union
from headwater.privacy.redacting import as_shown
from headwater.privacy.result_origins import TableOrigins
from headwater.releases.ownership import VIEW_LAYERS
from headwater.sql.queries import DIALECT, redirect
from headwater.sql.query import Relation, whole
from headwater.sql.selects import Steps
from headwater.sql.types import Columns
from headwater.tables.checks import FailedChecks
from headwater.tables.versions import pending_name

BEFORE = "before"
_LAYERS = (*VIEW_LAYERS, "pending")


class Side(NamedTuple):
    """A table as it is, or as it would be."""

    rows: Relation
    origins: Origins


def ask(trial: Trial, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    tree = require_one_query(sql, DIALECT)
    for column in (each for each in tree.find_all(exp.Column) if each.db.lower() in _LAYERS):
        column.set("db", None)
    handled = Origin()
    try:
        with trial.scratch.warehouse.transaction() as transaction:
            db = cast(DuckDBTransaction, transaction.engine)
            tables = _name_tables(db, trial, tree)
            known = TableOrigins(trial.marks, {name: each.origins for name, each in tables.items()})
            handled = _origin_of_all(trial, tree, known)
            if tree.find(exp.Pivot) and not trial.marks.allow(handled):
                raise UsageError("a pivot may turn personal values into the names of columns. Add --show-personal.")
            selects = {name: exp.var(each.rows.select) for name, each in tables.items()}
            names, rows = db.answer(redirect(tree, selects).sql(DIALECT))
    except DataError as error:
        raise as_shown(error, trial.marks, handled, ()) from None
    places = [str(at) for at in range(len(names))]  # two columns may have one name
    found = known.through(tree, places, {name: each.rows.columns for name, each in tables.items()})
    mask = Mask(trial.marks, Origins(others=handled) if _reads_other_tables(tree) else found)
    return names, [tuple(mask.row(dict(zip(places, row, strict=True))).values()) for row in rows]


def _name_tables(db: DuckDBTransaction, trial: Trial, tree: exp.Query) -> dict[str, Side]:
    """Gives each table of the query a name of its own, since one table can be read as it is and as it would be."""
    tables: dict[str, Side] = {}
    for table in [each for each in tree.find_all(exp.Table) if each.db]:
        if table.catalog.lower() not in ("", BEFORE):
            raise UsageError(f"cannot read {table.sql(DIALECT)}. For a table as it is, write {BEFORE}.gold.name.")
        found = _side(db, trial, f"{table.db}.{table.name}".lower(), is_before=bool(table.catalog))
        table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
        table.set("this", exp.to_identifier(f"t{len(tables)}"))
        table.set("db", exp.to_identifier("input"))
        table.set("catalog", None)
        tables[f"input.{table.name}"] = found
    return tables


def _reads_other_tables(tree: exp.Query) -> bool:
    """A function such as `query_table` can read any of them."""
    steps = Steps(tree)
    return any(not each.db and not steps.named_by(each) for each in tree.find_all(exp.Table))


def _origin_of_all(trial: Trial, tree: exp.Query, known: TableOrigins) -> Origin:
    """Returns the origin of any value that the query could come across."""
    every = [each.origins for each in (*trial.before.values(), *trial.after.values())]
    return union(each.of_all for each in (every if _reads_other_tables(tree) else known.tables.values()))


def _side(db: DuckDBTransaction, trial: Trial, name: str, *, is_before: bool) -> Side:
    stored = trial.before if is_before else trial.after
    if name in stored:
        return Side(stored[name].relation(), stored[name].origins)
    if name.startswith("pending.") and db.has_table(name):
        return Side(whole(name, _described(db, name)), _origins_of_pending(trial, name))
    raise UsageError(f"there {'is' if is_before else 'would be'} no table '{name}'.{suggest(name, stored)}")


def _described(db: DuckDBTransaction, table: str) -> Columns:
    return {column: kind for column, kind, *_ in db.rows(f"describe {quote_table(table)}")}


def _origins_of_pending(trial: Trial, name: str) -> Origins:
    """A table is left there by checks that have failed, on it."""
    verdicts = (each.result.verdict for each in trial.reports if isinstance(each.result, FailedChecks))
    built = {pending_name(table): found for each in verdicts for table, found in each.origins.tables.items()}
    return built.get(name, Origins())
