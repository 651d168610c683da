"""Pairs the rows that a model gave with those that were expected, and says how the rest differ."""

import math
from collections import defaultdict
from collections.abc import Iterator

from headwater.model_tests.cases import Case, Row
from headwater.model_tests.writing import format_row, format_value


def differences(case: Case, found: list[Row]) -> Iterator[str]:
    """Nothing, if the test passes."""
    expected, key = case.expected, case.model.header.key
    paired = _pair_equal_rows(case, found)
    spare = [row for at, row in enumerate(found) if at not in paired]
    matched = set(paired.values())
    for at, row in ((at, row) for at, row in enumerate(expected) if at not in matched):
        line = case.origin.lines["expect", at]
        if (twin := _nearest(case, row, spare)) is None:
            yield f"line {line}: missing: {format_row(row)}"
            continue
        spare.remove(twin)
        wrong = (
            f"{name} is {format_value(twin[name])}, not {format_value(row[name])}" for name in _unequal(case, row, twin)
        )
        identity = {name: twin[name] for name in key if twin[name] is not None}
        yield f"line {line}: {'; '.join(wrong)}" + (f", in {format_row(identity)}" if identity else "")
    named = {name for row in expected for name in row}
    for row in spare:
        yield f"not expected: {format_row({name: row[name] for name in row if not named or name in (*key, *named)})}"


def _unequal(case: Case, wanted: Row, found: Row) -> list[str]:
    def is_equal(one: object, other: object) -> bool:
        if not isinstance(one, float) or not isinstance(other, float):
            return one == other
        if case.tolerance is None:
            return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)
        return abs(one - other) <= case.tolerance + 2 * math.ulp(one)

    return [name for name, value in wanted.items() if not is_equal(value, found[name])]


def _pair_equal_rows(case: Case, found: list[Row]) -> dict[int, int]:
    """Pairs as many rows as it can, by the place of the row that was found.

    One that names few columns may fit several.
    """
    exact = [name for name in (found[0] if found else ()) if all(_is_exact(row, name) for row in case.expected)]
    alike = defaultdict(list)
    for at, row in enumerate(found):
        alike[tuple(row[name] for name in exact)].append(at)
    fitting = [
        [at for at in alike[tuple(row[name] for name in exact)] if not _unequal(case, row, found[at])]
        for row in case.expected
    ]
    paired: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for at in sorted(fitting[wanted], key=paired.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in paired or place(paired[at], tried):
                    paired[at] = wanted
                    return True
        return False

    for wanted in range(len(case.expected)):
        place(wanted, set())
    return paired


def _is_exact(row: Row, name: str) -> bool:
    return name in row and not isinstance(row[name], float)


def _nearest(case: Case, wanted: Row, spare: list[Row]) -> Row | None:
    """A row with another key is another row."""
    key = set(case.model.header.key)
    candidates = [row for row in spare if key.isdisjoint(_unequal(case, wanted, row))]
    return min(candidates, key=lambda row: len(_unequal(case, wanted, row)), default=None)
