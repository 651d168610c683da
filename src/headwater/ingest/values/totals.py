"""Finds the rows of a report that add up other rows. Loaded as data, they would count everything twice.

A label alone is no evidence: Total is also a company. The row's numbers or its gaps must agree.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headwater.ingest.formats.grid import no_rows
from headwater.ingest.values import numbers
from headwater.ingest.values.text_bytes import as_one_text
from headwater.project.declarations.bronze_tables import SourceTable

_WORDS = (
    "(sub-?)?total[set]?|totaal|totaux|sum|suma|(zwischen|gesamt)?summe|(ins)?gesamt|(teil|gesamt)?ergebnis|razem|celkem|toplam|"
    "итого|всего|[合小総][計]|[合小总]计"
)
_BARE_LABEL = rf"(?i)^\PL*((grand|sub) )?({_WORDS}|all|overall)( général| general)?\PL*$"
_LABEL = rf"(?i)^\PL*({_WORDS})(\PL|$)|\s({_WORDS})\PL*$|^(over)?all$"
_ANY_WORD = "(?i)tota|sum|gesamt|ergebnis|razem|celkem|toplam|итого|всего|計|计|all"
"""Each label has one of these in it."""

_LEVELS = 50
"""How many totals back a total of subtotals may start."""
_ROUNDING = 0.005

Batches = Callable[[], Iterator[pa.RecordBatch]]


class Total(NamedTuple):
    line: int
    is_sure: bool
    """If not, it is one name among others that has the word in it, and may add up by chance."""


def find_totals(table: SourceTable, batches: Batches, marks: numbers.Marks) -> list[Total]:
    """Rows without a label in the middle of a file are subtotals only if they all add up, and a total ends the file.

    Otherwise they are data with empty cells, of which some add up by chance.
    """
    labelled, unlabelled, ends = _candidates(table, batches)
    found = _those_that_add_up(table, batches, marks, labelled, unlabelled)
    at_the_ends = np.intersect1d(unlabelled, ends)
    if len(at_the_ends) < len(unlabelled) and not {*unlabelled, ends[-1]} <= {each.line for each in found}:
        found = _those_that_add_up(table, batches, marks, labelled, at_the_ends)
    is_a_pattern = sum(not each.is_sure for each in found) > 1
    return [Total(each.line, each.is_sure or is_a_pattern) for each in found]


def _those_that_add_up(
    table: SourceTable, batches: Batches, marks: numbers.Marks, labelled: np.ndarray, unlabelled: np.ndarray
) -> list[Total]:
    if not len(candidates := np.union1d(labelled, unlabelled)):
        return []
    tally = _Tally(table, candidates, np.isin(candidates, labelled))
    for batch in batches():
        tally.add(batch, marks)
    return list(tally.totals())


def _candidates(table: SourceTable, batches: Batches) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Returns the lines with a label, those with nothing but numbers, and the first and last lines with a number.

    Where lines with nothing but numbers are common, only those at the two ends are candidates.
    """
    labelled, unlabelled, ends, count = [np.array([], int)], [np.array([], int)], list[int](), 0
    for batch in batches():
        count += len(batch)
        if any(_may_have_label(batch[name]) for name in _label_columns(table, batch)):
            labelled.append(batch["_line"].filter(_has_label(table, batch, _LABEL)).to_numpy())
        amounts = [batch[name].is_valid() for name in _present(table, batch) if name in _amounts(table)]
        has_number = reduce(pc.or_, amounts, no_rows(len(batch)))
        if len(lines := batch["_line"].filter(has_number)):
            ends = [ends[0] if ends else lines[0].as_py(), lines[-1].as_py()]
        others = [batch[name] for name in _present(table, batch) if name not in _amounts(table)]
        if others and all(each.null_count for each in others):
            unlabelled.append(batch["_line"].filter(reduce(pc.and_, map(pc.is_null, others), has_number)).to_numpy())
    only_numbers = np.concatenate(unlabelled)
    are_common = 3 * len(only_numbers) > count
    return np.concatenate(labelled), np.intersect1d(only_numbers, ends) if are_common else only_numbers, ends


