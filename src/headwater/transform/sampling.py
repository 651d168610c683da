"""Chooses the rows on which a promise is tested."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from random import Random
from typing import Any

from headwater.transform.building import InFull, InPart
from headwater.transform.parts import Part
from headwater.transform.promises.reading import Promise, Promises
from headwater.warehouse.engine import quote
from headwater.warehouse.query import Relation, rows_of
from headwater.warehouse.tables import TableState

SMALL_INPUT_ROWS = 20_000
"""Up to this many, in all its inputs, a build in part is compared with a full one. It is also a usual day's sample."""
_MOST_KEYS = 10
_FEW_KEYS = 3
"""If no more were reached, a correction is compared for them all, however large each is."""
_LAST_DAYS = timedelta(days=7)


def promises_to_build_on(promises: Promises, inputs: Mapping[str, TableState]) -> list[Promise]:
    """Where only a sample is compared, a small input is read from its start: its few rows matter to few keys."""
    if sum(each.rows for each in inputs.values()) <= SMALL_INPUT_ROWS:
        return promises.relied_on
    small = {name for name, each in inputs.items() if each.rows <= SMALL_INPUT_ROWS}
    needless = [each for each in promises.open_dates if each.kind == "earlier" and each.table in small]
    return [each for each in promises.relied_on if each not in needless]


def slices_to_compare(build: InFull) -> Iterator[Part]:
    """Of a table that was built in full: some to build again, from only the promised rows."""
    spec, unproven, chance = build.model.header.incremental, build.promises.unproven, _chance(build)
    for column in dict.fromkeys(each.column for each in unproven if each.column):
        if keys := _values(build, build.built.select, quote(column), build.target.columns[column]):
            yield Part(column=column, values=(chance.choice(sorted(keys)),))
    if spec and spec.date and build.promises.open_dates:
        days = sorted(_values(build, build.built.select, f"cast({quote(spec.date)} as date)", "date"))
        # The last day has the most rows before it, and another has some after it too.
        for day in dict.fromkeys([days[-1], chance.choice(days[:-1] or days)] if days else []):
            yield Part(day, until=day)


def keys_to_compare(build: InPart) -> Iterator[Part]:
    """Of a table that was built in part: some of its keys, to build again from all their rows, at every date."""
    spec, chance = build.model.header.incremental, _chance(build)
    if not spec or not build.changes or not build.promises.open_dates:
        return
    input_rows = build.inputs.rows
    proven = {each.column for each in build.promises.proven}
    column = next((each for each in reversed(spec.by) if each in proven), None)
    if column is None or input_rows <= SMALL_INPUT_ROWS:
        yield from [Part()] if _has_its_turn(chance, input_rows) else []
        return

    built = _values(build, build.built.select, quote(column), build.target.columns[column])
    keys: set[Any] = built | {each.value for each in build.changes if each.column == column}
    if not keys:
        return
    rows_a_key = input_rows // len(keys)
    # What happens to few keys is what a promise is likeliest to have overlooked.
    rare = [each for each in sorted([built, *_changed_together(build, column)], key=len) if 2 * len(each) < len(keys)]
    corrected: list[set[Any]] = [
        set(part.values) if part.column == column else built for part in build.parts if part.column
    ]
    unusual = [_after_a_gap(build, column, built), *rare, *corrected]
    chosen = [key for each in unusual for key in chance.sample(sorted(each), min(len(each), _MOST_KEYS))]
    if _has_its_turn(chance, rows_a_key):
        chosen.append(chance.choice(sorted(keys)))
    most = _MOST_KEYS if rows_a_key <= SMALL_INPUT_ROWS or (corrected and len(keys) <= _FEW_KEYS) else 1
    if chosen:
        yield Part(column=column, values=tuple(dict.fromkeys(chosen))[:most])


def _changed_together(build: InPart, column: str) -> list[set[Any]]:
    """The keys that changed from one date, in one of the inputs that a promise without a proof is about."""
    in_doubt = {each.table for each in build.promises.open_dates}
    changed: defaultdict[object, set[Any]] = defaultdict(set)
    for change in (each for each in build.changes if each.column == column and each.table in in_doubt):
        changed[change.table, change.since].add(change.value)
    return list(changed.values())


def _after_a_gap(build: InPart, column: str, keys: set[Any]) -> set[Any]:
    """Those of the keys that have no row on the last date before the new days."""
    spec, since = build.model.header.incremental, max((each.since for each in build.parts), default=date.min)
    if not keys or not spec or not spec.date or since - date.min <= _LAST_DAYS:
        return set()
    days = Part(since - _LAST_DAYS, until=since - timedelta(days=1)).condition(spec.date, "t")
    day = f"cast({quote(spec.date)} as date)"
    listed = f"{quote(column)} as k, {day} as d, max({day}) over () as last_day"
    recent = f"select {listed} from ({build.before.select()}) as t where {days}"
    return keys - _values(build, f"select k from ({recent}) as r where d = last_day", "k", build.target.columns[column])


def _has_its_turn(chance: Random, input_rows: int) -> bool:
    """A sample that is too large for every release is taken in some, so that it costs as much on average."""
    return chance.random() * input_rows <= SMALL_INPUT_ROWS


def _chance(build: InFull) -> Random:
    """The same for each try of a release, and for its preview."""
    return Random(f"{build.model.table} {build.target.release}")


def _values(build: InFull, select: str, expression: str, kind: str) -> set[Any]:
    distinct = f"select distinct {expression} as v from ({select}) as t where {expression} is not null"
    return {each["v"] for each in build.db.records(rows_of(Relation({"v": kind}, distinct)))}
