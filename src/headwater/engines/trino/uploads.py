"""Rows reach Trino as Parquet files in a folder that both can see, which a Hive catalog reads as a table."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from headwater.engines.interface import arrow_schema
from headwater.project.settings import TrinoWarehouse
from headwater.sql.types import Columns
from headwater.stores.folders import Folder, LocalFolder
from headwater.stores.profile import Services
from headwater.temporary import temporary_folder

if TYPE_CHECKING:
    import pyarrow as pa


def as_uploaded(columns: Columns) -> Columns:
    """Hive takes only plain names. A time goes as text, since its catalog may cut it short or move it to its zone."""
    return {f"c{at}": "text" if kind == "timestamp" else kind for at, kind in enumerate(columns.values())}


@dataclass(frozen=True)
class Uploads:
    """Each upload is a folder with one file."""

    folder: Folder
    location: str
    """This is the URL under which Trino's nodes find the folder."""

    @classmethod
    def of(cls, services: Services, settings: TrinoWarehouse) -> "Uploads":
        path = settings.uploads.folder or f"{services.profile.stage}/uploads"
        location = path if "://" in path else f"file://{(services.root / path).resolve()}"
        return cls(services.folder(path), (settings.uploads.location or location).rstrip("/"))

    @contextmanager
    def holding(self, name: str, columns: Columns, rows: "pa.RecordBatchReader") -> Iterator[int]:
        """Keeps the rows under that name for a while, and gives their number."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        own, uploaded, row_count = arrow_schema(columns), arrow_schema(as_uploaded(columns)), 0
        try:
            with temporary_folder() as scratch:
                with pq.ParquetWriter(file := scratch / "rows", uploaded) as writer:
                    for batch in rows:
                        writer.write(pa.record_batch(batch.cast(own).columns, names=uploaded.names).cast(uploaded))
                        row_count += len(batch)
                if row_count:
                    self.folder.write(f"{name}/rows.parquet", file)
            yield row_count
        finally:
            self.remove(name)

    def names(self) -> set[str]:
        if isinstance(self.folder, LocalFolder):  # a file that was being written is hidden
            return {each.name for each in self.folder.root.glob("*")}
        return {each.name.partition("/")[0] for each in self.folder.entries()}

    def remove(self, name: str) -> None:
        if isinstance(self.folder, LocalFolder):
            shutil.rmtree(self.folder.root / name, ignore_errors=True)
        else:
            self.folder.delete(f"{name}/rows.parquet")
