"""What a fetcher is given, and how it hands over rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

from headwater.errors import DataError
from headwater.ingest.deliveries import Delivery
from headwater.ingest.delivery_log import DeliveryLog
from headwater.ingest.inbox import MAX_MEGABYTES
from headwater.ingest.records import as_text, to_json
from headwater.ingest.stage import Stage, checksum
from headwater.project.sources import Source
from headwater.project.units import IngestionUnit
from headwater.releases import ledger
from headwater.releases.extents import Extent
from headwater.releases.intent import Backfill, Interval
from headwater.releases.step import Step
from headwater.services.folders import Folder
from headwater.services.profile import Services
from headwater.warehouse.engine import Statements


@dataclass(frozen=True)
class SourceReader:
    """Reads a source's folder and its log, with a short transaction for each question."""

    services: Services
    unit: IngestionUnit
    extent: Extent
    transaction: Callable[[], AbstractContextManager[Statements]]
    left_free: Callable[[], AbstractContextManager[object]]
    """For slow work, during which others may use the warehouse."""

    @property
    def folder_path(self) -> str:
        return self.services.profile.folders[self.unit.source.folder]

    @property
    def folder(self) -> Folder:
        return self.services.folder(self.folder_path)

    @contextmanager
    def log(self) -> Iterator[DeliveryLog]:
        with self.transaction() as db:
            yield DeliveryLog(db, self.unit.name, self.extent.withdrawn_numbers)


@dataclass(frozen=True)
class Fetch:
    step: Step[IngestionUnit]
    stage: Stage
    reader: SourceReader
    backfill: Backfill | None
    scratch: Path

    @property
    def source(self) -> Source:
        return self.step.unit.source

    @property
    def interval(self) -> Interval | None:
        """Of a backfill."""
        return self.backfill.interval(self.source.timezone) if self.backfill else None

    def takes_part(self, name: str) -> bool:
        """In a backfill, a sql or http table does only if it can be asked for a range."""
        table = self.source.tables[name]
        if not self.backfill or self.source.type not in ("sql", "http"):
            return True
        return table.cursor is not None and table.columns[table.cursor.column].type != "integer"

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
        with file.open("wb") as lines:
            for record in records:
                size += lines.write(to_json(_plain(record)) + b"\n")
                self._require_small(table, size)
        return file if size else self.write_rows(table, list(self.source.tables[table].columns), [])

    def deliver(self, table: str, file: Path, cursor: str | None = None) -> Iterator[Delivery]:
        """Unless it is what the last fetch gave."""
        with self.reader.log() as log:
            last, _ = log.last_of(table) or (None, None)
        if last is None or (last.checksum, last.source_cursor) != (checksum(file), cursor):
            yield self.delivery(table, file, cursor)

    def delivery(self, table: str, file: Path, cursor: str | None) -> Delivery:
        now = ledger.now()
        return Delivery(0, table, table + file.suffix, self.stage.keep(file), now, now, cursor)

    def _require_small(self, table: str, size: int) -> None:
        if size > (limit := self.source.max_file_megabytes or MAX_MEGABYTES) * 2**20:
            raise DataError(
                f"{table}: one fetch is over {limit} MB, and nothing was stored. "
                f"Ask for less, or raise max_file_megabytes in {self.step.unit.path}."
            )


def _plain(record: Mapping[str, object]) -> dict[str, object]:
    """JSON has no NaN, and would spell bytes otherwise than a database's are."""
    return {
        name: as_text(value) if isinstance(value, float | Decimal | bytes) else value for name, value in record.items()
    }
