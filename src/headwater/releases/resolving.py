"""Decides what a run does, from what it was asked, the unit's hold, and what earlier runs left unfinished."""

from dataclasses import dataclass

from msgspec.structs import replace

from headwater.errors import ActionError, NeedlessAction, suggest
from headwater.ledger.intent import Accept, Backfill, Build, Intent, Replay, Resume, Rollback, Run, Withdraw
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.holds import Hold
from headwater.ledger.records.releases import Release
from headwater.project.units import DbtUnit, IngestionUnit, ServingUnit, Unit
from headwater.releases.findings import doubts
from headwater.releases.personal import erasures
from headwater.releases.plans import staleness
from headwater.releases.stage_notes import actions


@dataclass(frozen=True)
class Declined:
    """The run has nothing to do, and that is as it should be."""

    reason: str


def resolve(ledger: Ledger, unit: Unit, run: Run) -> Intent | Declined:
    hold, unfinished = ledger.holds.of_unit(unit), ledger.releases.uncommitted(unit.name)
    if isinstance(run.asked, Build):
        return while_held(ledger, unit, hold) if hold else _with_unfinished(ledger, run.asked, unfinished)
    if not _has_acted(ledger, unit, run):
        return _permitted(ledger, unit, run.asked, hold, unfinished)
    if unfinished and unfinished.run_id == run.id:
        return unfinished.intent
    if hold and hold.run_id == run.id and not hold.is_applied:
        return while_held(ledger, unit, hold)
    return Declined(f"this run has made its {run.asked.action}, and does not repeat it. For another, start a new run")


def is_remembered_in_stage(intent: Intent) -> bool:
    """The stage keeps the actions that would do harm if a cleared run made them again after a restore."""
    if isinstance(intent, Backfill):
        return intent.restores_withdrawn
    return isinstance(intent, Rollback | Resume | Accept | Withdraw)


def _has_acted(ledger: Ledger, unit: Unit, run: Run) -> bool:
    """Clearing a run of Airflow's own backfill asks for its interval again, as it does anywhere."""
    if isinstance(run.asked, Replay):
        own = ledger.releases.of_run(unit.name, run.id)
        return own is not None and own.committed_at is not None
    return is_remembered_in_stage(run.asked) and actions.has_been_taken(ledger, unit.name, run.id)


def _permitted(ledger: Ledger, unit: Unit, asked: Intent, hold: Hold | None, unfinished: Release | None) -> Intent:
    if (
        isinstance(asked, Rollback)
        and (sources := ledger.erasures.unfinished())
        and unit.name in erasures.units_built_from(ledger, sources)
    ):
        raise ActionError(f"{erasures.UNFINISHED} first.")
    if isinstance(asked, Resume) and not hold and not (unfinished and isinstance(unfinished.intent, Resume)):
        raise NeedlessAction(f"{unit.name} is not held. To rebuild it, use `headwater replay {unit.name}`.")
    if isinstance(asked, Replay) and hold and isinstance(owed := while_held(ledger, unit, hold), Replay | Rollback):
        return owed
    if isinstance(asked, Accept | Backfill | Replay | Withdraw) and hold:
        raise ActionError(f"{unit.name} is {hold.describe(unit.name)}.")
    if isinstance(asked, Accept) and not isinstance(unit, IngestionUnit):
        doubts.find(ledger, unit.name, asked)  # refuses what is not waiting
        was_forced = unfinished is not None and (unfinished.intent.rebuilds or bool(unfinished.intent.selected))
        return replace(asked, is_forced=was_forced)
    if isinstance(asked, Withdraw) and not isinstance(unit, IngestionUnit):
        raise ActionError(f"only a source has deliveries to withdraw, and {unit.name} is none.")
    if isinstance(asked, Backfill) and not isinstance(unit, IngestionUnit):
        raise ActionError(f"only a source can be backfilled. To rebuild {unit.name}, replay it.")
    if isinstance(asked, Backfill) and isinstance(unit, IngestionUnit):
        asked.interval(unit.source.timezone)  # refuses a range that makes no sense
    has_incremental_tables = isinstance(unit, DbtUnit) or (isinstance(unit, ServingUnit) and unit.publication.dataform)
    if isinstance(asked, Replay) and isinstance(unit, IngestionUnit):
        _require_refreshable(unit, asked)
    elif isinstance(asked, Replay) and asked.is_full_refresh and (asked.table or not has_incremental_tables):
        what = (
            "`table` is for a source" if has_incremental_tables else "a full refresh is for sources, dbt and Dataform"
        )
        raise ActionError(f"{what}. To rebuild {unit.name}, replay it.")
    return asked


def _require_refreshable(unit: IngestionUnit, asked: Replay) -> None:
    source = unit.source
    if asked.is_full_refresh and source.type == "dataflow":
        raise ActionError("a Dataflow job's output replaces its table under `apply: replace`. It has no full refresh.")
    if asked.table and asked.table not in source.tables:
        raise ActionError(f"{unit.name} has no table '{asked.table}'.{suggest(asked.table, source.tables)}")
    for name in [asked.table] if asked.table else source.tables:
        if asked.is_full_refresh and source.type == "files" and source.tables[name].keep_history:
            raise ActionError(
                f"a full refresh applies all files as they are declared today, which would rewrite the history of "
                f"{name}. Deliver a whole export under `apply: replace`, or name another table with --table."
            )
    if asked.table and source.type == "python":
        raise ActionError("the tables of a python source share one cursor, so they are refreshed together.")


def while_held(ledger: Ledger, unit: Unit, hold: Hold) -> Intent | Declined:
    """A held unit does only what gives it the tables that it was rolled back to."""
    target = None if hold.is_applied else ledger.releases.kept_by_id(hold.release_id or "")
    if target and target.unit == unit.name:
        return Rollback(target.release)
    # Its withdrawn deliveries are known, so the stage gives the same rows, unless the declaration was at fault.
    is_staged = isinstance(unit, IngestionUnit) and unit.source.type != "table"
    can_load_again = is_staged and hold.code_hash in (None, unit.code_hash)
    if can_load_again and not (hold.is_applied and staleness.has_all_it_owns(ledger, unit)):
        return Replay()
    return Declined(hold.describe(unit.name))


def _with_unfinished(ledger: Ledger, asked: Build, unfinished: Release | None) -> Intent:
    """The run that heals a failed one still owes what that one was for."""
    match unfinished.intent if unfinished else None:
        case Resume() | Build(is_forced=True) as owed:
            return owed
        case Build(models=selected):
            return replace(asked, models=tuple(sorted({*asked.models, *selected})))
        case Accept(is_forced=True):
            return Build(is_forced=True)
        case Replay() as owed if unfinished and not ledger.failures.unresolved(unfinished.unit):
            # One that failed has said so, and must not keep new data out.
            return replace(owed, also_fetches=True)
    return asked
