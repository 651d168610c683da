"""With a ledger of its own, the engine has a head row for each unit. It says which release the views show."""

from typing import NamedTuple
from uuid import uuid4

from sqlglot import exp

from headwater.engines.interface import Transaction, insert_row
from headwater.sql.types import Columns

HEADS = "store.heads"
_COLUMNS: Columns = {"unit": "text", "release": "integer", "release_id": "text", "token": "text"}


class Head(NamedTuple):
    release: int
    release_id: str
    token: str
    """It changes whenever the row does, and only who knows it can change the row."""


def create(db: Transaction) -> None:
    db.create_table(HEADS, _COLUMNS, ["unit"])


def read(db: Transaction) -> dict[str, Head]:
    return {unit: Head(*row) for unit, *row in db.rows(f"select unit, release, release_id, token from {HEADS}")}


def token_of(db: Transaction, unit: str) -> str:
    """Makes the unit's row if it has none yet."""
    if head := read(db).get(unit):
        return head.token
    insert_row(db, HEADS, unit=unit, release=0, release_id="", token=(token := uuid4().hex))
    return token


def move(db: Transaction, unit: str, token: str, release: int, release_id: str) -> bool:
    """Returns whether the row still had that token, and so has moved."""
    sql = f"update {HEADS} set release = ?, release_id = ?, token = ? where unit = ? and token = ?"
    return bool(db.execute(sql, release, release_id, uuid4().hex, unit, token))


def is_at(db: Transaction, unit: str, release_id: str) -> bool:
    """If the head is there, it stays there until the transaction ends."""
    return bool(db.execute(f"update {HEADS} set token = token where unit = ? and release_id = ?", unit, release_id))


def void(db: Transaction, unit: str, token: str) -> None:
    """Leaves the row at its release, and makes sure that nobody can move it with that token."""
    db.execute(f"update {HEADS} set token = ? where unit = ? and token = ?", uuid4().hex, unit, token)


def release_in_view(unit: str) -> str:
    return f"(select release from {HEADS} where unit = {exp.Literal.string(unit).sql()})"
