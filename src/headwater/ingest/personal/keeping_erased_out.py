"""What a load does about erasures: it drops the erased rows, cuts them out of the stage, and notes what may be left."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from headwater.engines.interface import quote
from headwater.ingest.personal import mentions
from headwater.ingest.personal.erased_rows import ErasedRows
from headwater.ingest.personal.erased_values import ErasedValues, Key
from headwater.ingest.stage import staged
from headwater.ingest.stage.manifests import Stage
from headwater.ingest.stored import Stored
from headwater.ingest.values.reader import Reading
from headwater.ledger.deliveries import Delivery
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.erasures import ErasedKeys, Mention
from headwater.releases.personal import erasures
from headwater.releases.stage_notes import stage_erasures


def erased_values(ledger: Ledger, stage: Stage, table: str) -> ErasedValues | None:
    if not (taken := erasures.of_table(ledger, stage.unit, table)):
        return None
    later_keys = stage_erasures.read(stage.folder, stage.unit.name).later_keys
    return ErasedValues(stage.unit, table, taken, erasures.key_in(ledger, stage.folder), later_keys)


def remember_keys(stage: Stage, table: str, hashes_by_column: Mapping[str, set[str]]) -> list[ErasedKeys]:
    """Notes the keys under which an erased value has come, since a later update may leave that column empty."""
    key = stage.unit.source.tables[table].key
    if new := [ErasedKeys(key, sorted(hashes), table, column) for column, hashes in hashes_by_column.items()]:
        note = stage_erasures.read(stage.folder, stage.unit.name)
        stage_erasures.write(stage.folder, stage.unit.name, replace(note, later_keys=[*note.later_keys, *new]))
    return new


def note_unread(stage: Stage, erased: ErasedValues, deliveries: Sequence[Delivery]) -> None:
    """Notes which of these deliveries have an erased value. No load is going to read them, and so to cut it out."""
    found = {}
    for delivery in (each for each in deliveries if each.checksum and stage.has_bytes(each)):
        with staged.open_staged(stage, delivery) as file:
            if file.file and mentions.has_value(file.file, erased):
                found[delivery.checksum or ""] = delivery.path
    stage_erasures.add_mentions(stage.folder, stage.unit.name, found)


class ErasureFilter:
    """Is given each delivery of one table in turn."""

    def __init__(
        self, stage: Stage, erased: ErasedValues, stored: Stored, sharing: Callable[[Delivery], list[Delivery]]
    ) -> None:
        """`stored` is what the load starts from. `sharing` gives all the deliveries that have the same bytes as one."""
        self._stage, self._erased, self._stored, self._sharing = stage, erased, stored, sharing
        self._rows = ErasedRows(erased, self._is_stored)
        self._lines: set[int] = set()

    def other_rows(self, delivery: Delivery, reading: Reading) -> Iterator[pa.RecordBatch]:
        self._lines = set()
        return self._rows.others(delivery, reading, self._lines)

    def after_reading(self, delivery: Delivery) -> int:
        """Returns how many rows it has dropped."""
        for keys in remember_keys(self._stage, delivery.table_name, self._rows.new_keys):
            self._erased.add_keys(keys)
        self._rows.new_keys.clear()
        with staged.open_staged(self._stage, delivery) as file:
            is_new = delivery.delivery not in self._stage.loads
            unsure = self._rows.unsure_lines.get(delivery, ())
            search = mentions.in_rows(file, self._erased, self._lines, unsure) if is_new else mentions.Search([])
        self._note(search.found)
        if self._lines or search.is_outside_cells:
            staged.cut_out(self._stage, delivery, self._lines, self._sharing(delivery))
        return len(self._lines)

    def after_refusal(self, delivery: Delivery) -> None:
        if Mention(delivery.checksum or "") in self._erased.removed:  # the same bytes have come again
            staged.drop(self._stage, delivery, self._sharing(delivery))
            return
        with staged.open_staged(self._stage, delivery) as file:
            self._note(mentions.in_refused_file(file, self._erased))

    def _note(self, found: list[mentions.Found]) -> None:
        paths = {each.mention.checksum: each.delivery.path for each in found}
        stage_erasures.add_mentions(self._stage.folder, self._stage.unit.name, paths)

    def _is_stored(self, key: Key) -> bool:
        if not (rows := self._stored.rows):
            return False
        same_key = " and ".join(f"{quote(name)} = ?" for name in self._erased.table.key)
        with self._stored.transaction() as db:
            return bool(db.rows(f"select count(*) from ({rows.select()}) as t where {same_key}", *key)[0][0])
