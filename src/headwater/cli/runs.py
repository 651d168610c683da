"""Runs DAGs from the command line, and tells a running Airflow what changed."""

import signal
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from typing import Any

import typer

from headwater.cli.app import exit_status
from headwater.cli.output.printing import fail, note, print_report, say
from headwater.errors import HeadwaterError, ProjectError
from headwater.ingest import doubts
from headwater.ingest.delivery_log import as_released
from headwater.ledger.intent import Backfill, Build, Intent, MayRelease, Replay
from headwater.orchestration.rendering.dag_files import write_dags
from headwater.privacy.marks import marks_of
from headwater.project.loading import Project
from headwater.project.scaffold import make_inbox
from headwater.project.units import ServingUnit, Unit
from headwater.releases.stage_notes import stage_erasures
from headwater.releases.step import Outcome
from headwater.reports.inbox import mistyped_folders, outdated_rows
from headwater.running.ledger_access import open_current_ledger, open_ledger
from headwater.running.metrics_copy import try_to_copy_metrics
from headwater.running.runner import Report, run_dags
from headwater.serve import purging
from headwater.stores.profile import Services


def run_and_print(
    project: Project,
    services: Services,
    dags: list[str],
    intent: Intent,
    *,
    is_dry_run: bool = False,
    is_offline: bool = False,
    may_release: MayRelease = "never",
) -> None:
    if isinstance(intent, Build):
        write_dags(project)
        make_inbox(project, services.profile)
    reports = run_dags(
        project, services, dags, intent, is_dry_run=is_dry_run, is_offline=is_offline, may_release=may_release
    )
    status, has_failed = print_reports(project, services, reports)
    if is_dry_run:
        _say_what_follows(project, services, dags)
    else:
        if not services.branch:
            try_to_copy_metrics(services)
        if isinstance(intent, Build | Replay | Backfill) and not has_failed:
            status = max(status, int(report_standing_faults(project, services, dags, with_doubts=not status)))
    if project.problems:
        if not isinstance(intent, Build):
            broken = ", ".join(project.broken)
            note(f"No change reaches {broken}, or what is downstream, until this is mended:", "yellow")
        raise ProjectError(*project.problems)
    raise typer.Exit(status)


def print_reports(project: Project, services: Services, reports: Generator[Report, None, None]) -> tuple[int, bool]:
    """Carries the run out. Returns its exit status, and whether any task has failed."""
    die_on_interrupt_if_needed(services)
    status, has_failed, outcomes = 0, False, []
    try:
        with closing(reports):
            for report in reports:
                print_report(report, is_last=report.task == project.units[report.dag].last_task)
                if isinstance(result := report.result, HeadwaterError):
                    status, has_failed = max(status, exit_status(result)), True
                else:
                    status = max(status, int(result.has_refusals))
                    outcomes.append(result)
                    if not services.branch:
                        _say_what_is_left_out(project.units[report.dag], report.task, result)
    finally:
        if not services.branch:
            tell_airflow(project, services.profile_name, outcomes)
    return status, has_failed


def report_standing_faults(project: Project, services: Services, dags: list[str], *, with_doubts: bool) -> bool:
    """Prints what needs attention though no task of this run has said so. Returns whether anything does."""
    messages: list[str] = []
    sources = [each for each in project.sources if each.name in dags]
    with open_ledger(project, services) as db:
        db.ledger.releases.newest_numbers([each.name for each in sources])  # reads them all at once
        for unit in sources:
            messages += [*mistyped_folders(db, project, services, unit), *outdated_rows(db, services, unit)]
            messages += stage_erasures.describe(db.ledger, services.stage, unit)
            if with_doubts and unit.source.type != "files":
                waiting = doubts.waiting(as_released(db.ledger, unit.name), unit)
                messages += [load.refusal.shown(marks_of(project)) for _, load in waiting]
        for each in project.with_downstream(dags):
            messages += purging.describe(db.ledger, project, services, each) if isinstance(each, ServingUnit) else []
    for message in messages:
        fail(message)
    return bool(messages)


def _say_what_is_left_out(unit: Unit, task: str, outcome: Outcome) -> None:
    if unit.own_tasks and task == unit.last_task and not outcome.is_skipped:
        has_after = any(name.startswith("after.") for name in unit.own_tasks)
        later = " The DAG's next run there runs the `after` tasks." if has_after else ""
        note(f"Not run, since only Airflow runs them: {', '.join(unit.own_tasks)}.{later}", "yellow")


def die_on_interrupt_if_needed(services: Services) -> None:
    """pymssql hears no signal while a statement runs. Any step may be killed, and the server then cancels it."""
    if services.profile.warehouse.engine == "sqlserver":
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _say_what_follows(project: Project, services: Services, dags: list[str]) -> None:
    with open_current_ledger(project, services) as db:
        held = [unit.name for unit in project.units.values() if db.ledger.holds.of_unit(unit)]
    if later := [each.name for each in project.with_downstream(dags, stopping_at=held) if each.name not in dags]:
        say(f"A change would flow on to {', '.join(later)}.")


def tell_airflow(project: Project, profile: str, outcomes: Iterable[Outcome]) -> None:
    """After the whole run, so that the DAGs it wakes find their work done, and take no release from under it."""
    events: dict[str, Mapping[str, Any]] = {}
    for outcome in (each for each in outcomes if not each.is_skipped):
        # Each event is a request, and one may start a run before the next is sent, so they are kept few.
        # Only a table's event says whether it has changed. A control document's or an export's is always sent.
        changed = {name: extra for name, extra in outcome.events.items() if extra.get("is_changed", True)}
        events |= changed or outcome.events
    if not events:
        return
    from headwater.orchestration.local.private_airflow import running_airflow

    try:
        if api := running_airflow(project, profile):
            with closing(api):
                api.emit(events)
            note(f"Told Airflow at {api.url}.")
    except HeadwaterError as error:
        note(f"Airflow was not told, and will catch up on its sweep: {error}", "yellow")
