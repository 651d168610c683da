"""Recognises a table's erased values, and the keys of its erased rows, by their keyed hashes."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headwater.errors import ProjectError
from headwater.ledger.records.erasures import ErasedKeys, Erasure, Mention
from headwater.project.units import IngestionUnit
from headwater.releases.personal import erasures

Key = tuple[Any, ...]
_BETWEEN_CELLS, _BETWEEN_WORDS = r'[,;|\t\r\n"<>]+', r"[^\pL\pM\pN@.+_'-]+"
_SHORTEST_TEXT, _SHORTEST_NUMBER = 6, 9


def is_distinctive(value: object) -> bool:
    """Returns whether the value is unlikely to be in another column by chance, as `2` or `Ada` would be.

    >>> [is_distinctive(each) for each in (2, 20240131, "Ada", "ada@example.org", 4001234567891)]
    [False, False, False, True, True]
    """
    text = str(value)
    return len(text) >= (_SHORTEST_NUMBER if text.removeprefix("-").isdecimal() else _SHORTEST_TEXT)


def hash_of_key(secret: bytes, key: Key) -> str:
    """Goes by how its values are written, so that it holds if the type of a column changes."""
    return erasures.hash_of(secret, json.dumps([None if each is None else str(each) for each in key]))


@dataclass(frozen=True)
class KeyGroup:
    """Stands for the erased rows that had one key, and were erased by one column."""

    columns: tuple[str, ...]
    erased_by: str


class ErasedValues:
    def __init__(
        self,
        unit: IngestionUnit,
        name: str,
        taken: Sequence[Erasure],
        key: bytes,
        later_keys: Sequence[ErasedKeys] = (),
    ) -> None:
        self.table, self._key = unit.source.tables[name], key
        self.hashes: dict[str, set[str]] = {}
        """By column."""
        self._caseless_columns: set[str] = set()
        self.keys: dict[KeyGroup, dict[str, datetime]] = {}
        """By its hash, when each key was erased."""
        for keys in (each for each in later_keys if each.table in unit.source.names_of(name)):
            self.add_keys(keys)
        self.removed: list[Mention] = []
        self.kept: list[Mention] = []
        for erasure in taken:
            self.removed += erasure.removed
            self.kept += erasure.kept
            if erasure.values:
                self._add(erasure, _column_of(unit, name, erasure))
        values = [value for erasure in taken for value in erasure.values]
        self._times = [each.erased_at for each in taken if each.values]
        self._in_any_case = {each.caseless_hash for each in values}
        lengths = {each.length for each in values}
        self._lengths = None if None in lengths else pa.array(list(lengths), pa.int32())
        self.has_distinctive = any(each is None or each >= _SHORTEST_TEXT for each in lengths)

    def _add(self, erasure: Erasure, column: str) -> None:
        self.kept = []  # whoever kept them had not seen where these values are
        for value in erasure.values:
            is_caseless = self.table.columns[column].upper_case or value.exact_hash == value.caseless_hash
            self.hashes.setdefault(column, set()).add(value.caseless_hash if is_caseless else value.exact_hash)
            if is_caseless:
                self._caseless_columns.add(column)
        if erasure.erased_at:
            self.add_keys(erasure.keys, erasure.erased_at)

    def add_keys(self, keys: ErasedKeys, erased_at: datetime = datetime.min) -> None:  # noqa: DTZ901
        """Without a time, they are keys under which a later delivery has brought an erased value."""
        names = [name for each in (keys.erased_by, *keys.columns) if (name := self.table.name_today(each))]
        if keys.hashes and len(names) > len(keys.columns):
            group = self.keys.setdefault(KeyGroup(tuple(names[1:]), names[0]), {})
            group.update({each: max(erased_at, group.get(each, erased_at)) for each in keys.hashes})

    @property
    def follows_keys(self) -> bool:
        """Tells whether a row can be an erased person's without having the erased value."""
        return bool(self.table.key) and not self.hashes.keys() <= set(self.table.key)

    def came_before(self, moment: datetime) -> bool:
        """Returns whether something that came at that moment may have been there when a value was erased."""
        return any(each is None or moment <= each for each in self._times)

    def hash_of_key(self, key: Key) -> str:
        return hash_of_key(self._key, key)

    def is_erased(self, column: str, value: object) -> bool:
        """A program's text is loaded as it is, but is the same person's if it only looks like the erased one."""
        spellings = {value}
        if isinstance(value, str):
            alike = unicodedata.normalize("NFC", value.replace("\N{NO-BREAK SPACE}", " ").replace("\0", ""))
            spellings.add(alike if self.table.columns[column].trim is False else alike.strip())
        if isinstance(value, str) and value.isascii() and value.removeprefix("-").isdecimal() and len(value) < 39:
            spellings.update(_as_doubles(value))
        return any(self._has_hash_of(column, each) for each in spellings)

    def _has_hash_of(self, column: str, value: object) -> bool:
        if column in self._caseless_columns and erasures.caseless_hash_of(self._key, value) in self.hashes[column]:
            return True
        return erasures.hash_of(self._key, value) in self.hashes[column]

    def mentioned_in(self, texts: pa.Array) -> Iterator[tuple[int, str]]:
        """Yields the position of each text that is an erased value, in any case or as a word, and that value."""
        yield from self._among(pc.utf8_trim_whitespace(texts), pa.arange(0, len(texts)))
        for separators in (_BETWEEN_CELLS, _BETWEEN_WORDS):
            places = pc.indices_nonzero(pc.match_substring_regex(texts, separators))
            parts = pc.split_pattern_regex(texts.take(places), separators)
            yield from self._among(pc.utf8_trim(parts.flatten(), " .'"), places.take(pc.list_parent_indices(parts)))

    def _among(self, texts: pa.Array, places: pa.Array) -> Iterator[tuple[int, str]]:
        fitting = texts if self._lengths is None else texts.filter(pc.is_in(pc.utf8_length(texts), self._lengths))
        candidates = fitting.unique().drop_null().to_pylist()
        if found := [each for each in candidates if erasures.caseless_hash_of(self._key, each) in self._in_any_case]:
            are_found = pc.is_in(texts, pa.array(found, texts.type))
            yield from zip(places.filter(are_found).to_pylist(), texts.filter(are_found).to_pylist(), strict=True)


def _column_of(unit: IngestionUnit, name: str, erasure: Erasure) -> str:
    if not (column := unit.source.tables[name].name_today(erasure.column)):
        why = f"rows of bronze.{name} were erased by their '{erasure.column}', and would come back without it."
        advice = "Keep that column or, if you renamed it, list the old name under its `aliases`."
        raise ProjectError(unit.origin.problem(("tables", name, "columns"), f"{why} {advice}"))
    return column


def _as_doubles(digits: str) -> set[str]:
    """Before stage format 4, a whole number that came as a double was loaded, and so was erased, in these forms.

    >>> sorted(_as_doubles("4001234567891"))
    ['4.001234567891e+12', '4001234567891.0']
    """
    return {str(float(digits)), f"{Decimal(digits).normalize():e}"} if str(int(float(digits))) == digits else set()
