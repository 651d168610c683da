"""With a ledger of its own, the engine has a head row for each unit. It says which release the views show.

Each is in a table of its own, since on BigQuery two transactions that update one table cancel each other.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple
from uuid import uuid4

from sqlglot import exp

from headwater.engines.interface import Transaction, quote_table, standard_literal
from headwater.project.spec import digest
from headwater.sql.query import Query
from headwater.sql.types import Columns
from headwater.tables.versions import TableState

_PREFIX = "store.head_"
_COLUMNS: Columns = {"unit": "text", "release": "integer", "release_id": "text", "token": "text", "replaced": "text"}


class Head(NamedTuple):
    release: int
    release_id: str
    token: str
    """It changes whenever the row does, and only who knows it can change the row."""
    replaced: str
    """The stored tables that no view may show any more, each followed by a space."""


def is_head(table: str) -> bool:
    return table.startswith(_PREFIX)


def table_of(unit: str) -> str:
    return f"{_PREFIX}{digest(unit)}"  # a unit's name can be too long for a table's


def read_all(db: Transaction) -> dict[str, Head]:
    tables = list(filter(is_head, db.tables_in("store")))
    return {unit: Head(*row) for unit, *row in db.rows_of_tiny_tables(tables)}


def read(db: Transaction, unit: str) -> Head:
    [(_, *row)] = db.rows_of_tiny_tables([table_of(unit)])
    return Head(*row)


def token_of(db: Transaction, unit: str) -> str:
    """Makes the unit's row if it has none yet."""
    if not db.has_table(table_of(unit)):
        row = zip(_COLUMNS, (unit, 0, "", uuid4().hex, ""), strict=True)
        first = exp.select(*(exp.convert(value).as_(name, quoted=True) for name, value in row))
        db.create_from(table_of(unit), _COLUMNS, Query(first, {}))
    return read(db, unit).token


def move(
    db: Transaction,
    unit: str,
    token: str,
    to: tuple[int, str],
    replaced: Collection[str],
    work: Callable[[], None] | None,
) -> None:
    """Moves the unit's head to a release's number and id, together with the work, if it still has that token.

    An engine that cannot commit several tables first marks the row, so that the release can no longer be voided. Then
    it does the work, which must be invisible and repeatable, and moves the row last.
    """
    head, number, release_id = read(db, unit), to[0], standard_literal(to[1])
    listed = standard_literal(head.replaced + "".join(f"{each} " for each in sorted(replaced)))
    changes = f"release = {number}, release_id = {release_id}, token = {release_id}, replaced = {listed}"
    if not work or db.commits_several_tables:
        _update(db, unit, changes, token, work)
        return
    mark = _mark_of(to[1])
    if head.token == mark or db.execute(_statement(unit, f"token = '{mark}'", token)):
        work()
        _update(db, unit, changes, mark)


def _mark_of(release_id: str) -> str:
    return f"applying {release_id}"


def void(db: Transaction, unit: str, token: str) -> None:
    """Leaves the row at its release, and makes sure that nobody can move it with that token."""
    _update(db, unit, f"token = '{uuid4().hex}'", token)


def _update(db: Transaction, unit: str, changes: str, token: str, work: Callable[[], None] | None = None) -> None:
    db.all_or_nothing(_statement(unit, changes, token), work or (lambda: None))


def _statement(unit: str, changes: str, token: str) -> str:
    return f"update {quote_table(table_of(unit))} set {changes} where token = {standard_literal(token)}"


def is_bound_for(db: Transaction, unit: str, release_id: str) -> bool:
    """Returns whether the unit's head is at that release, or is marked to get there.

    A database server locks it until the transaction ends.
    """
    if not db.is_distributed:
        db.execute(f"update {quote_table(table_of(unit))} set token = token")
    head = read(db, unit)
    return head.release_id == release_id or head.token == _mark_of(release_id)


def release_in_view(db: Transaction, unit: str, state: TableState) -> str:
    """Returns an expression for the release that a view of this stored table shows, from this release on.

    A distributed engine can give a view another stored table only after the head has moved. A query that meets the one
    before that and the other after it fails, since its rows would be of no release.
    """
    message = f"{state.name} is getting other columns. Try again in a moment or, if its DAG has failed, run that."
    is_out_of_step = f"strpos(replaced, '{state.stored_as} ') > 0 or release < {state.release}"
    return f"(select {db.failing_if(is_out_of_step, 'release', message)} from {quote_table(table_of(unit))})"
