"""The check `restated`: finds the old rows of a table that a build would change."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from headwater.engines.embedded import hash_held, holding
from headwater.engines.interface import Transaction, quote
from headwater.errors import count
from headwater.privacy.masks import Mask
from headwater.privacy.messages import Message, joined, own_words
from headwater.project.models.checks import Restated
from headwater.sql.query import Relation
from headwater.sql.types import is_number
from headwater.tables.checks import SAMPLE_SIZE, Evidence
from headwater.tables.pairing import Pairing, new, old
from headwater.tables.versions import TableState


@dataclass(frozen=True)
class Replacement:
    """The rows that were built, and those of an earlier release whose place they would take."""

    db: Transaction
    before: TableState
    replaced: str
    """A SELECT."""
    built: Relation
    key: Sequence[str]
    hash_built: Callable[[], str]
    mask: Mask
    """For the rows of both."""


def find_restated(rows: Replacement, today: date, spec: Restated) -> Evidence | None:
    if not rows.before.rows:
        return None
    if obstacle := _why_rows_cannot_be_paired(rows, spec):
        return Evidence(own_words(f": {obstacle}, so its old rows cannot be compared."), rows.hash_built())
    changes = _Comparison(rows, spec).changes(today)
    if gaps := list(_columns_that_cannot_be_compared(rows, spec)):
        others = "\nBesides that" + changes.text if changes else Message()
        return Evidence(f": {' and '.join(gaps)}, which cannot be compared." + others, rows.hash_built())
    return changes


def _why_rows_cannot_be_paired(rows: Replacement, spec: Restated) -> str | None:
    if set(rows.before.key) != set(rows.key):
        return f"its key changed from {', '.join(rows.before.key)} to {', '.join(rows.key)}"
    if spec.date not in rows.before.columns:
        return f"the last release has no column {spec.date}"
    return next(filter(None, (_retyping(rows, name) for name in (*rows.key, spec.date))), None)


def _columns_that_cannot_be_compared(rows: Replacement, spec: Restated) -> Iterator[str]:
    was, now = rows.before.columns, rows.built.columns
    may_be_renamed = not spec.columns or not was.keys() >= set(spec.columns)
    yield from (f"it loses the column {name}" for name in was if name not in now and may_be_renamed)
    yield from filter(None, (_retyping(rows, name) for name in spec.columns or now if name in was))


def _retyping(rows: Replacement, name: str) -> str | None:
    was, now = rows.before.columns[name], rows.built.columns[name]
    return None if was == now or (is_number(was) and is_number(now)) else f"{name} was {was} and is {now}"


@dataclass(frozen=True)
class _Comparison:
    rows: Replacement
    spec: Restated

    @property
    def _values(self) -> list[str]:
        """Returns the columns that are compared."""
        rows, named = self.rows, dict.fromkeys([self.spec.date, *(self.spec.columns or self.rows.built.columns)])
        return [
            each for each in named if each in rows.before.columns and each not in rows.key and not _retyping(rows, each)
        ]

    def changes(self, today: date) -> Evidence | None:
        rows = self.rows
        if (last_before := self._newest(rows.before.select())) is None:
            return None
        newest = max(last_before, self._newest(rows.built.select) or last_before)
        newest = min(newest, datetime.combine(today, time.max))  # a date in the future makes no row old
        cutoff = newest - min(self.spec.older_than, newest - datetime.min)  # noqa: DTZ901
        if rows.before.columns[self.spec.date] == "date":
            cutoff = datetime.combine(cutoff, time())
        return self._evidence(self._differing(cutoff, last_before), cutoff)

    def _newest(self, select: str) -> datetime | None:
        [(found,)] = self.rows.db.rows(f"select max({quote(self.spec.date)}) from ({select}) as t")
        return found if found is None or isinstance(found, datetime) else datetime.combine(found, time())

    def _differing(self, cutoff: datetime, last_before: datetime) -> Relation:
        """Selects the key and then the values, as they were in o_0, o_1, … and as they would be in n_0, n_1, …"""
        rows, pairing, day = self.rows, self._pairing, self.spec.date
        was_old, is_old = (f"{side(day)} < {_moment(cutoff)}" for side in (old, new))
        moved = " or ".join(map(self._exceeds, self._values)) or "1 = 0"
        conditions = [f"not {pairing.is_added} and not {pairing.is_removed} and ({was_old} or {is_old}) and ({moved})"]
        conditions.append(f"{pairing.is_removed} and {was_old}")
        if not self.spec.allow_new_rows:  # a row beyond the table's last date restates nothing, however late it comes
            conditions.append(f"{pairing.is_added} and {is_old} and {new(day)} <= {_moment(last_before)}")

        outputs, types = {}, {}
        for letter, side, columns in (("o", old, rows.before.columns), ("n", new, rows.built.columns)):
            for at, name in enumerate([*rows.key, *self._values]):
                outputs[f"{letter}_{at}"], types[f"{letter}_{at}"] = side(name), columns[name]
        return Relation(types, pairing.select(outputs, where=f"({') or ('.join(conditions)})"))

    @property
    def _pairing(self) -> Pairing:
        rows = self.rows
        return Pairing(Relation(rows.before.columns, rows.replaced), rows.built, rows.key, noisy=rows.built.columns)

    def _exceeds(self, name: str) -> str:
        was, now, spec = old(name), new(name), self.spec
        kinds, differs = (
            (self.rows.before.columns[name], self.rows.built.columns[name]),
            self._pairing.value_differs(name),
        )
        limits = [] if spec.max_change is None else [f"{spec.max_change:f}"]
        if spec.max_share is not None:
            limits.append(f"{spec.max_share:f} * abs({was})")
        if not limits or not is_number(kinds[0]):
            return differs
        slack = f" + 1e-14 * abs({was})" if "double" in kinds else ""  # or 1.01 would be over 0.01 from 1
        beyond = " or ".join(f"abs({was} - {now}) > {limit}{slack}" for limit in limits)
        return f"{differs} and ({beyond} or {was} is null or {now} is null)"

    def _evidence(self, differing: Relation, cutoff: datetime) -> Evidence | None:
        numbers = [name[2:] for name, kind in differing.columns.items() if name[0] == "o" and is_number(kind)]
        shares = (f"abs(n_{at}::double - o_{at}) / coalesce(nullif(abs(o_{at}), 0), 1)" for at in numbers)
        largest_first = f"coalesce(greatest({', '.join(['null', *shares])}), 1) desc, {', '.join(differing.columns)}"
        kind = "case when o_0 is null then 'added' when n_0 is null then 'removed' else 'changed' end"
        with holding(self.rows.db.arrow(differing), differing.columns) as db:
            if not (kinds := dict(db.rows(f"select {kind}, count(*) from held group by 1 order by 1"))):
                return None
            examples = db.rows(f"select {kind}, * from held order by {largest_first} limit {SAMPLE_SIZE}")
            content = hash_held(db, differing.columns)
        old_rows = f"{count(sum(kinds.values()), 'row', 'rows')} with a {self.spec.date} before "
        counts = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items())
        limit = self.rows.mask.quote(self.spec.date, _format_moment(cutoff))
        heading = f": {old_rows}" + limit + f" would differ ({counts}), such as"
        return Evidence(joined("\n    ", [heading, *(self._format_value(*each) for each in examples)]), content)

    def _format_value(self, kind: str, *values: Any) -> Message:
        names = [*self.rows.key, *self._values]
        was, now = (dict(zip(names, each, strict=True)) for each in (values[: len(names)], values[len(names) :]))
        moved = [name for name in names if was[name] != now[name]]
        mask = self.rows.mask
        key = mask.quote_row({name: (was if kind == "removed" else now)[name] for name in self.rows.key})
        moves = (
            f"{name} " + mask.quote(name, f"{_format_value(was[name])} → {_format_value(now[name])}") for name in moved
        )
        return key + ": " + (joined(", ", moves) if kind == "changed" else kind)


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.13g}"
    return "null" if value is None else str(value)


def _format_moment(value: datetime) -> str:
    return value.isoformat(" ").removesuffix(" 00:00:00")


def _moment(value: datetime) -> str:
    return f"cast('{value.isoformat(' ')}' as timestamp)"
