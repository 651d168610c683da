"""Finds the rows of a delivery that have an erased value, by its keyed hash."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from headwater.errors import ProjectError
from headwater.project.units import IngestionUnit
from headwater.releases import erasures
from headwater.releases.erasures import Erasure

_OF_A_WRONG_SHAPE = re.compile("cells than the header|a quoted cell holds lines")
_BETWEEN_CELLS = re.compile(r'[,;|\t\r\n"]')


@dataclass(frozen=True)
class ErasedValues:
    key: bytes
    hashes: Mapping[str, frozenset[str]]
    """By column."""
    caseless_columns: frozenset[str]
    """The columns with a hash of a value in any case."""
    untrimmed_columns: frozenset[str]
    """The columns in which a space around a value makes it another."""

    @classmethod
    def of(cls, unit: IngestionUnit, name: str, taken: Sequence[Erasure], key: bytes) -> "ErasedValues":
        table, caseless_columns = unit.source.tables[name], set()
        hashes: dict[str, set[str]] = {}
        for erasure in taken:
            if not (column := erasures.column_of(table, erasure)):
                why = f"rows of bronze.{name} were erased by their '{erasure.column}', and would come back without it."
                advice = "Keep that column or, if you renamed it, list the old name under its `aliases`."
                raise ProjectError(unit.origin.problem(("tables", name, "columns"), f"{why} {advice}"))
            is_caseless = table.columns[column].upper_case or erasure.value_hash == erasure.caseless_hash
            hashes.setdefault(column, set()).add(erasure.caseless_hash if is_caseless else erasure.value_hash)
            if is_caseless:
                caseless_columns.add(column)
        untrimmed = frozenset(column for column in hashes if table.columns[column].trim is False)
        return cls(
            key, {name: frozenset(each) for name, each in hashes.items()}, frozenset(caseless_columns), untrimmed
        )

    def among(self, rows: pa.RecordBatch) -> pa.Array:
        """For each row as the reader gives it, whether it has one."""
        rejects = rows.filter(rows["_reason"].is_valid()).select(["_line", "_reason", "_values"]).to_pylist()
        lines = [each["_line"] for each in rejects if self._is_in_reject(each["_reason"], json.loads(each["_values"]))]
        found = pc.is_in(rows["_line"], pa.array(lines, pa.int64()))
        for column in self.hashes:
            values = [each for each in rows[column].unique().drop_null().to_pylist() if self._is_erased(column, each)]
            found = pc.or_(found, pc.is_in(rows[column], pa.array(values, rows[column].type)))
        return found

    def _is_erased(self, column: str, value: object) -> bool:
        """A program's text is loaded as it is, but is the same person's if it only looks like the erased one."""
        spellings = {value}
        if isinstance(value, str):
            alike = unicodedata.normalize("NFC", value.replace("\N{NO-BREAK SPACE}", " ").replace("\0", ""))
            spellings.add(alike if column in self.untrimmed_columns else alike.strip())
        if isinstance(value, str) and value.isascii() and value.removeprefix("-").isdecimal() and len(value) < 39:
            spellings.update(_as_doubles(value))
        return any(self._has_hash_of(column, each) for each in spellings)

    def _has_hash_of(self, column: str, value: object) -> bool:
        if column in self.caseless_columns and erasures.caseless_hash_of(self.key, value) in self.hashes[column]:
            return True
        return erasures.hash_of(self.key, value) in self.hashes[column]

    def _is_in_reject(self, reason: str, cells: Mapping[str, str | None]) -> bool:
        """In a row of the wrong shape, the value may be in any cell, or be a part of one."""
        if _OF_A_WRONG_SHAPE.search(reason):
            parts = {part.strip() for cell in cells.values() if cell for part in (cell, *_BETWEEN_CELLS.split(cell))}
            return any(self._is_erased(column, part) for column in self.hashes for part in parts)
        return any(self._is_erased(column, cells.get(column)) for column in self.hashes if cells.get(column))


def _as_doubles(digits: str) -> set[str]:
    """Before stage format 4, a whole number that came as a double was loaded, and so was erased, in these forms.

    >>> sorted(_as_doubles("4001234567891"))
    ['4.001234567891e+12', '4001234567891.0']
    """
    return {str(float(digits)), f"{Decimal(digits).normalize():e}"} if str(int(float(digits))) == digits else set()


@dataclass
class Sieve:
    """Lets the other rows through."""

    erased: ErasedValues | None
    lines: set[int] = field(default_factory=set)

    def others(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rows in batches:
            if not self.erased:
                yield rows
                continue
            found = self.erased.among(rows)
            self.lines.update(rows["_line"].filter(found).to_pylist())
            yield rows.filter(pc.invert(found))
