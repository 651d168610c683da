"""An edit may count on an earlier one upstream, as when sales turns cents into dollars and crm stops dividing by 100.

If a rollback brings back the rows in cents, crm's new SQL would read them as dollars. So crm keeps its last release.
"""

from typing import NamedTuple

from headwater.ledger.intent import Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Pins, Release
from headwater.project.loading import Project
from headwater.project.units import ServingUnit, TransformUnit, Unit, is_source
from headwater.releases.plans.days import DAY


class _Version(NamedTuple):
    unit: str
    release: int
    code: str | None
    """The hash of the table's model, or of its declaration."""


def edits_taken_back(ledger: Ledger, project: Project, unit: Unit, last: Release, pins: Pins) -> list[str]:
    """Returns the tables that these pins take back to before an edit, on which a later edit of this unit may count."""
    last_pins = ledger.pins.of(last)
    if isinstance(last.intent, Rollback) or not any(
        number < last_pins.get(name, 0)
        or ledger.releases.any_follows_rollback(name, after=last_pins.get(name, 0), through=number)
        for name, number in pins.items()
    ):
        return []
    inputs = {table: project.owners[table] for table in unit.inputs}
    before, now = (_lineage(ledger, inputs, each) for each in (last_pins, pins))
    found = []
    for table in (each for each in now if each in before and now[each].code != before[each].code):
        built, was_built = _first_built(ledger, now[table]), _first_built(ledger, before[table])
        if built and was_built and built.release < was_built.release:
            read = {name: inputs[name] for name in _inputs_of_later_edits(ledger, unit, built)}
            found += [table] if table in _lineage(ledger, read, pins) else []
    return sorted(found)


def rests_on_older_code(ledger: Ledger, release: Release) -> bool:
    """Returns whether a table that this release was built from has since been released with other code."""
    waiting, seen = [release], set[str]()
    own = dict.fromkeys(ledger.tables.of_release(release.unit, release.release), release.unit)
    lineage = _lineage(ledger, own, {release.unit: release.release})
    is_known = bool(lineage) and all(each.code for each in lineage.values())
    while waiting:
        for unit, number in ledger.pins.of(waiting.pop()).items():
            pinned, newest = ledger.releases.kept(unit, number), ledger.releases.newest(unit)
            if pinned and newest and pinned.code_hash != newest.code_hash:
                read = {table: unit for table, each in lineage.items() if each.unit == unit}
                now = _lineage(ledger, read, {unit: newest.release})
                if not is_known or any(table not in now or now[table].code != lineage[table].code for table in read):
                    return True
            if pinned and pinned.release_id not in seen:
                seen.add(pinned.release_id)
                waiting.append(pinned)
    return False


def _lineage(ledger: Ledger, tables: dict[str, str], pins: Pins) -> dict[str, _Version]:
    """Returns these tables, whose units are given, and all that they were built from."""
    waiting = [(table, unit, pins.get(unit, 0)) for table, unit in tables.items()]
    found: dict[str, _Version] = {}
    for table, unit, number in waiting:
        if table in found or table == DAY or not (state := ledger.tables.of_release(unit, number).get(table)):
            continue
        found[table] = _Version(unit, number, state.fingerprint if is_source(unit) else state.code_hash)
        own_pins = ledger.pins.of_numbered(unit, number) | {unit: number}
        waiting += [(name, owner, own_pins.get(owner, 0)) for name, owner in (state.reads or {}).items()]
    return found


def _first_built(ledger: Ledger, version: _Version) -> Release | None:
    """A rollback only repeats the release that it went back to."""
    release = ledger.releases.numbered(version.unit, version.release)
    while release and isinstance(release.intent, Rollback):
        release = ledger.releases.numbered(version.unit, release.intent.to_release or 0)
    return release


def _inputs_of_later_edits(ledger: Ledger, unit: Unit, upstream: Release) -> set[str]:
    """Returns what those of the unit's models read that got their code after the upstream release's was replaced."""
    replaced_at = ledger.releases.sequence_of_next_edit(upstream)
    edited_at = ledger.releases.sequence_of_last_edit(unit.name, unit.code_hash)
    if replaced_at is None or edited_at is None or edited_at < replaced_at:
        return set()
    if not isinstance(unit, TransformUnit | ServingUnit):
        return set(unit.inputs)
    models = {each.table: each for each in unit.models.values()}
    earlier = ledger.tables.code_before(replaced_at)
    reached = [table for table, model in models.items() if (table, model.code_hash) not in earlier]
    for table in reached:
        reached += [name for name in (models[table].reads if table in models else ()) if name not in reached]
    return set(reached).intersection(unit.inputs)
