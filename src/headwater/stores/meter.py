"""What a step's jobs and queries have used, until the ledger has it."""

from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Literal


@dataclass(frozen=True)
class Cost:
    unit: str
    task: str
    service: Literal["bigquery", "trino", "cloud_run", "kubernetes"]
    job_id: str
    bytes_billed: int | None = None
    slot_seconds: float | None = None
    container_seconds: float | None = None


@dataclass(frozen=True)
class Meter:
    """The tasks of a job share one, each in its thread."""

    _waiting: SimpleQueue[Cost] = field(default_factory=SimpleQueue)

    def add(self, cost: Cost) -> None:
        self._waiting.put(cost)

    def take(self) -> list[Cost]:
        taken: list[Cost] = []
        while True:
            try:
                taken.append(self._waiting.get_nowait())
            except Empty:
                return taken
