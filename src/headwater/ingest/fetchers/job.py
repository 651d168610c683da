"""What a fetcher is given, and how it hands over rows."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

from headwater.errors import DataError
from headwater.ingest.deliveries import Delivery, History
from headwater.ingest.stage import Stage, checksum
from headwater.orders import Interval
from headwater.project.sources import Source
from headwater.project.units import IngestionUnit
from headwater.step import Step
from headwater.storage import Folder
from headwater.warehouse.ledger import now

MAX_MEGABYTES = 512


@dataclass(frozen=True)
class Job:
    step: Step[IngestionUnit]
    stage: Stage
    history: History
    scratch: Path

    @property
    def source(self) -> Source:
        return self.step.unit.source

    @property
    def backfill(self) -> Interval | None:
        order = self.step.run.order
        return order.interval(self.source.timezone) if order and order.action == "backfill" else None

    def takes_part(self, name: str) -> bool:
        """In a backfill, a sql or http table does only if it can be asked for a range."""
        table = self.source.tables[name]
        if not self.backfill or self.source.type not in ("sql", "http"):
            return True
        return table.cursor is not None and table.columns[table.cursor.column].type != "integer"

    @property
    def folder_path(self) -> str:
        return self.step.services.profile.folders[self.source.folder]

    @property
    def folder(self) -> Folder:
        return self.step.services.folder(self.folder_path)

    def write_rows(self, table: str, names: Sequence[str], batches: Iterable[Sequence[Sequence[object]]]) -> Path:
        """As text in Parquet. The reader then types them as it would a file's."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        file = self.scratch / f"{uuid4().hex}.parquet"
        schema = pa.schema([(name, pa.string()) for name in names])
        with pq.ParquetWriter(file, schema) as writer:
            for rows in filter(None, batches):
                writer.write(pa.record_batch([list(map(as_text, each)) for each in zip(*rows, strict=True)], schema))
                self._require_small(table, file.stat().st_size)
        return file

    def write_records(self, table: str, records: Iterable[Mapping[str, object]]) -> Path:
        """As JSON Lines, since each may have other fields."""
        file, size = self.scratch / f"{uuid4().hex}.jsonl", 0
        with file.open("w", encoding="ascii") as lines:
            for record in records:
                size += lines.write(json.dumps(record) + "\n")
                self._require_small(table, size)
        return file if size else self.write_rows(table, list(self.source.tables[table].columns), [])

    def deliver(self, table: str, file: Path, cursor: str | None = None) -> Iterator[Delivery]:
        """Unless it is what the last fetch gave."""
        last = next((each for each in reversed(self.history.deliveries) if each.table_name == table), None)
        if last is None or (last.checksum, last.source_cursor) != (checksum(file), cursor):
            yield self.delivery(table, file, cursor)

    def delivery(self, table: str, file: Path, cursor: str | None) -> Delivery:
        return Delivery(0, table, table + file.suffix, self.stage.keep(file), now(), now(), cursor)

    def _require_small(self, table: str, size: int) -> None:
        if size > (limit := self.source.max_file_megabytes or MAX_MEGABYTES) * 2**20:
            raise DataError(
                f"{table}: one fetch is over {limit} MB, and nothing was stored. "
                f"Ask for less, or raise max_file_megabytes in {self.step.unit.path}."
            )


def as_text(value: object) -> str | None:
    match value:
        case None | str():
            return value
        case Decimal():
            return f"{value:f}"
        case bytes():
            return value.hex()
        case dict() | list() | bool():
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
