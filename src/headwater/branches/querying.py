"""A user's own query in a branch. A branch has no views like gold.orders, so each table is looked up in its ledger."""

from typing import cast

from sqlglot import exp, parse_one

from headwater.branches.contents import visible_tables
from headwater.branches.database import BranchTransaction
from headwater.engines.interface import require_one_query
from headwater.errors import UsageError, suggest
from headwater.ledger.warehouse import Warehouse
from headwater.releases import ownership
from headwater.sql.queries import DIALECT, redirect, tables_read
from headwater.sql.query import Query


def with_tables_of_branch(warehouse: Warehouse, sql: str) -> str:
    """Returns the query for the branch's engine. Ask it within the same session."""
    dialect = warehouse.engine.dialect
    tree = require_one_query(sql, dialect)
    with warehouse.transaction() as db:
        states, names = visible_tables(db.ledger), list(filter(ownership.is_view, tables_read(tree)))
        if unknown := [name for name in names if name not in states]:
            raise UsageError(f"the branch has no table '{unknown[0]}'.{suggest(unknown[0], states)}")
        query = Query(tree, {name: states[name].relation() for name in names})
        if not db.is_apart:
            query = cast(BranchTransaction, db.engine).with_inputs_here(query)
    selects: dict[str, exp.Expr] = {name: parse_one(each.select, read=DIALECT) for name, each in query.inputs.items()}
    return redirect(tree, selects).sql(dialect)
