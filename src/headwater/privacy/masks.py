"""Rows reach a log, an alert, an event, a page or a comment only through a `Mask`.

A value is shown only if its column was known not to be personal in its own release, and is known not to be today.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NewType

from headwater.errors import count, first_few
from headwater.privacy.marks import Marks
from headwater.privacy.messages import HIDDEN, Message, joined, quoting
from headwater.privacy.origins import Origins

MaskedRow = NewType("MaskedRow", dict[str, Any])
"""Whatever shows rows takes this type, and only this module makes it."""


@dataclass(frozen=True)
class Mask:
    marks: Marks
    origins: Origins

    def hides(self, column: str) -> bool:
        return not self.marks.allow(self.origins.of(column))

    @property
    def hides_any(self) -> bool:
        return not self.marks.allow(self.origins.of_all)

    def value(self, column: str, value: Any) -> Any:
        """That a value is missing tells nothing of anyone."""
        return HIDDEN if value is not None and self.hides(column) else value

    def row(self, record: Mapping[str, Any], labels: Mapping[str, str] = {}) -> MaskedRow:
        """`labels` are columns of Headwater's own, to put before the others."""
        return MaskedRow({**labels} | {name: self.value(name, each) for name, each in record.items()})

    def document(self, document: Mapping[str, Any], prefix: str = "") -> MaskedRow:
        """A field is named like `level`, `top_ten[].weight` in a list, or `sectors/weight` in a subcollection."""

        def masked(name: str, value: Any) -> Any:
            if self.is_list_of_rows(name, value):
                return [self.document(each, f"{name}[].") for each in value]
            return self.value(name, value)

        return MaskedRow({name: masked(prefix + name, each) for name, each in document.items()})

    def is_list_of_rows(self, field: str, value: Any) -> bool:
        """A list in a column of JSON is one value, and not a list of rows."""
        is_declared = f"{field}[]".lower() in self.origins.columns
        return is_declared and isinstance(value, list) and all(isinstance(each, dict) for each in value)

    def quote(self, column: str, text: str, otherwise: str = HIDDEN) -> Message:
        return quoting(self.marks, text, self.origins.of(column), otherwise)

    def quote_row(self, record: Mapping[str, Any]) -> Message:
        cells = (
            f"{name}=" + ("null" if each is None else self.quote(name, str(each))) for name, each in record.items()
        )
        return joined(", ", cells)

    def quote_roots(self, field: str, roots: Sequence[str], limit: int) -> Message:
        """Names the first few, or says how many there are if their ids are hidden."""
        return self.quote(field, first_few(roots, limit), count(len(roots), "root", "roots") if roots else "")


def as_grid(rows: Sequence[MaskedRow]) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Returns the names of all their columns, and each row's values under those."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return columns, [tuple(map(row.get, columns)) for row in rows]
