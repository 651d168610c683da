"""Finds where a database's table differs from what has been fetched of it, without reading its rows.

The database hashes each row and each key. The hash of its key puts a row in one of many *ranges*. For each range, the
database counts the rows and adds up their hashes, and so does the warehouse with the hashes that it has kept. Only
the ranges whose sums differ are fetched.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from headwater.ingest.fetchers.hashing import HASH_BITS
from headwater.ingest.stored import Stored
from headwater.ingest.values.read_table import KEY_HASH, ROW_HASH
from headwater.project.spec import digest

Expression = sa.ColumnElement[Any]
_KEY_HASHES = 2**18
_ROWS_A_RANGE = 128
_SUMMED = 2**40
"""Only a hash's remainder by this is added up, so that no sum overflows."""
_MOST_RANGES_ASKED_FOR = 30_000


@dataclass(frozen=True)
class Ranges:
    count: int
    differing: Sequence[int]

    def condition(self) -> str:
        """Returns SQL that any engine takes, for the rows in the ranges that differ."""
        return f"({KEY_HASH} & {self.count - 1}) in ({', '.join(map(str, self.differing or [-1]))})"


def hashed(
    database: sa.Connection, rows: sa.FromClause, names: Sequence[str], key: Sequence[str]
) -> sa.FromClause | None:
    """Returns the rows with their hashes, or None if this database cannot work those out."""
    dialect = database.dialect
    hash_of = _HASHES.get(dialect.name)
    if hash_of is None or not key or len(set(names)) < len(names):
        return None
    if dialect.name == "postgresql" and (dialect.server_version_info or ()) < (11,):  # such as Redshift
        return None
    seed = int(digest(names, key)[:7], 16)  # so that a renamed column reaches the stage
    row_hash = hash_of([sa.column(each) for each in names], seed).op("&")(sa.literal_column(str(2**HASH_BITS - 1)))
    key_hash = hash_of([sa.column(each) for each in key], seed).op("&")(sa.literal_column(str(_KEY_HASHES - 1)))
    found = (
        sa.select(sa.text("t.*"), row_hash.label(ROW_HASH), key_hash.label(KEY_HASH)).select_from(rows).subquery("h")
    )
    if dialect.name == "mssql":  # some of its types have no bytes, and its connection is in no transaction
        try:
            database.execute(sa.select(sa.text("*")).select_from(found).limit(1)).all()
        except sa.exc.DBAPIError:
            return None
    return found


def differing_ranges(
    database: sa.Connection, rows: sa.FromClause, cursor: str, stored: Stored
) -> tuple[Ranges | None, list[object]]:
    """Returns the ranges to fetch, or None if it is quicker to fetch all, and each range's highest cursor value."""
    assert stored.hashes is not None
    count = min(_KEY_HASHES, 2 ** (stored.hashes.rows // _ROWS_A_RANGE).bit_length())
    number, total = f"{KEY_HASH} & {count - 1}", f"sum({ROW_HASH} & {_SUMMED - 1})"
    group = number
    if database.dialect.name == "postgresql":
        # Grouped by an expression, it would expect as many groups as rows, and sum them on disk with one worker.
        every_range = sa.func.generate_series(0, count - 1).table_valued(group := "_hw_range").render_derived()
        rows = rows.join(every_range, sa.text(f"{group} = {number}"))
        for setting in ("enable_mergejoin", "jit"):
            database.exec_driver_sql(f"set local {setting} = off")
    listed: list[Expression] = [*map(sa.literal_column, (group, "count(*)", total)), sa.func.max(sa.column(cursor))]
    in_source: Sequence[Any] = database.execute(sa.select(*listed).select_from(rows).group_by(listed[0])).all()
    with stored.transaction() as db:
        known = db.rows(f"select {number}, count(*), {total} from ({stored.hashes.select()}) as h group by {number}")
    differing = {each[0] for each in {tuple(row[:3]) for row in in_source}.symmetric_difference(map(tuple, known))}
    is_worth_it = None not in differing and len(differing) <= min(count // 2, _MOST_RANGES_ASKED_FOR)
    return Ranges(count, sorted(differing)) if is_worth_it else None, [row[3] for row in in_source]


def _of_postgres(columns: Sequence[Expression], seed: int) -> Expression:
    value = columns[0] if len(columns) == 1 else sa.func.row(*columns)
    text = sa.func.coalesce(sa.cast(value, sa.Text), sa.text("''")).collate("C")
    return sa.func.hashtextextended(text, sa.literal_column(str(seed)))


def _of_mysql(columns: Sequence[Expression], seed: int) -> Expression:
    """As bytes, columns of any collations can be joined. `quote` tells a null from every text."""
    cells = (sa.func.quote(sa.cast(each, sa.LargeBinary)) for each in columns)
    digits = sa.func.left(sa.func.sha2(sa.func.concat_ws(",", str(seed), *cells), 256), 16)
    return sa.cast(sa.func.conv(digits, 16, -10), sa.BigInteger)


def _of_sql_server(columns: Sequence[Expression], seed: int) -> Expression:
    """Each value goes in as the hexadecimal digits of its bytes, and a null as none."""
    raw, text, comma, with_0x = map(sa.text, ("varbinary(max)", "varchar(max)", "','", "1"))
    cells = (sa.func.convert(text, sa.func.convert(raw, each), with_0x) for each in columns)
    row = sa.func.concat(sa.text(str(seed)), *(sa.func.concat(comma, each) for each in cells))
    return sa.cast(sa.func.substring(sa.func.hashbytes(sa.text("'SHA2_256'"), row), sa.text("1, 8")), sa.BigInteger)


_HASHES: dict[str, Callable[[Sequence[Expression], int], Expression]] = {
    "postgresql": _of_postgres,
    "mysql": _of_mysql,
    "mariadb": _of_mysql,
    "mssql": _of_sql_server,
}
