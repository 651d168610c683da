"""Chooses how a changed input row is traced to the result: by its own columns, or through the rows that it joins."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from headwater.transform.increments.proof.dependencies import Dependencies, Join, Read

_MOST_JOINS = 5
_MOST_OTHER_COLUMNS = 3


@dataclass(frozen=True)
class Route:
    reads: list[Read]
    """The first is the one that has changed."""
    joins: list[Join]
    """Each leads from its target, a read, to its source, the next one."""
    grain: tuple[str, ...]
    """The columns of the result in which the route gives the values that are reached."""
    has_days: bool
    is_narrow: bool
    """If it is, no longer route is looked for."""


def route_from(
    dependencies: Dependencies, start: int, key: Sequence[str], keys: Mapping[str, Sequence[str]]
) -> Route | None:
    """Returns None if a change in that read can reach any row. `key` is the result's, and `keys` has the inputs'."""
    found, seen = [], {start}
    waiting: deque[list[Join]] = deque([[]])
    while waiting:
        joins = waiting.popleft()
        places = [start, *(each.source for each in joins)]
        reads = [dependencies.reads[at] for at in places]
        route = _route_along(reads, joins, dependencies, key, keys[reads[0].table])
        if route.is_narrow:
            return route
        found += [route] if route.grain or route.has_days else []
        onward = [each for each in dependencies.joins if each.target == places[-1] and len(joins) < _MOST_JOINS]
        for join in sorted(onward, key=worth_of, reverse=True):
            # Once there is a route, a join that leads to many rows would cost more than it could tell.
            if join.source not in seen and (
                not found or _leads_to_few(join, keys[dependencies.reads[join.source].table])
            ):
                seen.add(join.source)
                waiting.append([*joins, join])
    return max(found, key=lambda each: (len(set(each.grain) & set(key)), len(each.grain)), default=None)


def worth_of(join: Join) -> tuple[bool, bool, int]:
    """A join on dates leaves fewer rows than one on a key alone, which may have rows on every day."""
    return any(each.low is not None for _, each in join.days), bool(join.equal), len(join.equal)


def _leads_to_few(join: Join, source_key: Sequence[str]) -> bool:
    is_by_key = bool(source_key) and {source.column for source, _ in join.equal} >= set(source_key)
    return is_by_key or any(None not in (each.low, each.high) for _, each in join.days)


def _route_along(
    reads: list[Read], joins: list[Join], dependencies: Dependencies, key: Sequence[str], own_key: Sequence[str]
) -> Route:
    date = dependencies.date
    terms = {name: term for read in reversed(reads) for name, term in read.values.items()}
    ranges = [each for read in reads for each in read.days]
    has_first_day, has_last_day = (any(getattr(each, end) is not None for each in ranges) for end in ("high", "low"))
    is_whole_key = bool(key) and all(name in terms and (terms[name].column or name == date) for name in key)
    exact = list(key) if is_whole_key else columns_for(reads[0], own_key)
    chosen = exact or [name for name in key if name in terms and name != date]
    if not chosen and not (key and has_first_day and has_last_day):  # a check has no key
        chosen = [name for name in terms if name != date][:_MOST_OTHER_COLUMNS]
    has_days = bool(ranges) and (not exact or date in (*key, *exact))
    grain = tuple(name for name in dependencies.types if name in chosen and (name != date or not has_days))
    return Route(reads, joins, grain, has_days, is_narrow=bool(exact) or has_first_day)


def columns_for(read: Read, key: Sequence[str]) -> list[str]:
    """Returns the columns of the result that are copies of this key of the read's table, if it has them all."""
    copies = {term.column: name for name, term in reversed(read.values.items())}
    return [copies[each] for each in key] if all(each in copies for each in key) else []
