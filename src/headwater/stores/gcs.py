"""A folder in Cloud Storage."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from google.api_core.exceptions import NotFound
from google.cloud import storage

from headwater.files import is_finished_file
from headwater.stores.folders import Entry
from headwater.stores.google_errors import own_errors
from headwater.temporary import temporary_folder


@dataclass(frozen=True)
class BucketFolder:
    times_every_write: ClassVar[bool] = True
    bucket: Any
    root: str
    """Empty, or ending in /."""

    def entries(self, prefix: str = "") -> list[Entry]:
        with own_errors(f"gs://{self.bucket.name}/{self.root}"):
            blobs = list(self.bucket.list_blobs(prefix=self.root + (f"{prefix}/" if prefix else "")))
        found = (
            Entry(each.name.removeprefix(self.root), each.size, each.time_created, f"{each.size}:{each.time_created}")
            for each in blobs
        )
        # The console makes a folder as an empty object whose name ends in /.
        files = (each for each in found if each.name and not each.name.endswith("/") and is_finished_file(each.name))
        return sorted(files, key=lambda each: each.name)

    def read(self, name: str) -> bytes:
        with self._blob(name) as blob:
            return bytes(blob.download_as_bytes())

    @contextmanager
    def local(self, name: str) -> Iterator[Path]:
        with temporary_folder() as folder:
            with self._blob(name) as blob:
                blob.download_to_filename(copy := folder / "copy")
            yield copy

    def write(self, name: str, content: bytes | Path) -> None:
        blob = self.bucket.blob(self.root + name)
        upload = blob.upload_from_filename if isinstance(content, Path) else blob.upload_from_string
        with own_errors(f"gs://{self.bucket.name}/{blob.name}"):
            upload(content, content_type="application/octet-stream")

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._blob(name) as blob:
            blob.delete()

    def being_written(self, names: Collection[str], quiet_seconds: float) -> set[str]:
        """An object appears whole."""
        return set()

    @contextmanager
    def _blob(self, name: str) -> Iterator[Any]:
        place = f"gs://{self.bucket.name}/{self.root}{name}"
        with own_errors(place):
            try:
                yield self.bucket.blob(self.root + name)
            except NotFound:
                raise FileNotFoundError(place) from None


def open_bucket_folder(location: str, **client: Any) -> BucketFolder:
    bucket, _, root = location.removeprefix("gs://").strip("/").partition("/")
    return BucketFolder(storage.Client(**client).bucket(bucket), f"{root}/" if root else "")
