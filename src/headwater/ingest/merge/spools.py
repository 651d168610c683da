"""Sets batches of rows aside, to go through them again: in memory while they are few, and in files beyond that."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

import pyarrow as pa

from headwater.temporary import temporary_folder


class SpoolSpace:
    """The memory and the temporary folder that some spools share."""

    def __init__(self, megabytes: int) -> None:
        self.free_bytes = megabytes * 2**20
        self._folder: Path | None = None
        self._open = ExitStack()

    def new_path(self) -> Path:
        self._folder = self._folder or self._open.enter_context(temporary_folder())
        return self._folder / uuid4().hex

    def close(self) -> None:
        self._open.close()


@contextmanager
def spool_space(megabytes: int) -> Iterator[SpoolSpace]:
    space = SpoolSpace(megabytes)
    try:
        yield space
    finally:
        space.close()


class Spool:
    def __init__(self, space: SpoolSpace, batches: Iterable[pa.RecordBatch] = ()) -> None:
        self._space = space
        self._parts: list[pa.RecordBatch | Path] = []
        self._bytes_held = 0
        self.row_count = 0
        for batch in filter(len, batches):
            self._parts.append(self._kept(batch))
            self.row_count += len(batch)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for part in self._parts:
            if isinstance(part, Path):
                with pa.memory_map(str(part)) as file:  # so that a column which nobody looks at is not read
                    yield from pa.ipc.open_stream(file)
            else:
                yield part

    @property
    def batch_count(self) -> int:
        return len(self._parts)

    def discard(self) -> None:
        for part in self._parts:
            if isinstance(part, Path):
                part.unlink()
        self._space.free_bytes += self._bytes_held
        self._parts, self._bytes_held, self.row_count = [], 0, 0

    def _kept(self, batch: pa.RecordBatch) -> pa.RecordBatch | Path:
        if (size := batch.get_total_buffer_size()) <= self._space.free_bytes:
            self._space.free_bytes -= size
            self._bytes_held += size
            return batch
        with pa.ipc.new_stream(str(file := self._space.new_path()), batch.schema) as writer:
            writer.write(batch)
        return file
