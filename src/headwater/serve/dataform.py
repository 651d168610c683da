"""The task `dataform`. It builds in datasets of its own, from which `build_marts` takes its outputs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Protocol

from headwater.errors import DataError, ProjectError, TransientError, UsageError, count, suggest
from headwater.ledger.intent import Run
from headwater.privacy.marks import marks_of
from headwater.project.declarations.dataform import Dataform
from headwater.project.units import ServingUnit
from headwater.releases.personal import origins
from headwater.releases.step import Outcome, Step
from headwater.serve.analytics import copies
from headwater.serve.results import BuiltByDataform
from headwater.serve.stores import open_analytics
from headwater.stores.profile import Services
from headwater.transform.outputs import views_have_moved

Kind = Literal["table", "assertion", "other"]
_OUTCOMES = {"SUCCEEDED": "passed", "FAILED": "failed"}


@dataclass(frozen=True)
class Action:
    target: str
    """Like project.dataset.table."""
    kind: Kind
    tags: Sequence[str]
    dependencies: Sequence[str]
    sql: str
    is_disabled: bool

    @property
    def name(self) -> str:
        return self.target.rpartition(".")[2]


@dataclass(frozen=True)
class Result:
    state: str
    """As Dataform names it, like SUCCEEDED or SKIPPED."""
    reason: str


class Repository(Protocol):
    def compile(self, suffix: str, gold: str) -> list[Action]:
        """Compiles with that suffix on every dataset that it writes, and gold's dataset as the variable `gold`."""

    def invoke(self, *, is_full_refresh: bool) -> str:
        """Starts what was compiled, and returns the invocation's id."""

    def wait(self, invocation: str) -> dict[str, Result]:
        """Returns the outcome by target, once the invocation has ended."""

    def stop(self, invocation: str) -> None:
        """Returns once it has ended."""


def why_not_here(services: Services, unit: ServingUnit, run: Run) -> str | None:
    if not unit.publication.dataform:
        return None
    if not services.profile.gold_in_bigquery:
        return "its marts are built by Dataform, which needs a profile with BigQuery"
    if run.is_offline:
        return "its marts are built by Dataform, which needs a network"
    return "its marts are built by Dataform, which only its DAG in Airflow starts" if run.cause == "cli" else None


def build(step: Step[ServingUnit]) -> Outcome:
    unit, datasets, settings = step.unit, step.services.profile.gold_in_bigquery, step.unit.publication.dataform
    repository: Repository | None = step.builder
    if not repository or not settings or not datasets:
        raise UsageError(f"{step.task} runs only on an Airflow worker, in a profile with BigQuery.")
    gold = f"{datasets.dataset_prefix}gold"
    actions = _chosen(unit, settings, repository.compile(f"{datasets.dataset_prefix}{unit.domain}", gold))
    _require_watched(unit, settings, actions, gold)
    outputs = {f"marts.{name}": _target_of(unit, settings, name, actions) for name in settings.outputs}

    analytics = (
        open_analytics(step.services, unit.name, step.task) if datasets is step.services.profile.analytics else None
    )
    with step.writing() as (db, release):
        versions = copies.require_at_pins(db.ledger, analytics, step.project, unit, release) if analytics else {}
        may_be_personal = not marks_of(step.project).allow(origins.of_task(db.ledger, step.project, unit, step.task))
        results = _run_alone(step, repository, is_full_refresh=release.is_full_refresh)
        if not analytics and (moved := views_have_moved(db, step, release)):
            return moved
        if analytics and not analytics.versions().items() >= versions.items():
            raise DataError(
                "the copy of gold was replaced while Dataform read it. Nothing was published. Rerun the DAG."
            )
        unknown = [
            name for name in results.keys() - {each.target for each in actions} if results[name].state == "FAILED"
        ]
        actions += [Action(name, "other", (), (), "", is_disabled=False) for name in sorted(unknown)]
        ran = [each for each in actions if each.kind == "assertion" and _state(each, results) in _OUTCOMES]
        outcomes = [(each.name, _OUTCOMES[_state(each, results)]) for each in ran]
        db.ledger.checks.record(release, step.task, outcomes, replaces=step.was_tried)
        if not (unfinished := [each for each in actions if _state(each, results) != "SUCCEEDED"]):
            db.ledger.tasks.finish(release, step.task, BuiltByDataform(outputs))
            tables = count(sum(each.kind == "table" for each in actions), "table", "tables")
            return Outcome(f"Dataform built {tables}, and passed {count(len(ran), 'assertion', 'assertions')}")
    raise _failure(unfinished, results, may_be_personal)  # after the commit, which keeps what the assertions found


