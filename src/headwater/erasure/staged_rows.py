"""Finds what is to go from one table's deliveries in the stage, and removes it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headwater.ingest.merge import declarations
from headwater.ingest.personal import mentions
from headwater.ingest.personal.erased_rows import ErasedRows
from headwater.ingest.personal.erased_values import ErasedValues, Key
from headwater.ingest.personal.mentions import Found
from headwater.ingest.stage import staged
from headwater.ingest.stage.manifests import Stage
from headwater.ingest.values.change_marks import carried_columns
from headwater.ledger.deliveries import Delivery, History
from headwater.ledger.records.erasures import Mention
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.declarations.bronze_tables import SourceTable


def quarantined_lines(db: WarehouseTransaction, unit: str, table: str) -> dict[int, list[int]]:
    """Returns the lines of rejected rows, by delivery."""
    found: dict[int, list[int]] = {}
    if state := db.ledger.tables.newest(unit, f"quarantine.{table}"):
        for delivery, line in db.engine.rows(f"select delivery, line from ({state.select()}) as t"):
            found.setdefault(delivery, []).append(line)
    return found


@dataclass
class StagedRows:
    stage: Stage
    name: str
    history: History
    """Of the whole source."""
    erased: ErasedValues
    quarantined: Mapping[int, Collection[int]]
    """The lines, by delivery. Reading alone does not tell those that clash with another row."""
    lines: dict[Delivery, set[int]] = field(default_factory=dict)
    unreadable: list[Delivery] = field(default_factory=list)
    """The deliveries that cannot be read, and have a value."""
    mentions: list[Found] = field(default_factory=list)
    keys: set[Key] = field(default_factory=set)
    """Those of the rows that have a value now."""

    def __post_init__(self) -> None:
        self._rows = ErasedRows(self.erased)

    @property
    def table(self) -> SourceTable:
        return self.stage.unit.source.tables[self.name]

    @property
    def row_count(self) -> int:
        return sum(map(len, self.lines.values()))

    def find(self) -> None:
        """Finds the rows with a value. Of one that has it now, all versions go, or another would take its place."""
        is_theirs: dict[Key, bool] = {}
        contested: dict[Delivery, set[Key]] = {}
        for each in self._files():
            try:
                contested[each.delivery] = self._find_values(each, is_theirs)
            except staged.UNREADABLE:
                self.lines.pop(each.delivery, None)
                self._search_refused(each)
        if self.erased.follows_keys:
            self.keys = {key for key, is_so in is_theirs.items() if is_so}
            if self.table.has_order and is_theirs:
                self.keys = self._theirs_by_position(set(is_theirs), contested)
            self._find_versions(contested)
        for delivery in contested:
            self._search_rows(delivery)

    def _search_refused(self, file: staged.Staged) -> None:
        if found := mentions.in_refused_file(file, self.erased):
            self.unreadable.append(file.delivery)
            self.mentions += [] if self._is_given_up(file.delivery) else found

    def _is_given_up(self, delivery: Delivery) -> bool:
        return Mention(delivery.checksum or "") in self.erased.removed

    def _search_rows(self, delivery: Delivery) -> None:
        with staged.open_staged(self.stage, delivery) as file:
            search = mentions.in_rows(
                file, self.erased, self.lines.get(delivery, ()), self._rows.unsure_lines.get(delivery, ())
            )
        self.mentions += search.found
        if search.is_outside_cells:
            self.lines.setdefault(delivery, set())

    def cut_out(self) -> None:
        """The oldest go first, so that after a kill the newest still shows whose the other versions are."""
        for delivery in filter(self._is_given_up, self.unreadable):
            staged.drop(self.stage, delivery, self._sharing(delivery))
        for delivery in sorted(self.lines, key=lambda each: each.delivery):
            staged.cut_out(self.stage, delivery, self.lines[delivery], self._sharing(delivery))

    def _sharing(self, delivery: Delivery) -> list[Delivery]:
        return [each for each in self.history.received if each.checksum == delivery.checksum]

    def _files(self) -> Iterator[staged.Staged]:
        """Bytes that were delivered several times count where they last were."""
        own = [each for each in self.history.received if each.table_name == self.name and each.checksum]
        standing_last = sorted(own, key=lambda each: each.delivery not in self.history.withdrawn)
        for delivery in sorted(
            {each.checksum: each for each in standing_last}.values(), key=lambda each: each.delivery
        ):
            if self.stage.has_bytes(delivery):  # a stage that was restored may lack some, which `status` says
                with staged.open_staged(self.stage, delivery) as each:
                    yield each

    def _find_values(self, file: staged.Staged, is_theirs: dict[Key, bool]) -> set[Key]:
        """Returns the keys of their rows that clashed. Without those, this file's other row of a key would apply."""
        delivery, table = file.delivery, self.table
        is_applied = delivery.delivery not in self.history.withdrawn and not self.history.load_of(delivery).error
        is_applied &= self.erased.came_before(delivery.received_at)  # of a later one, a load drops only such rows
        quarantined = pa.array(self.quarantined.get(delivery.delivery, ()), pa.int64())
        contested: set[Key] = set()
        with file.rows() as reading:
            for rows in reading.batches:
                found = self._rows.with_value(reading, rows)
                going = pc.or_(found, self._rows.without_value(delivery, reading, rows, found))
                self._note(delivery, rows["_line"].filter(going).to_pylist())
                if not table.key or not is_applied:
                    continue
                is_readable, is_rejected = rows["_reason"].is_null(), pc.is_in(rows["_line"], quarantined)
                is_valid = pc.and_not(is_readable, is_rejected)
                for key, row in self._with_keys(rows.filter(pc.and_not(is_valid, found)), set(is_theirs)):
                    is_theirs[key] &= all(
                        row[name] is None and table.columns[name].keeps_value for name in self.erased.hashes
                    )
                is_theirs.update(dict.fromkeys(self._keys(rows.filter(pc.and_(is_valid, found))), True))
                contested.update(self._keys(rows.filter(pc.and_(pc.and_(is_readable, is_rejected), found))))
        return contested

    def _theirs_by_position(self, keys: set[Key], deliveries: Iterable[Delivery]) -> set[Key]:
        """Returns those of the keys whose newest version has a value. It need not be the one that came last."""
        marks = [mark for name, mark in carried_columns(self.table).items() if name in self.erased.hashes]
        newest: dict[Key, tuple[str, bool]] = {}
        for delivery in (each for each in deliveries if each.delivery not in self.history.withdrawn):
            with staged.open_staged(self.stage, delivery) as file, file.rows() as reading:
                for rows in reading.batches:
                    for key, row in self._with_keys(
                        rows.append_column("_is_found", self._rows.with_value(reading, rows)), keys
                    ):
                        if row["_reason"] is None and (row["_is_found"] or not any(map(row.get, marks))):
                            newest[key] = max(newest.get(key, ("", False)), (row["_position"], row["_is_found"]))
        return {key for key, (_, is_found) in newest.items() if is_found}

    def _find_versions(self, contested: Mapping[Delivery, set[Key]]) -> None:
        """In a delivery from before the key was edited, a row's versions are those with its key of that time."""
        earlier_keys = {each: tuple(self._key_then(each)) for each in contested}
        then: dict[tuple[str, ...], set[Key]] = {}
        for delivery, earlier in earlier_keys.items():
            if keys := self._as_delivered(self.keys | contested[delivery], earlier):
                rows = self._note_rows_with(delivery, self.table.key, keys)
                then.setdefault(earlier, set()).update(tuple(row[name] for name in earlier) for row in rows)
        for delivery, earlier in earlier_keys.items():
            if not set(earlier) >= set(self.table.key) and then.get(earlier):
                self._note_rows_with(delivery, earlier, then[earlier])

    def _key_then(self, delivery: Delivery) -> list[str]:
        noted = declarations.noted_in(self.history.loads.get(delivery.delivery))
        return declarations.earlier_key(self.table, noted) or self.table.key

    def _as_delivered(self, keys: set[Key], earlier: Collection[str]) -> set[Key]:
        """A delivery from before the key took in a column may have nulls there."""
        names = self.table.key
        return keys | {
            tuple(part if name in earlier else None for name, part in zip(names, key, strict=True)) for key in keys
        }

    def _note_rows_with(self, delivery: Delivery, columns: Sequence[str], keys: set[Key]) -> list[dict[str, Any]]:
        """Under `replace_file`, a row that was rejected for having another file's key is no version of that row."""
        others = self.quarantined.get(delivery.delivery, ()) if self.table.apply == "replace_file" else ()
        others = () if delivery in self.lines else others
        with staged.open_staged(self.stage, delivery) as file, file.rows() as reading:
            found = [row for rows in reading.batches for _, row in self._with_keys(rows, keys, columns)]
        self._note(delivery, [row["_line"] for row in found if row["_line"] not in others])
        return found

    def _keys(self, rows: pa.RecordBatch) -> list[Key]:
        return [tuple(row.values()) for row in rows.select(self.table.key).to_pylist()]

    def _with_keys(
        self, rows: pa.RecordBatch, keys: set[Key], columns: Sequence[str] = ()
    ) -> Iterator[tuple[Key, dict[str, Any]]]:
        columns = columns or self.table.key
        first = rows[columns[0]]
        for row in rows.filter(pc.is_in(first, pa.array([key[0] for key in keys], first.type))).to_pylist():
            if (key := tuple(row[name] for name in columns)) in keys:
                yield key, row

    def _note(self, delivery: Delivery, lines: list[int]) -> None:
        if lines:
            self.lines.setdefault(delivery, set()).update(lines)
