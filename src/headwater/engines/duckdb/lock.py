"""The lock file on which all users of a DuckDB file take turns."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from headwater.errors import TransientError
from headwater.files import is_writable

log = logging.getLogger(__name__)


class QueueLock:
    """Whoever is next in line holds a second lock meanwhile, so that the holder cannot leave and come straight back."""

    def __init__(self, database: Path, wait_seconds: float) -> None:
        self._database = database
        self._lock_file = Path(f"{database}.lock")
        self._wait_seconds = wait_seconds

    @contextmanager
    def held(self) -> Iterator[None]:
        if not is_writable(self._lock_file):
            with self._held_to_read():
                yield
            return
        self._database.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._lock_file)
        if not self._acquire(lock, 2):
            log.warning("Waiting for %s, which another step is using.", self._database.name)
            if not self._acquire(lock, self._wait_seconds):
                raise TransientError(f"{self._database} is still in use by another step. Try again.")
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _held_to_read(self) -> Iterator[None]:
        """On a read-only disk, it still waits for a writer that has the same files mounted otherwise."""
        with ExitStack() as closing:
            with suppress(FileNotFoundError, PermissionError):  # DuckDB's own lock then keeps the two apart
                fcntl.flock(closing.enter_context(self._lock_file.open("rb")), fcntl.LOCK_SH)
            yield

    def is_wanted(self) -> bool:
        if not is_writable(self._lock_file):
            return False
        with suppress(Timeout), self._next_in_line().acquire(timeout=0):
            return False
        return True

    def _acquire(self, lock: FileLock, seconds: float) -> bool:
        with suppress(Timeout), self._next_in_line().acquire(timeout=seconds, poll_interval=0.01):
            lock.acquire(timeout=seconds, poll_interval=0.01)
            return True
        return False

    def _next_in_line(self) -> FileLock:
        return FileLock(f"{self._database}.next.lock")
