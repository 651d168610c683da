"""SQL Server 2016 or later, through pymssql."""

import math
import re
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, cast

import pymssql
from sqlglot import exp

from headwater.engines.interface import LOCK_WAIT_SECONDS, quote_all, quote_table
from headwater.engines.server import Server, ServerTransaction
from headwater.engines.sqlserver.shared_steps import keep_shared_steps
from headwater.errors import DataError, HeadwaterError, InterruptedWork, TransientError, UsageError
from headwater.project.declarations.bronze_tables import MAX_KEY_LENGTH
from headwater.sql.dialects.translate import to_sql
from headwater.sql.dialects.tsql import COLLATION, without_counting_collation
from headwater.sql.query import Query
from headwater.sql.types import Columns

if TYPE_CHECKING:
    import pyarrow as pa

_LITERALS_A_STATEMENT = 1000  # beyond these, each takes several times as long to compile
_FEW_ROWS = 20_000
"""To read up to this many again costs less than another table."""
_DEPENDENT_VIEWS = (
    "select distinct quotename(schema_name(v.schema_id)) + '.' + quotename(v.name) from sys.views as v "
    "join sys.sql_expression_dependencies as d on d.referencing_id = v.object_id where d.referenced_id = object_id(?)"
)

# By error number. Those from 20000 to 20999 are the driver's own, about the connection.
_ERRORS: dict[type[HeadwaterError], set[int]] = {
    InterruptedWork: {1205, 596, 3960, 40197, 40501, 40613, *range(20000, 21000)},
    TransientError: {701, 1222, 8645, 9002},
    UsageError: {229, 262, 1101, 1105, 4060, 18456},
}


