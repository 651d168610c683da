"""Stops a DuckDB statement on Ctrl-C or a task's timeout, or when it takes too much of the disk."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import duckdb
from pydantic import ByteSize, TypeAdapter

from headwater.errors import DataError

T = TypeVar("T")
_LOOK_EVERY_SECONDS = 0.2


class Watchdog:
    """Python handles a signal only in its main thread, and not while DuckDB has that. So DuckDB gets another."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, database: Path, disk_limit: str) -> None:
        self._connection = connection
        self._database = database
        self._disk_limit = disk_limit
        self._thread = ThreadPoolExecutor(1)

    def close(self) -> None:
        self._thread.shutdown()

    def run(self, statement: Callable[[], T]) -> T:
        size_before = self._database.stat().st_size
        running = self._thread.submit(statement)
        try:
            while not wait([running], _LOOK_EVERY_SECONDS).done:
                self._require_within_limit(size_before)
        finally:
            while not running.done():
                self._connection.interrupt()
                wait([running], _LOOK_EVERY_SECONDS)
        return running.result()

    def _require_within_limit(self, size_before: int) -> None:
        """DuckDB's own limit counts only spilled files, and a runaway INSERT goes straight to the database."""
        taken = -size_before
        for file in (self._database, *Path(f"{self._database}.tmp").glob("*")):
            with suppress(FileNotFoundError):
                taken += file.stat().st_size
        if taken > TypeAdapter(ByteSize).validate_python(self._disk_limit):
            raise DataError(
                f"a query took over {self._disk_limit} of disk, and was stopped. Does a join lack a condition? "
                f"If it needs that much, raise the disk_limit of {self._database.name} in headwater.yaml."
            )
