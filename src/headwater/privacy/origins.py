"""Each release records where the values of its columns came from, and whether that was personal at the time.

So a column that is marked later is hidden in old releases too, and one that is dropped stays hidden in them.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec


@dataclass(frozen=True)
class Origin:
    columns: frozenset[str] = frozenset()
    """The columns of bronze that a value was worked out from, like `bronze.customers.email`, in lower case."""
    is_personal: bool = False
    """One of them was marked when the value was stored, or it is not known which they are."""


UNKNOWN = Origin(is_personal=True)
ANY_COLUMN = Origin(frozenset("*"))
"""The origin of a text that may quote any column of any source."""


def union(origins: Iterable[Origin]) -> Origin:
    listed = list(origins)
    return Origin(frozenset().union(*(each.columns for each in listed)), any(each.is_personal for each in listed))


@dataclass(frozen=True)
class Origins:
    """The origin of each column of a table, or of each field of a collection's documents."""

    columns: Mapping[str, Origin] = field(default_factory=dict)
    """By name, in lower case."""
    others: Origin = UNKNOWN
    """The origin of any column that is not listed."""
    basis: str = ""
    """A hash of what these were worked out from, so that the next build can take them over if that is the same."""

    def of(self, column: str) -> Origin:
        return self.columns.get(column.lower(), self.others)

    @property
    def of_all(self) -> Origin:
        return union([*self.columns.values(), *([] if self._lists_all else [self.others])])

    @property
    def _lists_all(self) -> bool:
        return bool(self.columns) and self.others == UNKNOWN

    def __or__(self, other: "Origins") -> "Origins":
        """Returns the origins of rows that come from either. A column that only one of them has keeps its own."""
        both = (self, other)
        columns = {
            name: union(each.of(name) for each in both if name in each.columns or not each._lists_all)
            for name in {*self.columns, *other.columns}
        }
        return Origins(columns, union(each.others for each in both))

    def encoded(self) -> str:
        """Most columns share their origins, and each release stores these again, so they go by number."""
        names = sorted(union([*self.columns.values(), self.others]).columns)
        numbers = {name: at for at, name in enumerate(names)}

        def stored(origin: Origin) -> _StoredOrigin:
            return origin.is_personal, sorted(numbers[name] for name in origin.columns)

        columns = {name: stored(each) for name, each in sorted(self.columns.items())}
        return msgspec.json.encode(_Stored(names, columns, stored(self.others), self.basis)).decode()


NO_ROWS = Origins(others=Origin())
"""The origins of a source that has never run."""
_StoredOrigin = tuple[bool, list[int]]


@dataclass(frozen=True)
class _Stored:
    names: list[str]
    columns: dict[str, _StoredOrigin]
    others: _StoredOrigin
    basis: str


@lru_cache(maxsize=1024)
def decoded(text: str | None) -> Origins:
    """Where nothing was recorded, every column's origin is unknown."""
    if not text:
        return Origins()
    stored = msgspec.json.decode(text, type=_Stored)

    def origin(is_personal: bool, numbers: list[int]) -> Origin:
        return Origin(frozenset(stored.names[at] for at in numbers), is_personal)

    columns = {name: origin(*each) for name, each in stored.columns.items()}
    return Origins(columns, origin(*stored.others), stored.basis)