def _present(table: SourceTable, batch: pa.RecordBatch) -> list[str]:
    """Returns the columns that are cells of the row, and are not taken from a header or the file's name."""
    given = [name for name in batch.schema.names if name in table.columns and not table.columns[name].default]
    return [name for name in given if not (table.unpivot and name == table.unpivot.name)]


def _amounts(table: SourceTable) -> list[str]:
    return [name for name, column in table.columns.items() if column.is_number and name not in table.key]


def _label_columns(table: SourceTable, batch: pa.RecordBatch) -> list[str]:
    """In a column that is not text, a label gets its row rejected anyway."""
    return [name for name in _present(table, batch) if table.columns[name].type == "text" or table.total_rows]


def _may_have_label(text: pa.Array) -> bool:
    """One search through all its bytes is many times quicker than matching the full pattern to each cell."""
    return bool(pc.match_substring_regex(as_one_text(text), _ANY_WORD)[0].as_py())


def _has_label(table: SourceTable, batch: pa.RecordBatch, pattern: str) -> pa.Array:
    found = (pc.match_substring_regex(batch[name], pattern).fill_null(False) for name in _label_columns(table, batch))
    return reduce(pc.or_, found, no_rows(len(batch)))


class _Tally:
    """The candidates cut the other rows into sections: one before each, and one after the last."""

    def __init__(self, table: SourceTable, candidates: np.ndarray, is_labelled: np.ndarray) -> None:
        self._table, self._candidates, self._amounts = table, candidates, _amounts(table)
        count, width = len(candidates), len(self._amounts)
        self._own, self._is_filled = np.zeros((count, width)), np.zeros((count, width), bool)
        self._section_sums, self._section_sizes = np.zeros((count + 1, width)), np.zeros(count + 1)
        self._is_labelled, self._is_bare = is_labelled, np.zeros(count, bool)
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

    def totals(self) -> Iterator[Total]:
        """In order, since a candidate that is no total is a row for those after it. The last column counts the rows."""
        sections = np.column_stack([self._section_sums, self._section_sizes])
        everything, so_far = sections.sum(0), np.zeros(sections.shape[1])
        last_with_rows = max(np.flatnonzero(self._section_sizes), default=0)
        starts, unsure = deque([so_far], _LEVELS), so_far
        for at, line in enumerate(self._candidates):
            so_far, as_row = so_far + sections[at], np.append(self._own[at], 1)
            above = [so_far, so_far + unsure, *(so_far - start for start in starts)]
            is_at_an_end = not so_far[-1] or at >= last_with_rows
            if self._adds_up(at, np.array([*above, sections[at + 1], everything])) or (
                is_at_an_end and self._is_footer(at)
            ):
                is_sure = bool(self._is_bare[at] or self._has_gap(at) or self._is_filled[at].sum() > 1)
                yield Total(int(line), is_sure)
                starts.append(so_far)
                unsure = unsure if is_sure else unsure + as_row
            else:
                so_far = so_far + as_row

    def _adds_up(self, at: int, groups: np.ndarray) -> bool:
        """The weaker the label, or the fewer the rows, the more must agree. A price may be an average."""
        sums, sizes, is_filled = groups[:, :-1], groups[:, -1], self._is_filled[at]
        tolerance = _ROUNDING if self._is_bare[at] else 1e-9
        agrees = (np.abs(sums - self._own[at]) <= tolerance * np.abs(sums)) & is_filled
        some_agree = agrees.any(axis=1)
        all_agree = some_agree & (agrees == is_filled).all(axis=1)
        is_marked = self._is_bare[at] or self._has_gap(at)
        of_several = (sizes >= 2) & (all_agree | (some_agree & is_marked))
        return bool(of_several.any() or (all_agree.any() and is_marked and self._is_labelled[at]))

    def _is_footer(self, at: int) -> bool:
        """Judges the first or the last row, if its numbers do not add up."""
        return bool(self._is_bare[at] and self._section_sizes.any()) and (
            self._has_gap(at) or self._table.total_rows == "skip"
        )

    def _has_gap(self, at: int) -> bool:
        return any(blank[at] for name, blank in self._is_blank.items() if name not in self._sometimes_blank)


def _flags(mask: pa.Array) -> np.ndarray:
    return np.asarray(mask)
