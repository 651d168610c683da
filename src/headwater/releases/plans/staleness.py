"""Whether a unit is stale, and what it would be built from. Its first task, `status` and the watch all ask here."""

from dataclasses import dataclass, field
from datetime import date

from headwater.errors import first_few
from headwater.ledger.intent import Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Pins, Release
from headwater.project.forks import units_between
from headwater.project.loading import Project
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit, Unit, is_source
from headwater.releases.personal import erasures
from headwater.releases.plans import days, extents, translations
from headwater.releases.plans.paired_edits import edits_taken_back, rests_on_older_code
from headwater.releases.plans.pinning import choose_pins
from headwater.stores.profile import Services
from headwater.tables.versions import TableState


@dataclass(frozen=True)
class Plan:
    reason: str | None
    """Why the unit is stale, or None if it is not."""
    waits_for: list[str] = field(default_factory=list)
    """The units that must run first."""
    pins: Pins = field(default_factory=dict)
    inputs: dict[str, TableState] = field(default_factory=dict)
    fingerprint: str = ""
    day: date | None = None
    damage: str | None = None
    """How a copy of its newest release, outside the warehouse, differs from it."""
    needs_verifying: bool = False
    """The documents that are served cannot be taken to be those that the ledger knows."""
    why_it_waits: str | None = None
    """If it takes more than a run of the units that it waits for."""


def plan_from_inputs(ledger: Ledger, project: Project, services: Services, unit: Unit) -> Plan:
    pinning = choose_pins(ledger, project, unit)
    pins = pinning.pins
    inputs = input_states(ledger, project, unit, pins)
    last = ledger.releases.newest(unit.name)
    day = days.today(project) if unit.reads_day else None
    own = fingerprint(project, services, unit, inputs, day)
    has_same_inputs = last is not None and last.fingerprint == own
    last_read = inputs if has_same_inputs else _last_read(ledger, unit, last)
    waits_for = set(pinning.waits_for)
    waits_for |= {project.owners[name] for name in _unreadable(ledger, project, unit, pins, inputs, last_read)}
    waits_for |= {
        source
        for source in filter(is_source, pins)
        if extents.progress(ledger, services.stage, source).is_unsafe_to_read
    }
    waits_for |= {source for source in filter(is_source, pins) if has_erased_rows(ledger, project, source)}
    if last is None or last.code_hash != unit.code_hash or isinstance(last.intent, Rollback):
        ancestors = project.ancestors(unit)
        waits_for |= {
            name for name in ancestors & project.units.keys() if _holds_back_an_edit(ledger, project, services, name)
        }
        waits_for |= ancestors & project.broken.keys() if last else set()  # what is edited there cannot be told
    if day and (last is None or last.day != day):
        waits_for |= _on_an_earlier_day(ledger, project, services, unit)
    why = None
    is_only_behind = last is not None and last.code_hash == unit.code_hash and not has_same_inputs
    if last and is_only_behind and (taken_back := edits_taken_back(ledger, project, unit, last, pins)):
        held = [
            name for name in project.ancestors(unit) & project.units.keys() if ledger.holds.of_unit(project.units[name])
        ]
        waits_for.update(held or pinning.slower or (project.owners.get(each, each) for each in taken_back))
        why = (
            f"{first_few(taken_back, 3)} went back to before an edit, and a later edit of {unit.name} may count on "
            "that one. Roll this DAG back too, and resume it if its code suits the older rows"
        )
    reason = _reason(ledger, unit, last, own, day, inputs, last_read)
    return Plan(reason, sorted(waits_for), pins, inputs, own, day, why_it_waits=why)


def _on_an_earlier_day(ledger: Ledger, project: Project, services: Services, unit: Unit) -> set[str]:
    """Returns the units upstream that the new day has yet to pass through. Without them, a table would mix two days."""
    dated = [name for name in project.ancestors(unit) & project.units.keys() if project.units[name].reads_day]
    reached = project.ancestors(unit).intersection(each.name for each in project.with_downstream(dated))
    return {name for name in reached if not _is_settled(ledger, project, services, name)}


def _last_read(ledger: Ledger, unit: Unit, last: Release | None) -> dict[str, TableState]:
    return ledger.tables.pinned(ledger.pins.of(last), unit.inputs) if last else {}


def input_states(ledger: Ledger, project: Project, unit: Unit, pins: Pins) -> dict[str, TableState]:
    return ledger.tables.of_inputs(pins, {name: project.owners[name] for name in unit.inputs})


def fingerprint(
    project: Project, services: Services, unit: Unit, inputs: dict[str, TableState], day: date | None
) -> str:
    versions = {name: each.version for name, each in inputs.items()}
    return days.with_day(digest(unit.code_hash, translations.of_unit(project, services, unit, inputs), versions), day)


