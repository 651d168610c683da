"""Firestore as the document store."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from google.api_core.exceptions import AlreadyExists, FailedPrecondition, InvalidArgument, NotFound
from google.api_core.retry import Retry
from google.cloud import firestore
from google.cloud.firestore_v1.field_path import FieldPath

from headwater.serve.documents.limits import REQUEST_BYTES, size_of
from headwater.serve.store import Changes, Document
from headwater.stores.google_errors import own_errors

_BATCH_WRITES = 500
_COUNTS_AT_ONCE = 16
_RESUME = Retry(timeout=60)
"""Without one of its own, the client raises AttributeError when a stream breaks."""


@dataclass(frozen=True)
class Firestore:
    client: Any
    database: str
    first_writes_a_second: int | None = 500

    @property
    def location(self) -> str:
        return f"firestore://{self.client.project}/{self.database}"

    def get(self, path: str) -> Document | None:
        with own_errors(self.location):
            document: Document | None = self.client.document(path).get().to_dict()
        return document

    def collection(self, path: str, limit: int | None = None) -> dict[str, Document]:
        with own_errors(self.location):
            documents = self.client.collection(path)
            query = documents.limit(limit) if limit else documents
            return {each.id: each.to_dict() for each in query.stream(retry=_RESUME)}

    def get_all(self, paths: Collection[str]) -> dict[str, Document]:
        with own_errors(self.location):
            found = self.client.get_all([self.client.document(each) for each in paths]) if paths else ()
            return {each.reference.path: each.to_dict() for each in found if each.exists}

    def page(self, path: str, after: str | None, size: int) -> dict[str, Document]:
        with own_errors(self.location):
            query = self.client.collection(path).order_by("__name__").limit(size)
            query = query.start_after({"__name__": after}) if after else query
            return {each.id: each.to_dict() for each in query.stream(retry=_RESUME)}

    def paths_below(self, collection: str) -> Iterator[str]:
        with own_errors(self.location):
            query = self.client.collection(collection).recursive().select([FieldPath.document_id()])
            yield from (each.reference.path for each in query.stream(retry=_RESUME))

    def count_everywhere(self, name: str) -> int:
        with own_errors(self.location):
            [[result]] = self.client.collection_group(name).count().get()
            return int(result.value)

    def count(self, paths: Collection[str]) -> int:
        """Firestore bills a count as one read for each thousand documents."""

        def count_one(path: str) -> int:
            [[result]] = self.client.collection(path).count().get()
            return int(result.value)

        with own_errors(self.location), ThreadPoolExecutor(_COUNTS_AT_ONCE) as threads:
            return sum(threads.map(count_one, paths))

    def write(self, changes: Changes) -> None:
        """Writes in plain batches, because BulkWriter can drop a failed write without raising."""
        with own_errors(self.location):
            for part in _in_batches(changes):
                self._commit_in_halves_if_needed(part)

    def _commit_in_halves_if_needed(self, changes: Changes) -> None:
        """A commit's size also counts index entries and the documents that it deletes, which only the server knows."""
        try:
            self._batch(changes).commit()
        except InvalidArgument as error:
            if "too big" not in error.message or len(changes) == 1:
                raise
            items, middle = list(changes.items()), len(changes) // 2
            for half in (items[:middle], items[middle:]):
                self._commit_in_halves_if_needed(dict(half))

    def switch(self, changes: Changes, control_path: str, expected_publish_id: str | None) -> bool:
        with own_errors(self.location):
            reference = self.client.document(control_path)
            live = reference.get()
            fields = live.to_dict() or {}
            if fields.get("publish_id") != expected_publish_id:
                return False
            batch = self._batch({path: each for path, each in changes.items() if path != control_path})
            control = changes[control_path] or {}
            if live.exists:
                # `set` takes no precondition, so the document is replaced field by field.
                updates = dict.fromkeys(fields, firestore.DELETE_FIELD) | control
                batch.update(
                    reference,
                    {FieldPath(name).to_api_repr(): value for name, value in updates.items()},
                    option=self.client.write_option(last_update_time=live.update_time),
                )
            else:
                batch.create(reference, control)
            try:
                batch.commit()
            except (AlreadyExists, FailedPrecondition, NotFound):
                return False
            return True

    def announce(self) -> None:
        """Eventarc does it."""

    def _batch(self, changes: Changes) -> Any:
        batch = self.client.batch()
        for path, document in changes.items():
            if document is None:
                batch.delete(self.client.document(path))
            else:
                batch.set(self.client.document(path), document)
        return batch


def _in_batches(changes: Changes) -> Iterator[Changes]:
    batch: dict[str, Document | None] = {}
    size = 0
    for path, document in changes.items():
        added = size_of(path, document or {})
        if len(batch) == _BATCH_WRITES or size + added > REQUEST_BYTES:
            yield batch
            batch, size = {}, 0
        batch[path] = document
        size += added
    if batch:
        yield batch


def open_firestore(database: str, **client: Any) -> Firestore:
    return Firestore(firestore.Client(database=database, **client), database)
