"""Firestore asks that writes to a collection start at 500 a second, and rise by at most half every five minutes."""

import time
from collections.abc import Callable
from dataclasses import dataclass

_GROWTH, _STEP_SECONDS = 1.5, 300


@dataclass
class Ramp:
    first_rate: int | None
    """Writes a second. None is no limit."""
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
    _started: float | None = None
    _free_at: float = 0

    def wait_for(self, writes: int) -> None:
        """Waits until the writes before these have had their time."""
        if self.first_rate is None:
            return
        if self._started is None:
            self._started = self._free_at = self.clock()
        self.sleep(max(self._free_at - self.clock(), 0))
        now = self.clock()
        self._free_at = now + writes / (self.first_rate * _GROWTH ** ((now - self._started) // _STEP_SECONDS))
