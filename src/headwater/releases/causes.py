"""What an Asset event says of why there is a release."""

from typing import Any

from headwater.project.units import is_source
from headwater.releases import ledger
from headwater.releases.ledger import Release
from headwater.warehouse.engine import Statements

_MOST_FILES = 20


def describe_cause(db: Statements, release: Release) -> dict[str, Any]:
    """`files` are those whose rows have newly reached it, however far upstream they were loaded."""
    paths = sorted(_new_files(db, release.unit, release.release - 1, release.release, set()))
    more = {"file_count": len(paths)} if paths[_MOST_FILES:] else {}
    return {"cause": release.cause, "files": paths[:_MOST_FILES], **more}


def _new_files(db: Statements, unit: str, after: int, through: int, seen: set[tuple[str, int, int]]) -> set[str]:
    if after >= through or (unit, after, through) in seen:
        return set()
    seen.add((unit, after, through))
    if is_source(unit):
        rows = db.rows(
            "select d.path from ledger.loads as l join ledger.deliveries as d on d.unit = l.unit and "
            "d.delivery = l.delivery where l.unit = ? and l.release > ? and l.release <= ? and l.valid_count > 0",
            unit,
            after,
            through,
        )
        return {path for (path,) in rows}
    before, now = ledger.pins_of_two(db, unit, after, through)
    return {path for name, number in now.items() for path in _new_files(db, name, before.get(name, 0), number, seen)}