def has_readers_to_wake(ledger: Ledger, project: Project, unit: Unit) -> bool:
    """Returns whether a release of this unit matters to a unit downstream, even if it changes no row.

    That unit may be kept on older releases until this one catches up. Or a rollback, here or further upstream, may
    take it back to older releases of its other inputs.
    """
    readers = [each for each in project.units.values() if unit.name in units_between(project, each)]
    here_or_upstream = {unit.name, *project.ancestors(unit)} & project.units.keys()
    if readers and any(ledger.holds.of_unit(project.units[name]) for name in here_or_upstream):
        return True
    for reader in readers:
        newest = input_states(ledger, project, reader, ledger.releases.newest_numbers(project.upstream(reader)))
        last = ledger.releases.newest(reader.name)
        if not last or last.code_hash != reader.code_hash or _changed(newest, _last_read(ledger, reader, last)):
            return True
    return False


def _changed(inputs: dict[str, TableState], last_read: dict[str, TableState]) -> list[str]:
    return [name for name, each in inputs.items() if name not in last_read or last_read[name].version != each.version]


def has_all_it_owns(ledger: Ledger, unit: Unit) -> bool:
    return ledger.owners.names_of(unit.name).issuperset(unit.owns)


def unsettled_ancestors(ledger: Ledger, project: Project, services: Services, unit: Unit) -> list[str]:
    """Returns the units that have yet to catch up, however far upstream."""
    return sorted(name for name in project.ancestors(unit) if not _is_settled(ledger, project, services, name))


def _is_settled(ledger: Ledger, project: Project, services: Services, name: str) -> bool:
    """A held unit has nothing to catch up with."""
    if name not in project.units:
        return False
    if hold := ledger.holds.of_unit(project.units[name]):
        return hold.is_applied
    if is_source(name):
        return not extents.progress(ledger, services.stage, name).is_behind and not has_erased_rows(
            ledger, project, name
        )
    return plan_from_inputs(ledger, project, services, project.units[name]).reason is None


def has_new_declarations(ledger: Ledger, unit: IngestionUnit, release: int) -> bool:
    stored = ledger.tables.of_release(unit.name, release)
    declared = {
        name: erasures.fingerprint(ledger, unit, table.declared_as) for name, table in unit.source.bronze().items()
    }
    return declared != {name: each.fingerprint for name, each in stored.items() if name.startswith("bronze.")}


def has_erased_rows(ledger: Ledger, project: Project, source: str) -> bool:
    """Its newest release is from before an erasure, as in a warehouse that was restored."""
    unit = project.units.get(source)
    if source not in ledger.erasures.unfinished():
        return False
    return not isinstance(unit, IngestionUnit) or has_new_declarations(
        ledger, unit, ledger.releases.newest_number(source)
    )


def _holds_back_an_edit(ledger: Ledger, project: Project, services: Services, name: str) -> bool:
    """The edit may be its own, or one from further upstream.

    An edit below it may count on that one, as when cents become dollars.
    """
    unit, last = project.units[name], ledger.releases.newest(name)
    if last is None:
        return False
    if isinstance(unit, IngestionUnit):
        return has_new_declarations(ledger, unit, last.release)

    def is_built_from(inputs: dict[str, TableState]) -> bool:
        """It must have been built by today's code, too.

        A rollback has the fingerprint of the release that it went back to.
        """
        return last.fingerprint == fingerprint(project, services, unit, inputs, last.day)

    if is_built_from(input_states(ledger, project, unit, ledger.releases.newest_numbers(project.upstream(unit)))):
        return False
    is_edited = not is_built_from(_last_read(ledger, unit, last))
    return is_edited or (not ledger.holds.of_unit(unit) and rests_on_older_code(ledger, last))


def _unreadable(
    ledger: Ledger,
    project: Project,
    unit: Unit,
    pins: Pins,
    inputs: dict[str, TableState],
    last_read: dict[str, TableState],
) -> list[str]:
    owners = ledger.owners.of(unit.inputs)
    being_rolled_back = {each.name for each in ledger.holds.every_one() if not each.is_applied}

    def may_read_as_empty(name: str) -> bool:
        """A source that never ran reads as empty, so that it cannot hold up the rest. dbt needs a view, though."""
        never_ran = not pins[project.owners[name]]
        never_had_rows = name.startswith("bronze.") and never_ran and name not in last_read and name not in owners
        return never_had_rows and bool(inputs) and not unit.reads_views

    def is_readable(name: str) -> bool:
        if name in being_rolled_back:
            return False
        return owners.get(name) == project.owners[name] if name in inputs else may_read_as_empty(name)

    return [name for name in unit.inputs if not is_readable(name)]


def _reason(
    ledger: Ledger,
    unit: Unit,
    last: Release | None,
    own_fingerprint: str,
    day: date | None,
    inputs: dict[str, TableState],
    last_read: dict[str, TableState],
) -> str | None:
    if last is None:
        return "it has never been built"
    if last.code_hash != unit.code_hash:
        return "its code changed"
    if last.fingerprint != own_fingerprint:
        changed = _changed(inputs, last_read)
        changed += ["the day"] if last.day != day else []
        return f"{first_few(changed, 10)} changed" if changed else "its code, or the translation of its SQL, changed"
    if not has_all_it_owns(ledger, unit):
        return "another DAG has released its tables since"
    return None
