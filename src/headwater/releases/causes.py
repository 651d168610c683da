"""What an Asset event says of why there is a release."""

from collections.abc import Iterator
from typing import Any

from headwater.ledger.intent import Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.project.units import is_source
from headwater.releases.plans.extents import Extent

_MOST_FILES = 20
Move = tuple[str, int, int]
"""A unit, the release of it that was read before, and the one that is read now."""


def describe_cause(ledger: Ledger, release: Release) -> dict[str, Any]:
    """`files` are those whose rows have newly reached it, however far upstream they were loaded.

    `withdrawn_files` are those whose rows a rollback has taken out of it.
    """
    new, withdrawn = set[str](), set[str]()
    for source, before, now in _moves_of_sources(ledger, (release.unit, release.release - 1, release.release), set()):
        new |= _gained(ledger, source, before, now)
        withdrawn |= _gained(ledger, source, now, before) if release.follows_rollback else set()
    found: dict[str, Any] = {"cause": release.cause, "files": sorted(new)[:_MOST_FILES]}
    if len(new) > _MOST_FILES:
        found["file_count"] = len(new)
    if withdrawn:
        found |= {"withdrawn_files": sorted(withdrawn)[:_MOST_FILES], "withdrawn_file_count": len(withdrawn)}
    if isinstance(release.intent, Rollback):
        found["to_release"] = release.intent.to_release
    return found


def _moves_of_sources(ledger: Ledger, move: Move, seen: set[Move]) -> Iterator[Move]:
    unit, before, now = move
    if before == now or move in seen:
        return
    seen.add(move)
    if is_source(unit):
        yield move
        return
    pins_before, pins_now = ledger.pins.of_two(unit, before, now)
    for name, number in pins_now.items():
        yield from _moves_of_sources(ledger, (name, pins_before.get(name, 0), number), seen)


def _gained(ledger: Ledger, source: str, one: int, other: int) -> set[str]:
    """Returns the files that have rows in the other release of a source, and not in the one."""
    had, has = _extent(ledger, source, one), _extent(ledger, source, other)
    lacked, lacks = had.withdrawn_numbers, has.withdrawn_numbers
    read = ledger.loads.paths_with_rows(source, after=0 if lacked - lacks else one, through=other)
    # A resume or a replay reads files again whose rows were there all along.
    is_any_old = min(read, default=had.through + 1) <= had.through
    loaded_before = ledger.loads.paths_with_rows(source, after=0, through=one).keys() - lacked if is_any_old else ()
    return {path for number, path in read.items() if number not in lacks and number not in loaded_before}


def _extent(ledger: Ledger, source: str, number: int) -> Extent:
    release = ledger.releases.numbered(source, number)
    return (release and ledger.tasks.result_if_any(release, "fetch", Extent)) or Extent()