class SQLServerTransaction(ServerTransaction):
    DIALECT = "tsql"
    # The default collation ignores case, and would take GBp for GBP.
    KEY_TEXT = f"nvarchar({MAX_KEY_LENGTH}) collate {COLLATION}"
    TYPES: ClassVar = {
        "text": f"nvarchar(max) collate {COLLATION}",
        "integer": "bigint",
        "double": "float",
        "boolean": "bit",
        "timestamp": "datetime2(6)",
    }
    USUAL_TYPE_NAMES: ClassVar = {"float": "double", "real": "double", "bit": "boolean", "timestamp": "binary"}
    adds_keys_in_place = False  # nvarchar(max) cannot be in a key

    def send(self, sql: str, values: Sequence[object]) -> None:
        """pymssql would also write values into the text, but drops microseconds and rounds doubles as decimals."""
        first, *rest = sql.split("?") if values else [sql]
        self.cursor.execute(first + "".join(literal(value) + after for value, after in zip(values, rest, strict=True)))

    def wait_for_locks(self, shared: Sequence[str], exclusive: Sequence[str]) -> None:
        """sp_getapplock fails by its return code, and raises nothing."""
        take = (
            "if @code >= 0 exec @code = sp_getapplock @Resource = ?, @LockMode = '{}', "
            f"@LockOwner = 'Transaction', @LockTimeout = {LOCK_WAIT_SECONDS * 1000};"
        )
        takes = [take.format("Shared")] * len(shared) + [take.format("Exclusive")] * len(exclusive)
        [(code,)] = self.rows(f"declare @code int = 0; {' '.join(takes)} select @code", *shared, *exclusive)
        if code < 0:
            names = ", ".join([*shared, *exclusive])
            raise (InterruptedWork if code == -3 else TransientError)(f"could not lock {names} (code {code}).")

    def create_key(self, table: str, key: Sequence[str]) -> None:
        """A primary key would need columns that were declared `not null`."""
        self.execute(f"create unique clustered index row_key on {quote_table(table)} ({quote_all(key)})")

    def pushed_down(self, query: Query) -> exp.Query | None:
        tree = super().pushed_down(query)
        return without_counting_collation(tree) if tree and cast(SQLServer, self.server).counts_characters else tree

    def unordered(self, tree: exp.Query, query: Query) -> exp.Query:
        tree = super().unordered(tree, query)
        return keep_shared_steps(tree, self._keep) if query.input_rows > _FEW_ROWS else tree

    def _keep(self, select: exp.Select) -> str:
        table = self.name_scratch_table()
        select.set("into", exp.Into(this=exp.to_table(table)))
        self.execute(to_sql(select, self.DIALECT))
        return table

    def update_statistics(self, table: str) -> None:
        """SQL Server keeps its own up to date."""

    def has_table(self, table: str) -> bool:
        """INFORMATION_SCHEMA would wait for any other DAG's uncommitted tables."""
        return self.rows("select object_id(?)", quote_table(table))[0][0] is not None

    def create_view(self, view: str, select: str) -> None:
        """Dropping a view would drop its grants. Others' views on it know its columns by place, until refreshed."""
        if not self.has_table(view):
            self.execute(f"create view {quote_table(view)} as {select}")
            return
        self.execute(f"alter view {quote_table(view)} as {select}")
        for (dependent,) in self.rows(_DEPENDENT_VIEWS, quote_table(view)):
            try:
                with self.server.own_errors():
                    self.execute("exec sp_refreshview ?", dependent)
            except DataError:
                advice = "Change or drop it, and run again."
                raise DataError(f"{view} would lose a column that the view {dependent} reads. {advice}") from None

    def seconds_between(self, start: str, end: str) -> str:
        return f"cast(datediff_big(millisecond, {start}, {end}) as float) / 1000"

    def insert_arrow(self, table: str, columns: Columns, rows: "pa.RecordBatchReader") -> None:
        """Bulk copy would be faster, but commits each batch by itself."""
        for batch in rows:
            given = {
                name: each for name, each in zip(columns, batch.columns, strict=True) if each.null_count < len(each)
            }
            given = given or {next(iter(columns)): batch.column(0)}
            listed = map(", ".join, zip(*(map(literal, each.to_pylist()) for each in given.values()), strict=True))
            while some := list(islice(listed, max(_LITERALS_A_STATEMENT // len(given), 1))):
                self.send(f"insert into {quote_table(table)} ({quote_all(given)}) values ({'), ('.join(some)})", ())


def literal(value: object) -> str:
    match value:
        case None:
            return "null"
        case int():
            return str(int(value))
        case float() if not math.isfinite(value):
            raise DataError(f"a value is {value}, and every double must be finite.")
        case float():
            return text if "e" in (text := repr(value)) else f"{text}e0"  # without an exponent it would be a decimal
        case Decimal():
            return f"{value:f}"
        case date():
            return f"'{value.isoformat()}'"
    # T-SQL drops a backslash and a line break that meet inside one literal.
    first, *rest = ("N'{}'".format(each.replace("'", "''")) for each in re.split(r"(?<=\\)(?=[\r\n])", str(value)))
    return " + ".join([f"cast({first} as nvarchar(max))", *rest]) if rest else first


class SQLServer(Server):
    dialect = SQLServerTransaction.DIALECT
    TRANSACTION = SQLServerTransaction
    DRIVER_ERRORS = (pymssql.Error, pymssql._mssql.MSSQLException)  # commit() lets the second through
    counts_characters = False
    """Whatever the collation. If not, it counts an emoji as two."""

    def set_up(self, connection: Any) -> None:
        db = self.TRANSACTION(connection.cursor(), self)
        db.execute("set quoted_identifier on; set nocount off; set xact_abort on")
        db.execute(f"set lock_timeout {LOCK_WAIT_SECONDS * 1000}")
        [(name, is_on, length)] = db.rows(
            f"select name, is_read_committed_snapshot_on, len(N'\U0001f600' collate {COLLATION}) "
            "from sys.databases where name = db_name()"
        )
        self.counts_characters = length == 1
        if not is_on:
            raise UsageError(
                f"{self.location}: readers would wait for every build. "
                f"Run once: ALTER DATABASE [{name}] SET READ_COMMITTED_SNAPSHOT ON"
            )

    def classify(self, error: Exception) -> tuple[type[HeadwaterError], str]:
        details = error.args[0] if error.args and isinstance(error.args[0], tuple) else error.args
        if len(details) != 2:
            return InterruptedWork, str(error)
        number, text = details
        message = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
        kind = next((kind for kind, numbers in _ERRORS.items() if number in numbers), DataError)
        return kind, message.partition("DB-Lib error message 20018")[0].strip()
