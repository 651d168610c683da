"""Finds the rows of a report that add up other rows. Loaded as data, they would count everything twice.

A label alone is no evidence: Total is also a company. The row's numbers or its gaps must agree.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headwater.ingest.reading import numbers
from headwater.project.sources import SourceTable

_WORDS = (
    "(sub-?)?total[set]?|totaal|totaux|sum|suma|(zwischen|gesamt)?summe|(ins)?gesamt|razem|celkem|toplam|"
    "итого|всего|[合小総][計]|[合小总]计"
)
_BARE_LABEL = rf"(?i)^\PL*((grand|sub) )?({_WORDS})( général| general)?\PL*$"
_LABEL = rf"(?i)^\PL*({_WORDS})(\PL|$)|\s({_WORDS})\PL*$"

Batches = Callable[[], Iterator[pa.RecordBatch]]


def total_lines(table: SourceTable, batches: Batches, marks: numbers.Marks) -> list[int]:
    candidates = _candidates(table, batches)
    if not len(candidates):
        return []
    tally = _Tally(table, candidates)
    for batch in batches():
        tally.add(batch, marks)
    return [int(line) for line in candidates[tally.are_totals()]]


def _candidates(table: SourceTable, batches: Batches) -> np.ndarray:
    """The lines with a label, and the last one if it has only numbers."""
    lines, last = [], None
    for batch in filter(len, batches()):
        lines.append(batch["_line"].filter(_has_label(table, batch, _LABEL)).to_numpy())
        last = batch.slice(len(batch) - 1)
    if last is None:
        return np.array([])
    describing = [name for name in _present(table, last) if name not in _amounts(table)]
    if describing and all(last[name].null_count for name in describing):
        lines.append(last["_line"].to_numpy())
    return np.unique(np.concatenate(lines))


def _present(table: SourceTable, batch: pa.RecordBatch) -> list[str]:
    """The columns that are cells of the row, and are not taken from a header or the file's name."""
    given = [name for name in batch.schema.names if name in table.columns and not table.columns[name].default]
    return [name for name in given if not (table.unpivot and name == table.unpivot.name)]


def _amounts(table: SourceTable) -> list[str]:
    return [name for name, column in table.columns.items() if column.is_number and name not in table.key]


def _has_label(table: SourceTable, batch: pa.RecordBatch, pattern: str) -> pa.Array:
    """In a column that is not text, a label gets its row rejected anyway."""
    names = [name for name in _present(table, batch) if table.columns[name].type == "text" or table.total_rows]
    found = (pc.match_substring_regex(batch[name], pattern).fill_null(False) for name in names)
    return reduce(pc.or_, found, pa.repeat(False, len(batch)))


class _Tally:
    """The candidates cut the other rows into sections: one before each, and one after the last."""

    def __init__(self, table: SourceTable, candidates: np.ndarray) -> None:
        self._table, self._candidates, self._amounts = table, candidates, _amounts(table)
        count, width = len(candidates), len(self._amounts)
        self._own, self._is_filled = np.zeros((count, width)), np.zeros((count, width), bool)
        self._section_sums, self._section_sizes = np.zeros((count + 1, width)), np.zeros(count + 1)
        self._is_bare = np.zeros(count, bool)
        self._is_blank = {name: np.zeros(count, bool) for name in table.columns}
        self._sometimes_blank: set[str] = set()

    def add(self, batch: pa.RecordBatch, marks: numbers.Marks) -> None:
        lines = batch["_line"].to_numpy()
        section, is_candidate = np.searchsorted(self._candidates, lines), np.isin(lines, self._candidates)
        own, others = section[is_candidate], section[~is_candidate]
        np.add.at(self._section_sizes, others, 1)
        self._is_bare[own] |= _flags(_has_label(self._table, batch.filter(is_candidate), _BARE_LABEL))
        for name in _present(self._table, batch):
            is_blank = _flags(batch[name].is_null())
            self._is_blank[name][own] |= is_blank[is_candidate]
            if is_blank[~is_candidate].any():
                self._sometimes_blank.add(name)
            if name in self._amounts:
                values, at = numbers.doubles(numbers.digits(batch[name], marks)), self._amounts.index(name)
                amounts = values.fill_null(0).to_numpy()
                self._is_filled[own, at] |= amounts[is_candidate] != 0
                self._own[own, at] += amounts[is_candidate]
                np.add.at(self._section_sums[:, at], others, amounts[~is_candidate])

    def are_totals(self) -> np.ndarray:
        sums, sizes = self._section_sums, self._section_sizes
        has_gap = _any([blank for name, blank in self._is_blank.items() if name not in self._sometimes_blank])
        rows_above = np.cumsum(sizes)[:-1]
        is_at_an_end = (rows_above == 0) | (rows_above == sizes.sum())
        above, below, everything = (sums[:-1], sizes[:-1]), (sums[1:], sizes[1:]), (sums.sum(0), sizes.sum())
        adds_up = _any([self._adds_up(total, size, has_gap) for total, size in (above, below, everything)])
        return np.asarray(adds_up | (self._is_bare & has_gap & is_at_an_end & (sizes.sum() > 0)))

    def _adds_up(self, sums: np.ndarray, sizes: np.ndarray, has_gap: np.ndarray) -> np.ndarray:
        """The weaker the label, or the fewer the rows, the more must agree. A price may be an average."""
        agrees = np.isclose(self._own, sums, rtol=1e-9, atol=0) & self._is_filled
        some_agree = agrees.any(axis=1)
        all_agree = some_agree & (agrees == self._is_filled).all(axis=1)
        is_marked = self._is_bare | has_gap
        return np.asarray(np.where(sizes >= 2, all_agree | (some_agree & is_marked), all_agree & is_marked))


def _flags(mask: pa.Array) -> np.ndarray:
    return np.asarray(mask)


def _any(masks: Sequence[np.ndarray]) -> np.ndarray:
    return np.asarray(np.any(masks, axis=0))
