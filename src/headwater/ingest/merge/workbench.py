"""A DuckDB of a load's own, away from the warehouse. Rows stay in spools, and pass through it only when asked about."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headwater.engines.duckdb.engine import DuckDBTransaction, connect
from headwater.engines.interface import quote_all
from headwater.errors import OutOfMemory, TransientError
from headwater.ingest.merge.spools import Spool, SpoolSpace
from headwater.sql.types import Columns

_MOST_SORTED = 16_000_000
_ROWS_A_BATCH = 2048
"""Of a result, whose rows may be long."""


@contextmanager
def workbench(space: SpoolSpace, memory_limit: str) -> Iterator["Workbench"]:
    try:
        with ExitStack() as stack:
            yield Workbench(space, memory_limit, stack)
    except duckdb.OutOfMemoryException as error:
        first = str(error).partition("\n")[0]
        raise OutOfMemory(f"{first}\nRaise the warehouse's memory_limit in headwater.yaml.") from error
    except duckdb.IOException as error:
        raise TransientError(f"no room to sort out the delivery in the temporary folder: {error}") from error


class Workbench:
    def __init__(self, space: SpoolSpace, memory_limit: str, stack: ExitStack) -> None:
        self.space, self._memory_limit, self._stack = space, memory_limit, stack

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        # DuckDB takes a stream for one row, and would hold all of it in the hash table of a join.
        reorders, spill = "build_side_probe_side,join_order", str(self.space.new_path())
        connection = connect(
            temp_directory=spill, memory_limit=self._memory_limit, threads="2", disabled_optimizers=reorders
        )
        return self._stack.enter_context(connection)

    @cached_property
    def db(self) -> DuckDBTransaction:
        return DuckDBTransaction(self._connection)

    @contextmanager
    def scanning(
        self, batches: Iterable[pa.RecordBatch], columns: Sequence[str], name: str = "scanned"
    ) -> Iterator[None]:
        """Lets one statement read these columns, once, as the table of that name. There must be a batch."""
        narrow = (batch.select(columns) for batch in batches)
        first = next(narrow)
        self._connection.register(name, pa.RecordBatchReader.from_batches(first.schema, chain([first], narrow)))
        try:
            yield
        finally:
            self._connection.unregister(name)

    def fill(self, name: str, columns: Columns, batches: Iterable[pa.RecordBatch]) -> None:
        """Makes a table of these columns of the batches, in the place of any that has its name."""
        self.db.create_table(f"main.{name}", columns)
        self.append(name, columns, batches)

    def append(self, name: str, columns: Columns, batches: Iterable[pa.RecordBatch]) -> None:
        rest = iter(batches)
        if (first := next(rest, None)) is not None:
            with self.scanning(chain([first], rest), list(columns), "appended"):
                self.db.execute(f"insert into {name} from appended")

    def table(self, select: str, *values: object) -> pa.Table:
        return self._connection.sql(select, params=values).to_arrow_table()

    def spooled(self, select: str) -> Spool:
        return Spool(self.space, self._connection.sql(select).to_arrow_reader(_ROWS_A_BATCH))

    def has_repeats(self, rows: Iterable[pa.RecordBatch], columns: Sequence[str]) -> bool:
        """Returns whether two rows have the same values in these columns. It may say so of two nulls too."""
        if _rises(batch[columns[0]] for batch in rows):
            return False
        batches = iter(rows)
        first, second = next(batches), next(batches, None)
        if second is None and not any(pa.types.is_floating(first[name].type) for name in columns):  # -0.0 is 0.0
            return _count_distinct(first.select(columns)) < len(first)
        if len(columns) == 1 and (numbers := _as_numbers(batch[columns[0]] for batch in rows)) is not None:
            numbers.sort()
            return bool((numbers[1:] == numbers[:-1]).any())
        with self.scanning(rows, columns):
            return bool(
                self.db.rows(f"select 1 from scanned group by {quote_all(columns)} having count(*) > 1 limit 1")
            )


def _rises(pieces: Iterable[pa.Array]) -> bool:
    """Most exports are in the order of their key."""
    last = None
    for values in pieces:
        if values.null_count or pc.less(values[:-1], values[1:]).false_count:
            return False
        if last is not None and not pc.less(last, values[0]).as_py():
            return False
        last = values[-1]
    return True


def _as_numbers(pieces: Iterable[pa.Array]) -> np.ndarray | None:
    """Returns a column of integers, unless that would take much memory. Sorting them is quicker than grouping them."""
    found, count = [], 0
    for values in pieces:
        count += len(values)
        if not pa.types.is_int64(values.type) or values.null_count or count > _MOST_SORTED:
            return None
        found.append(values.to_numpy().copy())
    return np.concatenate(found)


def _count_distinct(rows: pa.RecordBatch) -> int:
    """For a small file, a statement would take longer than all else that is done with it."""
    groups = np.zeros(len(rows), np.int64)
    for values in rows.columns:
        numbers = values.dictionary_encode(null_encoding="encode").indices.to_numpy()
        groups = np.unique(groups * len(rows) + numbers, return_inverse=True)[1]
    return int(groups.max()) + 1
