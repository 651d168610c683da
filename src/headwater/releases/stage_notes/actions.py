"""What operators have decided. The stage has the list, so that no lost or restored warehouse can take one back."""

from dataclasses import dataclass, field, replace

import msgspec

from headwater.earlier_formats.earlier_stages import FORMAT_2_RUN, held_units, names_held
from headwater.errors import DataError
from headwater.ledger.intent import Intent, Resume, Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.erasures import ACTION, Erasure
from headwater.ledger.records.holds import Hold
from headwater.project.loading import Project
from headwater.project.units import Unit
from headwater.releases.personal import erasures
from headwater.releases.stage_notes import stage_erasures
from headwater.stores.profile import Services

ACTIONS_FILE = "actions.json"
Key = tuple[str, str]
"""A unit, and the id of one of its runs."""


@dataclass(frozen=True)
class Action:
    unit: str
    run_id: str
    action: str
    names: list[str] = field(default_factory=list)
    """What a rollback holds, or a resume lets go."""
    to_release: int | None = None
    release_id: str | None = None
    code_hash: str | None = None
    erasure: Erasure | None = None


def has_been_taken(ledger: Ledger, unit: str, run_id: str) -> bool:
    return (unit, run_id) in ledger.holds.every_action()


def take(ledger: Ledger, project: Project, services: Services, unit: Unit, run_id: str, intent: Intent) -> None:
    """From here on it stands: if this run dies, the next one finishes it."""
    ledger.lock("actions")
    catch_up(ledger, project, services)
    if has_been_taken(ledger, unit.name, run_id):
        return
    if isinstance(intent, Rollback):
        target = ledger.releases.require_kept(unit.name, intent.to_release)
        names = [unit.name, *unit.owns]
        action = Action(unit.name, run_id, intent.action, names, target.release, target.release_id, target.code_hash)
    elif isinstance(intent, Resume):
        action = Action(unit.name, run_id, intent.action, _let_go_by(ledger, project, unit))
    else:
        action = Action(unit.name, run_id, intent.action)
    _write(services, [*_read(ledger, project, services), action])
    _enter(ledger, services, action)


def take_erasure(ledger: Ledger, project: Project, services: Services, erasure: Erasure) -> None:
    """Gives it its id and its time."""
    ledger.lock("actions")
    catch_up(ledger, project, services)
    erasure = erasures.numbered(ledger, erasure)
    action = Action(erasure.unit, erasure.erasure_id, ACTION, erasure=erasure)
    _write(services, [*_read(ledger, project, services), action])
    _enter(ledger, services, action)


def catch_up(ledger: Ledger, project: Project, services: Services) -> None:
    """Whichever of the stage and the ledger was restored from a backup learns what it has missed from the other."""
    if {_key(each) for each in _read(ledger, project, services)} == ledger.holds.every_action().keys():
        return
    ledger.lock("actions")  # whoever is taking one has committed it after this
    listed, entered = _read(ledger, project, services), ledger.holds.every_action()
    if unlisted := entered.keys() - set(map(_key, listed)):
        missed = _as_actions(ledger, {key: entered[key] for key in sorted(unlisted)}, listed)
        _note_restore(ledger, project, services, [each.erasure for each in missed if each.erasure])
        _write(services, [*listed, *missed])
    for action in listed:
        if _key(action) not in entered:
            _enter(ledger, services, action)


def start_list(ledger: Ledger, project: Project, services: Services) -> None:
    _write(services, _read(ledger, project, services))


def _note_restore(ledger: Ledger, project: Project, services: Services, missed: list[Erasure]) -> None:
    """A backup that is copied over the stage brings deliveries back, and leaves the newer notes of erasures."""
    if missed:
        erasures.key_if_any(ledger, services.stage)
    for unit in project.sources:
        if any(each.had_rows and erasures.is_of_source(each, unit) for each in missed):
            note = stage_erasures.read(services.stage, unit.name)
            stage_erasures.write(services.stage, unit.name, replace(note, is_restored=True))


def _key(action: Action) -> Key:
    return action.unit, action.run_id


def _as_actions(ledger: Ledger, unlisted: dict[Key, str], listed: list[Action]) -> list[Action]:
    """The ledger keeps only what came of them. Resumes go first, so that they lift no hold that stands."""
    standing = ledger.holds.every_one()
    rolled_back = {name for each in listed if each.action == "rollback" for name in each.names}
    erased, actions = {each.erasure_id: each for each in ledger.erasures.every_one()}, []
    for (unit, run_id), action in sorted(unlisted.items(), key=lambda each: each[1] == "rollback"):
        own = [each for each in standing if (each.unit, each.run_id) == (unit, run_id)]
        if own:
            target = (own[0].to_release, own[0].release_id, own[0].code_hash)
            actions.append(Action(unit, run_id, action, [each.name for each in own], *target))
        else:
            lifted = sorted(rolled_back - {each.name for each in standing}) if action == "resume" else []
            actions.append(Action(unit, run_id, action, lifted, erasure=erased.get(run_id)))
    return actions


def _enter(ledger: Ledger, services: Services, action: Action) -> None:
    ledger.holds.record_action(action.unit, action.run_id, action.action)
    if action.action == "rollback":
        target = (action.to_release, action.release_id, action.code_hash)
        ledger.holds.place([Hold(name, action.unit, action.run_id, *target, is_applied=False) for name in action.names])
    elif action.action == "resume":
        ledger.holds.lift(action.names)
    elif action.action == ACTION:
        erasure, hash_key = (
            action.erasure or erasures.from_0_3(action.unit, action.run_id),
            erasures.key_if_any(ledger, services.stage),
        )
        ledger.erasures.record(erasure, hash_key, is_purged=not erasures.could_be_in_warehouse(ledger, erasure))


def _let_go_by(ledger: Ledger, project: Project, unit: Unit) -> list[str]:
    """Returns all that the unit's rollbacks hold, but for what is now another unit's."""
    rollbacks = {(each.unit, each.run_id) for each in ledger.holds.on_unit(unit)}
    claims = project.claims | {name: name for name in (*project.units, *project.broken)}
    return [
        each.name
        for each in ledger.holds.every_one()
        if (each.unit, each.run_id) in rollbacks and claims.get(each.name, unit.name) == unit.name
    ]


def _read(ledger: Ledger, project: Project, services: Services) -> list[Action]:
    try:
        return msgspec.json.decode(services.stage.read(ACTIONS_FILE), type=list[Action])
    except FileNotFoundError:
        held = {unit: names_held(ledger, project, unit) for unit in held_units(services.stage)}
        return [Action(unit, FORMAT_2_RUN, "rollback", names) for unit, names in held.items()]
    except msgspec.DecodeError as error:
        raise DataError(
            f"{services.profile.stage}/{ACTIONS_FILE} is damaged ({error}), and says which DAGs are held. "
            "Restore it or, if `headwater status` last showed none as held, write [] to it."
        ) from None


def _write(services: Services, listed: list[Action]) -> None:
    services.stage.write(ACTIONS_FILE, msgspec.json.format(msgspec.json.encode(listed)))
