"""The check `restated`: finds the old rows of a table that a build would change."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from headwater.errors import count
from headwater.project.checks import Restated
from headwater.project.columns import Columns, is_number
from headwater.warehouse import tables
from headwater.warehouse.checks import SAMPLE_SIZE, Evidence, spell_row
from headwater.warehouse.engine import Transaction, quote
from headwater.warehouse.query import Relation
from headwater.warehouse.tables import TableState


@dataclass(frozen=True)
class Replacement:
    """The rows that were built, and those of the last release whose place they would take."""

    before: TableState
    replaced: str
    """A SELECT."""
    built: Relation
    key: Sequence[str]


@dataclass(frozen=True)
class _Change:
    key: dict[str, Any]
    was: dict[str, Any] | None
    now: dict[str, Any] | None

    @property
    def kind(self) -> str:
        if self.was is None:
            return "added"
        return "removed" if self.now is None else "changed"

    @property
    def moves(self) -> dict[str, tuple[Any, Any]]:
        if self.was is None or self.now is None:
            return {}
        return {name: (old, self.now[name]) for name, old in self.was.items() if old != self.now[name]}

    def __str__(self) -> str:
        moves = ", ".join(f"{name} {_spell(old)} → {_spell(new)}" for name, (old, new) in self.moves.items())
        return f"{spell_row(self.key)}: {moves or self.kind}"


def find_restated(db: Transaction, rows: Replacement, today: date, spec: Restated) -> Evidence | None:
    if not rows.before.rows:
        return None
    if obstacle := _obstacle(rows, spec):
        return Evidence(f": {obstacle}, so its old rows cannot be compared.", obstacle)
    last_before, last_built = (_newest(db, spec, each) for each in (rows.before.select(), rows.built.select))
    if last_before is None:
        return None
    # A date in the future makes no row old.
    newest = min(max(last_before, last_built or last_before), datetime.combine(today, time.max))
    cutoff = newest - min(spec.older_than, newest - datetime.min)  # noqa: DTZ901
    if rows.before.columns[spec.date] == "date":
        cutoff = datetime.combine(cutoff, time())
    return _as_evidence(_changes(db, rows, spec, cutoff, last_before), spec, cutoff)


def _obstacle(rows: Replacement, spec: Restated) -> str | None:
    old, new = rows.before.columns, rows.built.columns
    if set(rows.before.key) != set(rows.key):
        return f"its key changed from {', '.join(rows.before.key)} to {', '.join(rows.key)}"
    if spec.date not in old:
        return f"the last release has no column {spec.date}"
    may_be_renamed = not spec.columns or not old.keys() >= set(spec.columns)
    if lost := [name for name in old if name not in new and may_be_renamed]:
        return f"it loses the column {lost[0]}"
    for name in (*rows.key, *_compared(rows, spec)):
        if old[name] != new[name] and not (is_number(old[name]) and is_number(new[name])):
            return f"{name} was {old[name]} and is {new[name]}"
    return None


def _compared(rows: Replacement, spec: Restated) -> list[str]:
    named = dict.fromkeys([spec.date, *(spec.columns or rows.built.columns)])
    return [name for name in named if name in rows.before.columns and name not in rows.key]


def _newest(db: Transaction, spec: Restated, select: str) -> datetime | None:
    [(found,)] = db.rows(f"select max({quote(spec.date)}) from ({select}) as t")
    return found if found is None or isinstance(found, datetime) else datetime.combine(found, time())


def _changes(
    db: Transaction, rows: Replacement, spec: Restated, cutoff: datetime, last_before: datetime
) -> Iterator[_Change]:
    compared = _compared(rows, spec)
    names = [*rows.key, *compared]
    was_there, is_there = (f"{side}.{quote(rows.key[0])} is not null" for side in "on")
    was_old, is_old = (f"{side}.{quote(spec.date)} < {_moment(cutoff)}" for side in "on")
    moved = " or ".join(_exceeds(spec, name, rows.before.columns, rows.built.columns) for name in compared) or "1 = 0"
    conditions = [f"{was_there} and {is_there} and ({was_old} or {is_old}) and ({moved})"]
    conditions.append(f"not {is_there} and {was_old}")
    if not spec.allow_new_rows:  # a row beyond the table's last date restates nothing, however late it comes
        conditions.append(f"not {was_there} and {is_old} and n.{quote(spec.date)} <= {_moment(last_before)}")

    sides = {"o": rows.before.columns, "n": rows.built.columns}
    outputs = {f"{side}_{at}": (side, name) for side in sides for at, name in enumerate(names)}
    listed = ", ".join(f"{side}.{quote(name)} as {alias}" for alias, (side, name) in outputs.items())
    same_key = " and ".join(f"o.{quote(name)} = n.{quote(name)}" for name in rows.key)
    joined = f"({rows.replaced}) as o full join ({rows.built.select}) as n on {same_key}"
    select = f"select {listed} from {joined} where ({') or ('.join(conditions)})"
    for batch in db.arrow(Relation({alias: sides[side][name] for alias, (side, name) in outputs.items()}, select)):
        for values in zip(*batch.to_pydict().values(), strict=True):
            old, new = (dict(zip(names, each, strict=True)) for each in (values[: len(names)], values[len(names) :]))
            was, now = (None if each[rows.key[0]] is None else each for each in (old, new))
            yield _Change({name: (now or old)[name] for name in rows.key}, was, now)


def _exceeds(spec: Restated, name: str, before: Columns, after: Columns) -> str:
    old, new = f"o.{quote(name)}", f"n.{quote(name)}"
    is_double = "double" in (before[name], after[name])
    limits = [] if spec.max_change is None else [f"{spec.max_change:f}"]
    if spec.max_share is not None:
        limits.append(f"{spec.max_share:f} * abs({old})")
    if not limits or not is_number(after[name]):
        return tables.differs(old, new, is_noisy=is_double)
    slack = f" + 1e-14 * abs({old})" if is_double else ""  # or 1.01 would be over 0.01 from 1
    beyond = " or ".join(f"abs({old} - {new}) > {limit}{slack}" for limit in limits)
    return f"({tables.differs(old, new, is_noisy=is_double)}) and ({beyond} or {old} is null or {new} is null)"


def _as_evidence(changes: Iterator[_Change], spec: Restated, cutoff: datetime) -> Evidence | None:
    kinds = Counter[str]()
    content = 0

    def noted(change: _Change) -> _Change:
        nonlocal content
        kinds[change.kind] += 1
        content += int.from_bytes(hashlib.sha256(repr(_without_noise(change)).encode()).digest())  # in any order
        return change

    largest = heapq.nlargest(SAMPLE_SIZE, map(noted, changes), key=_size)
    if not largest:
        return None
    when = cutoff.isoformat(" ").removesuffix(" 00:00:00")
    counts = ", ".join(f"{number:,} {kind}" for kind, number in sorted(kinds.items()))
    summary = f": {count(kinds.total(), 'row', 'rows')} with a {spec.date} before {when} would differ ({counts})"
    return Evidence(f"{summary}, such as" + "".join(f"\n    {each}" for each in largest), f"{content:x}")


def _size(change: _Change) -> tuple[float, str]:
    """Its largest move, as a share of the old value."""
    moves = (pair for pair in change.moves.values() if all(hasattr(each, "as_integer_ratio") for each in pair))
    shares = (abs(float(new) - float(old)) / (abs(float(old)) or 1) for old, new in moves)
    return max(shares, default=1), repr(change.key)


def _without_noise(change: _Change) -> list[list[str]]:
    return [list(map(_spell, row.values())) if row else [] for row in (change.was, change.now)]


def _spell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return "null" if value is None else str(value)


def _moment(value: datetime) -> str:
    return f"cast('{value.isoformat(' ')}' as timestamp)"
