"""What an Asset event says of why there is a release."""

from typing import Any

from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.project.units import is_source

_MOST_FILES = 20


def describe_cause(ledger: Ledger, release: Release) -> dict[str, Any]:
    """`files` are those whose rows have newly reached it, however far upstream they were loaded."""
    paths = sorted(_new_files(ledger, release.unit, release.release - 1, release.release, set()))
    more = {"file_count": len(paths)} if paths[_MOST_FILES:] else {}
    return {"cause": release.cause, "files": paths[:_MOST_FILES], **more}


def _new_files(ledger: Ledger, unit: str, after: int, through: int, seen: set[tuple[str, int, int]]) -> set[str]:
    if after >= through or (unit, after, through) in seen:
        return set()
    seen.add((unit, after, through))
    if is_source(unit):
        return ledger.loads.paths_with_rows(unit, after=after, through=through)
    before, now = ledger.pins.of_two(unit, after, through)
    return {
        path for name, number in now.items() for path in _new_files(ledger, name, before.get(name, 0), number, seen)
    }
