"""What a fetcher is given, and how it hands over rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

import msgspec

from headwater import clock
from headwater.errors import DataError
from headwater.ingest.files.inbox import MAX_MEGABYTES
from headwater.ingest.stage.comparisons import Comparison
from headwater.ingest.stage.manifests import Stage
from headwater.ingest.values.headers import wanted_of
from headwater.ingest.values.read_table import HASHES
from headwater.ingest.values.records import as_json_text, as_text
from headwater.json_values import to_json
from headwater.ledger.deliveries import Delivery
from headwater.ledger.intent import Backfill, Intent, Interval, Replay
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.delivery_log import DeliveryLog
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.declarations.sources import Source
from headwater.project.units import IngestionUnit
from headwater.releases.plans.extents import Extent
from headwater.releases.step import Step
from headwater.stores.folders import Folder
from headwater.stores.profile import Services

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class SourceReader:
    """Reads a source's folder and its log, with a short transaction for each question."""

    services: Services
    unit: IngestionUnit
    extent: Extent
    transaction: Callable[[], AbstractContextManager[WarehouseTransaction]]
    left_free: Callable[[], AbstractContextManager[object]]
    """For slow work, during which others may use the warehouse."""

    @classmethod
    def within(cls, db: WarehouseTransaction, services: Services, unit: IngestionUnit, extent: Extent) -> Self:
        """Returns a reader that asks all its questions in a transaction that is already open."""
        return cls(services, unit, extent, lambda: nullcontext(db), nullcontext)

    @property
    def folder_path(self) -> str:
        return self.services.profile.folders[self.unit.source.folder]

    @property
    def folder(self) -> Folder:
        return self.services.folder(self.folder_path)

    @contextmanager
    def log(self) -> Iterator[DeliveryLog]:
        with self.transaction() as db:
            yield self.log_in(db.ledger)

    def log_in(self, ledger: Ledger) -> DeliveryLog:
        return ledger.deliveries(self.unit.name, self.extent.withdrawn_numbers)


@dataclass(frozen=True)
class Fetch:
    step: Step[IngestionUnit]
    stage: Stage
    reader: SourceReader
    intent: Intent
    scratch: Path
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    """By table, those that it has made. They are noted once its deliveries are in the log."""

    @property
    def backfill(self) -> Backfill | None:
        return self.intent if isinstance(self.intent, Backfill) else None

    @property
    def is_full_refresh(self) -> bool:
        return isinstance(self.intent, Replay) and self.intent.is_full_refresh

    @property
    def source(self) -> Source:
        return self.step.unit.source

    @property
    def interval(self) -> Interval | None:
        """Returns the range of time of a backfill."""
        return self.backfill.interval(self.source.timezone) if self.backfill else None

    def takes_part(self, name: str) -> bool:
        """In a backfill, a sql or http table does only if it can be asked for a range. A full refresh may name one."""
        table = self.source.tables[name]
        if isinstance(self.intent, Replay) and self.intent.table:
            return name == self.intent.table
        if not self.backfill or self.source.type not in ("sql", "http"):
            return True
        return table.cursor is not None and table.columns[table.cursor.column].type != "integer"

    def origin_of(self, name: str) -> tuple[object, ...]:
        """Returns the settings that say where a sql or http table's rows come from."""
        source, table = self.source, self.source.tables[name]
        return (
            source.connection,
            source.url,
            table.table,
            table.query,
            table.path,
            table.parameters,
            *filter(None, [table.body]),
        )

    def write_rows(self, table: str, names: Sequence[str], batches: Iterable[Sequence[Sequence[object]]]) -> Path:
        """Writes Parquet with each value spelled out in full, so that one which does not fit rejects only its row."""
        import pyarrow as pa

        schema = pa.schema([(name, pa.int64() if name in HASHES else pa.string()) for name in names])
        declared = self.source.tables[table]
        json_columns = {at for at, name in wanted_of(declared, names).items() if declared.columns[name].type == "json"}
        formatters: list[Callable[[Any], object]] = [
            int if name in HASHES else as_json_text if at in json_columns else as_text for at, name in enumerate(names)
        ]

        def as_batch(rows: Sequence[Sequence[object]]) -> pa.RecordBatch:
            columns = zip(formatters, zip(*rows, strict=True), strict=True)
            return pa.record_batch([list(map(format_value, values)) for format_value, values in columns], schema)

        return self.write_arrow(table, schema, map(as_batch, filter(None, batches)))

    def write_arrow(self, table: str, schema: "pa.Schema", batches: Iterable["pa.RecordBatch"]) -> Path:
        """Writes the batches as one Parquet file, and returns its path."""
        import pyarrow.parquet as pq

        file = self.scratch / f"{uuid4().hex}.parquet"
        with pq.ParquetWriter(file, schema) as writer:
            for batch in batches:
                writer.write(batch)
                self._require_small(table, file.stat().st_size)
        return file

    def write_records(self, table: str, records: Iterable[Mapping[str, object]]) -> Path:
        """Writes JSON Lines, since each record may have other fields."""
        file, size = self.scratch / f"{uuid4().hex}.jsonl", 0
        with file.open("wb") as lines:
            for record in records:
                size += lines.write(to_json(_with_plain_floats(record)).encode() + b"\n")
                self._require_small(table, size)
        return file if size else self.write_rows(table, list(self.source.tables[table].columns), [])

    def delivery(self, table: str, file: Path, cursor: str | None) -> Delivery:
        now = clock.now()
        return Delivery(0, table, table + file.suffix, self.stage.keep(file), now, now, cursor)

    def _require_small(self, table: str, size: int) -> None:
        if size > (limit := self.source.max_file_megabytes or MAX_MEGABYTES) * 2**20:
            raise DataError(
                f"{table}: one fetch is over {limit} MB, and nothing was stored. "
                f"Ask for less, or raise max_file_megabytes in {self.step.unit.path}."
            )


def _with_plain_floats(record: Mapping[str, object]) -> dict[str, object]:
    """Spells each float as it would be in a cell, so that NaN is no value there."""
    return {name: _as_number(value) if isinstance(value, float) else value for name, value in record.items()}


def _as_number(value: float) -> object:
    text = as_text(value)
    return msgspec.Raw(text) if text and math.isfinite(value) else text
