"""What a trial run has shown: the changes, the checks that would fail, and what it could not tell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from headwater.engines.duckdb.engine import DuckDBTransaction
from headwater.errors import first_few
from headwater.ledger.ledger import Ledger
from headwater.preview import tables
from headwater.preview.documents import CollectionChange, collection_change, rows_change
from headwater.preview.tables import TableChange
from headwater.preview.trial import Trial
from headwater.privacy.masks import Mask
from headwater.project.units import DbtUnit, IngestionUnit, ServingUnit, TransformUnit
from headwater.releases import ownership
from headwater.releases.plans.pinning import choose_pins
from headwater.releases.plans.staleness import plan_from_inputs
from headwater.releases.step import Outcome
from headwater.serve import exports, origins
from headwater.serve.documents.snapshots import open_snapshots
from headwater.serve.results import prepared_by
from headwater.tables.checks import FailedChecks
from headwater.tables.versions import TableState


@dataclass(frozen=True)
class CheckResult:
    table: str
    check: str
    result: str
    """failed, doubted or warned."""
    message: str


@dataclass(frozen=True)
class Failure:
    dag: str
    task: str
    message: str


@dataclass(frozen=True)
class Summary:
    tables: dict[str, TableChange]
    checks: list[CheckResult]
    failures: list[Failure]
    """Of steps, other than by a check."""
    documents: dict[str, CollectionChange]
    notices: list[str]
    not_previewed: list[str]
    built: list[str]
    """The silver and gold models that were run."""
    unselected: list[str]
    """The tables that would change too, and are not shown."""

    @property
    def would_fail(self) -> bool:
        return bool(self.failures) or any(each.result != "warned" for each in self.checks)


def summarize(trial: Trial, *, examples: int = 3, compares: bool = True) -> Summary:
    """Unless it `compares`, it has no tables and no documents."""
    changes = _table_changes(trial, examples) if compares else {}
    others = [name for name in changes if name in trial.unselected]
    also = [f"These are not selected, and would change too: {first_few(others, 10)}."] if others else []
    with trial.scratch.warehouse.transaction() as db:
        return Summary(
            tables={name: change for name, change in changes.items() if name not in others},
            checks=list(_checks(db.ledger, trial)),
            failures=list(_failures(trial)),
            documents=dict(_documents(db.ledger, trial)) if compares else {},
            notices=[*also, *_notices(db.ledger, trial)],
            not_previewed=list(_not_run(db.ledger, trial)),
            unselected=others,
            built=list(_built(trial)),
        )


def _table_changes(trial: Trial, examples: int) -> dict[str, TableChange]:
    changes = {}
    with trial.scratch.warehouse.transaction() as db:
        for name in {*trial.before, *trial.after}:
            before, after = trial.before.get(name), trial.after.get(name)
            if _may_differ(name, before, after):
                changes[name] = tables.between_releases(
                    cast(DuckDBTransaction, db.engine), before, after, examples, trial.marks
                )
    return {name: changes[name] for name in _in_order(trial, changes) if not changes[name].is_nothing}


def _may_differ(name: str, before: TableState | None, after: TableState | None) -> bool:
    if not all(each.is_visible for each in (before, after) if each):
        return False
    if before and after:
        return before.version != after.version
    # A source that never ran already reads as empty tables.
    return not name.startswith(("bronze.", "quarantine.")) or any(each and each.rows for each in (before, after))


def _in_order(trial: Trial, changes: dict[str, TableChange]) -> list[str]:
    units = trial.scratch.project.units.values()
    models = [
        model.table for unit in units if isinstance(unit, TransformUnit | ServingUnit) for model in unit.models.values()
    ]
    places = {name: at for at, name in enumerate(models)}
    return sorted(
        changes, key=lambda name: (ownership.VIEW_LAYERS.index(name.partition(".")[0]), places.get(name, -1), name)
    )


def _checks(ledger: Ledger, trial: Trial) -> Iterator[CheckResult]:
    for report in trial.reports:
        if isinstance(report.result, FailedChecks):
            verdict = report.result.verdict
            yield from (
                CheckResult(verdict.table, each.check, each.result, str(each.message)) for each in verdict.failures
            )
    for each in sorted(ledger.incidents.of_kind("check"), key=lambda each: (each.scope, each.subject)):
        yield CheckResult(each.scope, each.subject, "warned", each.message.shown(trial.marks))


def _failures(trial: Trial) -> Iterator[Failure]:
    for report in trial.reports:
        result = report.result
        if isinstance(result, Outcome):
            yield from [Failure(report.dag, report.task, result.message)] if result.has_refusals else []
        elif not isinstance(result, FailedChecks):
            yield Failure(report.dag, report.task, str(result))
    for name, problems in trial.scratch.project.broken.items():
        yield Failure(name, "reading its files", "\n".join(map(str, problems)))


def _documents(ledger: Ledger, trial: Trial) -> Iterator[tuple[str, CollectionChange]]:
    scratch = trial.scratch
    for unit in (each for each in scratch.project.units.values() if isinstance(each, ServingUnit)):
        if not unit.publication.has_documents:
            continue
        known = origins.as_served(ledger, unit.name, trial.documents.get(unit.publication.control_path()))
        has_served = bool(trial.documents.below and trial.documents.below.collection(unit.publication.collection, 1))
        mask = Mask(trial.marks, known | trial.served_origins[unit.name] if has_served else known)
        if unit.publication.snapshots:
            change = collection_change(ledger, trial.documents, open_snapshots(scratch.services, unit), mask)
        else:
            change = rows_change(trial.documents, unit.publication.collection, mask)
        if change:
            yield unit.publication.collection, change


def _notices(ledger: Ledger, trial: Trial) -> Iterator[str]:
    project = trial.scratch.project
    yield from (f"{name} is taken as accepted." for name in trial.accepted)
    for report in trial.reports:
        result = report.result
        if isinstance(result, Outcome) and report.task == "notify" and result.is_warning and not result.has_refusals:
            yield f"{report.dag}: {result.message}"
    waiting = []
    for unit in trial.units:
        if (
            isinstance(unit, ServingUnit)
            and (last := ledger.releases.newest(unit.name))
            and (held := prepared_by(ledger, last).held_back)
        ):
            mask = origins.mask_of(ledger, project, last)
            roots = mask.quote_roots(origins.ID, held, 10)
            yield f"{unit.name} would leave these as they were last published, if ever: {roots}."
            yield from map(str, origins.reasons_for(mask, prepared_by(ledger, last), held[:10]))
        if hold := ledger.holds.of_unit(unit):
            yield f"{unit.name} would not run: it is {hold.describe(unit.name)}."
        elif unit.inputs and plan_from_inputs(ledger, project, trial.scratch.services, unit).waits_for:
            waiting.append(unit.name)
        elif (pinning := choose_pins(ledger, project, unit)).upstream:
            yield f"{unit.name} would stay on earlier releases, until {', '.join(pinning.slower)} has caught up."
    if waiting:
        yield f"Waiting for inputs that have not been built: {', '.join(waiting)}."


def _not_run(ledger: Ledger, trial: Trial) -> Iterator[str]:
    project, ran = trial.scratch.project, {(each.dag, each.task) for each in trial.reports}
    for unit in trial.units:
        if isinstance(unit, IngestionUnit) and unit.source.is_remote:
            yield f"{unit.name} needs a network, so what it would fetch is left out."
        elif isinstance(unit, ServingUnit) and unit.publication.dataform:
            yield f"{unit.name} needs Dataform, so its marts and documents are left out."
        elif isinstance(unit, ServingUnit) and unit.publication.exports and (unit.name, exports.TASK) in ran:
            places = ", ".join(unit.publication.export_places())
            yield f"{unit.name} would bring {places} up to date. Files are not compared."
        elif isinstance(unit, DbtUnit) and (
            reason := plan_from_inputs(ledger, project, trial.scratch.services, unit).reason
        ):
            yield f"{unit.name} would run dbt, since {reason}. What reads it is previewed from its last release."


def _built(trial: Trial) -> Iterator[str]:
    for report in trial.reports:
        unit = trial.scratch.project.units[report.dag]
        is_spared = isinstance(report.result, Outcome) and report.result.is_unchanged
        if isinstance(unit, TransformUnit) and report.task in unit.models and not is_spared:
            yield unit.models[report.task].table
