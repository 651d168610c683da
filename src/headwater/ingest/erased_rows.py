"""Finds the rows of a delivery that are surely an erased person's. For those that only may be, see mentions.py."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from headwater.ingest.deliveries import Delivery
from headwater.ingest.erased_values import ErasedValues, Key, is_distinctive
from headwater.ingest.reading import headers
from headwater.ingest.reading.reader import Reading


@dataclass
class ErasedRows:
    """Goes through one table's deliveries in their order."""

    values: ErasedValues
    is_stored: Callable[[Key], bool] = lambda key: False
    """Says whether the deliveries before the first of these have left a row with an erased key."""
    new_keys: set[Key] = field(default_factory=set)
    """The keys under which these deliveries have brought an erased value."""
    _taken_over: set[Key] = field(default_factory=set)
    """The erased keys that have come again with another value, and so are someone else's now."""

    def others(self, delivery: Delivery, reading: Reading, lines: set[int]) -> Iterator[pa.RecordBatch]:
        """Yields the rows that stay, and adds the lines of the others to `lines`."""
        for rows in reading.batches:
            found = self.with_value(reading, rows)
            self._note_keys(rows.filter(pc.and_(found, rows["_reason"].is_null())))
            found = pc.or_(found, self.without_value(delivery, reading, rows, found))
            lines.update(rows["_line"].filter(found).to_pylist())
            yield rows.filter(pc.invert(found))

    def with_value(self, reading: Reading, rows: pa.RecordBatch) -> pa.Array:
        """Returns, for each row, whether an erased column has an erased value."""
        is_valid = rows["_reason"].is_null()
        rejects = rows.filter(pc.invert(is_valid)).select(["_line", "_values", *self.values.hashes]).to_pylist()
        lines = [each["_line"] for each in rejects if self._is_in_reject(reading, each)]
        found = pc.is_in(rows["_line"], pa.array(lines, pa.int64()))
        for column in self.values.hashes:
            distinct = rows[column].unique().drop_null().to_pylist()
            erased = pa.array([each for each in distinct if self.values.is_erased(column, each)], rows[column].type)
            found = pc.or_(found, pc.and_(is_valid, pc.is_in(rows[column], erased)))
        return found

    def _is_in_reject(self, reading: Reading, reject: dict[str, object]) -> bool:
        """In a row of the wrong shape, a cell may have slipped in from another column, unless it is the first."""
        cells, is_misshapen = json.loads(str(reject["_values"])), reject["_line"] in reading.findings.misshapen_lines
        first = headers.column_for(self.values.table, reading.layout.header[0]) if is_misshapen else None
        return any(
            self.values.is_erased(column, value) and (not is_misshapen or column == first or is_distinctive(value))
            for column in self.values.hashes
            for value in (reject[column], cells.get(column))
            if value is not None
        )

    def without_value(self, delivery: Delivery, reading: Reading, rows: pa.RecordBatch, found: pa.Array) -> pa.Array:
        """Returns, for each row that has not been `found`, whether it goes by its key or by a person's decision.

        Before the erasure, every version of an erased row goes. After it, a row with that key goes if the erased
        column is empty, as in an update that leaves it as it was. With another value there, it is someone else's.
        """
        lines = [line for each in self.values.removed if each.checksum == delivery.checksum for line in each.lines]
        if self.values.has_keys:
            is_empty = reduce(pc.and_, (rows[column].is_null() for column in self.values.hashes))
            others = rows.append_column("_is_empty", is_empty).filter(pc.invert(found))
            listed = others.select(["_line", "_is_empty", *self.values.table.key])
            for line, has_no_value, *key in zip(*(each.to_pylist() for each in listed.columns), strict=True):
                if line not in reading.findings.misshapen_lines and self._goes(delivery, tuple(key), has_no_value):
                    lines.append(line)
        return pc.is_in(rows["_line"], pa.array(lines, pa.int64()))

    def _goes(self, delivery: Delivery, key: Key, has_no_value: bool) -> bool:
        if (erased_at := self.values.when_erased(key)) is None:
            return False
        if delivery.received_at <= erased_at:
            return True
        if not has_no_value:
            self._taken_over.add(key)
        return key not in self._taken_over and not self.is_stored(key)

    def _note_keys(self, erased: pa.RecordBatch) -> None:
        for row in erased.select(self.values.table.key).to_pylist() if self.values.follows_keys else ():
            key = tuple(row.values())
            if self.values.when_erased(key) is None:
                self.new_keys.add(key)
