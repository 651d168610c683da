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


def _table_of(unit: str) -> str:
    return f"{_PREFIX}{digest(unit)}"  # a unit's name can be too long for a table's


def read_all(db: Transaction) -> dict[str, Head]:
    tables = list(filter(is_head, db.tables_in("store")))
    return {unit: Head(*row) for unit, *row in db.rows_of_tiny_tables(tables)}


def read(db: Transaction, unit: str) -> Head:
    [(_, *row)] = db.rows_of_tiny_tables([_table_of(unit)])
    return Head(*row)


def token_of(db: Transaction, unit: str) -> str:
    """Makes the unit's row if it has none yet."""
    if not db.has_table(_table_of(unit)):
        row = zip(_COLUMNS, (unit, 0, "", uuid4().hex, ""), strict=True)
        first = exp.select(*(exp.convert(value).as_(name, quoted=True) for name, value in row))
        db.create_from(_table_of(unit), _COLUMNS, Query(first, {}))
    return read(db, unit).token


def move(
    db: Transaction, unit: str, token: str, to: tuple[int, str], replaced: Collection[str], work: Callable[[], None]
) -> None:
    """Moves the unit's head to a release's number and id, together with the work, if it still has that token."""
    listed = standard_literal(read(db, unit).replaced + "".join(f"{each} " for each in sorted(replaced)))
    number, release_id = to[0], standard_literal(to[1])
    changes = f"release = {number}, release_id = {release_id}, token = {release_id}, replaced = {listed}"
    db.all_or_nothing(_update(unit, changes, token), work)


def void(db: Transaction, unit: str, token: str) -> None:
    """Leaves the row at its release, and makes sure that nobody can move it with that token."""
    db.all_or_nothing(_update(unit, f"token = '{uuid4().hex}'", token), lambda: None)


def _update(unit: str, changes: str, token: str) -> str:
    return f"update {quote_table(_table_of(unit))} set {changes} where token = {standard_literal(token)}"


def is_at(db: Transaction, unit: str, release_id: str) -> bool:
    """Returns whether the unit's head is at that release. A database server locks it until the transaction ends."""
    if not db.is_distributed:
        db.execute(f"update {quote_table(_table_of(unit))} set token = token")
    return read(db, unit).release_id == release_id


def release_in_view(db: Transaction, unit: str, view: str, stored_as: str) -> str:
    """Returns an expression for the release that a view of this stored table shows.

    BigQuery can give a view another stored table only after the head has moved. Meanwhile the view fails, since its
    rows would be of the release before.
    """
    message = f"{view} is getting other columns. Try again in a moment or, if its DAG has failed, run that."
    release = db.failing_if(f"strpos(replaced, '{stored_as} ') > 0", "release", message)
    return f"(select {release} from {quote_table(_table_of(unit))})"
