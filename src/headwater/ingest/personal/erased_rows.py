"""Finds the rows of a delivery that are surely an erased person's. For those that only may be, see mentions.py."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from headwater.ingest.personal.erased_values import ErasedValues, Key, KeyGroup, is_distinctive
from headwater.ingest.values import headers
from headwater.ingest.values.reader import Reading
from headwater.ledger.deliveries import Delivery


@dataclass
class ErasedRows:
    """Goes through one table's deliveries in their order."""

    values: ErasedValues
    is_stored: Callable[[Key], bool] = lambda key: False
    """Says whether the deliveries before the first of these have left a row with an erased key."""
    new_keys: dict[str, set[str]] = field(default_factory=dict)
    """By erased column, the hashes of the keys under which these deliveries have brought an erased value."""
    unsure_lines: dict[Delivery, set[int]] = field(default_factory=dict)
    """The rows that have an erased key, and nothing in the erased column, in a table whose key is another by now."""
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
        others = rows.filter(pc.invert(found)) if self.values.keys else rows
        for group, erased_at in self.values.keys.items():
            listed = (others[name].to_pylist() for name in ("_line", group.erased_by, *group.columns))
            for line, value, *key in zip(*listed, strict=True):
                moment = erased_at.get(self.values.hash_of_key(tuple(key)))
                if moment is None or line in reading.findings.misshapen_lines:
                    continue
                if delivery.received_at <= moment and self.values.table.apply != "replace_file":
                    lines.append(line)
                elif value is not None:
                    self._taken_over.add(tuple(key))
                elif tuple(key) not in self._taken_over:
                    lines += self._unless_someone_elses(delivery, group, tuple(key), line)
        return pc.is_in(rows["_line"], pa.array(lines, pa.int64()))

    def _unless_someone_elses(self, delivery: Delivery, group: KeyGroup, key: Key, line: int) -> list[int]:
        if list(group.columns) != self.values.table.key:
            self.unsure_lines.setdefault(delivery, set()).add(line)
            return []
        return [] if self.is_stored(key) else [line]

    def _note_keys(self, erased: pa.RecordBatch) -> None:
        table = self.values.table
        for row in erased.to_pylist() if self.values.follows_keys else ():
            hashed = self.values.hash_of_key(tuple(row[name] for name in table.key))
            for column in (
                name for name in self.values.hashes.keys() - table.key if self.values.is_erased(name, row[name])
            ):
                if hashed not in self.values.keys.get(KeyGroup(tuple(table.key), column), ()):
                    self.new_keys.setdefault(column, set()).add(hashed)
