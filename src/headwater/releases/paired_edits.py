"""An edit may count on an earlier one upstream, as when sales turns cents into dollars and crm stops dividing by 100.

If a rollback brings back the rows in cents, crm's new SQL would read them as dollars. So crm keeps its last release.
"""

from typing import NamedTuple

from headwater.project.loading import Project
from headwater.project.units import ServingUnit, TransformUnit, Unit, is_source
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
        if built and was_built and built.release < was_built.release:
            read = {name: inputs[name] for name in _inputs_of_later_edits(db, unit, built)}
            found += [table] if table in _lineage(db, read, pins) else []
    return sorted(found)


def rests_on_older_code(db: Statements, release: Release) -> bool:
    """Returns whether a table that this release was built from has since been released with other code."""
    waiting, seen = [release], set[str]()
    own = dict.fromkeys(states.of_release(db, release.unit, release.release), release.unit)
    lineage = _lineage(db, own, {release.unit: release.release})
    is_known = bool(lineage) and all(each.code for each in lineage.values())
    while waiting:
        for unit, number in ledger.pins(db, waiting.pop()).items():
            pinned, newest = ledger.kept(db, unit, number), ledger.newest(db, unit)
            if pinned and newest and pinned.code_hash != newest.code_hash:
                read = {table: unit for table, each in lineage.items() if each.unit == unit}
                now = _lineage(db, read, {unit: newest.release})
                if not is_known or any(table not in now or now[table].code != lineage[table].code for table in read):
                    return True
            if pinned and pinned.release_id not in seen:
                seen.add(pinned.release_id)
                waiting.append(pinned)
    return False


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


def _inputs_of_later_edits(db: Statements, unit: Unit, upstream: Release) -> set[str]:
    """Returns what those of the unit's models read that got their code after the upstream release's was replaced."""
    replaced_at = ledger.sequence_of_next_edit(db, upstream)
    edited_at = ledger.sequence_of_last_edit(db, unit.name, unit.code_hash)
    if replaced_at is None or edited_at is None or edited_at < replaced_at:
        return set()
    if not isinstance(unit, TransformUnit | ServingUnit):
        return set(unit.inputs)
    models = {each.table: each for each in unit.models.values()}
    earlier = _code_before(db, replaced_at)
    reached = [table for table, model in models.items() if (table, model.code_hash) not in earlier]
    for table in reached:
        reached += [name for name in (models[table].reads if table in models else ()) if name not in reached]
    return set(reached).intersection(unit.inputs)


def _code_before(db: Statements, sequence: int) -> set[tuple[str, str]]:
    """Returns tables and the hashes that their models had before that commit, also in a unit that they have left."""
    sql = (
        "select distinct t.table_name, t.code_hash from ledger.tables as t "
        "join ledger.releases as r on r.unit = t.unit and r.release = t.release where r.sequence < ?"
    )
    return {(table, code_hash) for table, code_hash in db.rows(sql, sequence)}
