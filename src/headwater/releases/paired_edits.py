"""An edit may count on an earlier one upstream, as when sales turns cents into dollars and crm stops dividing by 100.

If a rollback brings back the rows in cents, crm's new SQL would read them as dollars. So crm keeps its last release.
"""

from typing import NamedTuple

from headwater.project.loading import Project
from headwater.project.units import Unit, is_source
from headwater.releases import ledger, states
from headwater.releases.days import DAY
from headwater.releases.intent import Rollback
from headwater.releases.ledger import Pins, Release
from headwater.warehouse.engine import Statements


class _Version(NamedTuple):
    unit: str
    release: int
    code: str | None
    """The hash of the table's model, or of its declaration."""


def edits_taken_back(db: Statements, project: Project, unit: Unit, last: Release, pins: Pins) -> list[str]:
    """Returns the tables that these pins take back to before an edit, on which a later edit of this unit may count."""
    last_pins = ledger.pins(db, last)
    if isinstance(last.intent, Rollback) or not any(
        number < last_pins.get(name, 0)
        or ledger.any_follows_rollback(db, name, after=last_pins.get(name, 0), through=number)
        for name, number in pins.items()
    ):
        return []
    inputs = {table: project.owners[table] for table in unit.inputs}
    before, now = (_lineage(db, inputs, each) for each in (last_pins, pins))
    found = []
    for table in (each for each in now if each in before and now[each].code != before[each].code):
        built, was_built = _first_built(db, now[table]), _first_built(db, before[table])
        if built and was_built and built.release < was_built.release and _may_count_on_edit(db, last, built, table):
            found.append(table)
    return sorted(found)


def _lineage(db: Statements, tables: dict[str, str], pins: Pins) -> dict[str, _Version]:
    """Returns these tables, whose units are given, and all that they were built from."""
    waiting = [(table, unit, pins.get(unit, 0)) for table, unit in tables.items()]
    found: dict[str, _Version] = {}
    for table, unit, number in waiting:
        if table in found or table == DAY or not (state := states.of_release(db, unit, number).get(table)):
            continue
        found[table] = _Version(unit, number, state.fingerprint if is_source(unit) else state.code_hash)
        own_pins = ledger.pins_of(db, unit, number) | {unit: number}
        waiting += [(name, owner, own_pins.get(owner, 0)) for name, owner in (state.reads or {}).items()]
    return found


def _first_built(db: Statements, version: _Version) -> Release | None:
    """A rollback only repeats the release that it went back to."""
    release = ledger.numbered(db, version.unit, version.release)
    while release and isinstance(release.intent, Rollback):
        release = ledger.numbered(db, version.unit, release.intent.to_release or 0)
    return release


def _may_count_on_edit(db: Statements, last: Release, upstream: Release, table: str) -> bool:
    """Returns whether the unit has code that reads the table, from after the upstream release's code was replaced."""
    replaced_at = ledger.sequence_of_next_edit(db, upstream)
    edited_at = ledger.sequence_of_last_edit(db, last.unit, last.code_hash)
    if replaced_at is None or edited_at is None or edited_at < replaced_at:
        return False
    [(earlier,)] = db.rows(
        "select max(release) from ledger.releases where unit = ? and sequence < ?", last.unit, replaced_at
    )
    then, now = states.of_release(db, last.unit, earlier or 0), states.of_release(db, last.unit, last.release)
    edited = [name for name in now if name not in then or then[name].code_hash != now[name].code_hash]
    # A publication has no tables in the warehouse, so any edit of its marts counts.
    return not now or table in _lineage(db, dict.fromkeys(edited, last.unit), {last.unit: last.release})
