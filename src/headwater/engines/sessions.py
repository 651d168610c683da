"""The sessions of a database that has no connection to keep."""

from contextlib import AbstractContextManager, nullcontext


class WithoutSessions:
    """Such a database keeps nobody out, so it has nothing to hold, to give up or to limit between transactions."""

    def session(self) -> AbstractContextManager[object]:
        return nullcontext()

    def give_way(self) -> None:
        pass

    def left_free(self) -> AbstractContextManager[object]:
        return nullcontext()

    def with_memory_limit(self, memory: str) -> AbstractContextManager[object]:
        return nullcontext()