def _state(action: Action, results: Mapping[str, Result]) -> str:
    return results[action.target].state if action.target in results else "LEFT OUT"


def _run_alone(step: Step[ServingUnit], repository: Repository, *, is_full_refresh: bool) -> dict[str, Result]:
    """The invocation of a worker that died would go on writing the same tables."""
    note, stage = f"{step.unit.name}/dataform_invocation", step.services.stage
    with suppress(FileNotFoundError):
        repository.stop(stage.read(note).decode())
    invocation = repository.invoke(is_full_refresh=is_full_refresh)
    stage.write(note, invocation.encode())
    results = repository.wait(invocation)
    stage.delete(note)
    return results


def _chosen(unit: ServingUnit, settings: Dataform, actions: list[Action]) -> list[Action]:
    """Returns the actions that the invocation will run."""
    by_target, known_tags = {each.target: each for each in actions}, {tag for each in actions for tag in each.tags}
    for tag in (each for each in settings.tags if each not in known_tags):
        raise _mistake(unit, ("tags",), f"no action has the tag '{tag}'.{suggest(tag, known_tags)}")
    chosen = {each.target for each in actions if not settings.tags or set(settings.tags) & set(each.tags)}
    while more := {name for each in chosen for name in by_target[each].dependencies if name in by_target} - chosen:
        chosen |= more
    for each in actions:
        is_forgotten = each.kind == "assertion" and not each.tags and not each.is_disabled
        if is_forgotten and each.target not in chosen and chosen.intersection(each.dependencies):
            raise _mistake(unit, ("tags",), f"the assertion {each.name} has no tag, so it would not run. Give it one.")
    return [each for each in actions if each.target in chosen and not each.is_disabled]


def _require_watched(unit: ServingUnit, settings: Dataform, actions: list[Action], gold: str) -> None:
    """Any other gold table may be of any release, and a change of it would wake nothing."""
    for action in actions:
        for name in re.findall(rf"\b{re.escape(gold)}`?\.`?(\w+)", action.sql):
            if f"gold.{name}" not in settings.inputs:
                raise _mistake(unit, ("inputs",), f"{action.name} reads gold.{name}. Add that to `inputs`.")


def _target_of(unit: ServingUnit, settings: Dataform, name: str, actions: list[Action]) -> str:
    wanted, tables = settings.outputs[name].model or name, [each for each in actions if each.kind == "table"]
    if len(found := [each for each in tables if each.name == wanted]) != 1:
        hint = " Rename one." if found else suggest(wanted, (each.name for each in tables))
        raise _mistake(unit, ("outputs", name), f"the chosen actions build {len(found)} tables '{wanted}'.{hint}")
    return found[0].target


def _mistake(unit: ServingUnit, location: tuple[str, ...], message: str) -> ProjectError:
    return ProjectError(unit.origin.problem(("dataform", *location), message))


def _failure(unfinished: list[Action], results: Mapping[str, Result], may_be_personal: bool) -> Exception:
    def lines() -> Iterator[str]:
        for each in failed:
            reason = "" if may_be_personal else f": {results[each.target].reason}"
            rows = f" Its rows are in {each.target}." if each.kind == "assertion" else ""
            yield f"Dataform's {'assertion' if rows else 'action'} {each.name} failed{reason.rstrip('.')}.{rows}"

    if failed := [each for each in unfinished if _state(each, results) == "FAILED"]:
        error = DataError("\n".join([*lines(), "Nothing was published, and readers still see the last marts."]))
        return error if may_be_personal else error.passing_on(f"Dataform's {failed[0].name} failed")
    first = unfinished[0]
    return TransientError(f"Dataform did not run {first.name}: it was {_state(first, results).lower()}.")
