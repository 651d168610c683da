"""Runs DAGs from the command line, and tells a running Airflow what changed."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

import typer

from headwater.cli.app import exit_status
from headwater.cli.printing import note, print_report, say
from headwater.errors import HeadwaterError, ProjectError
from headwater.orchestration.rendering import write_dags
from headwater.orders import Order
from headwater.project.loading import Project
from headwater.project.scaffold import make_inbox
from headwater.runner import holds, run_dags
from headwater.services import Services
from headwater.step import Outcome


def run_and_print(
    project: Project,
    services: Services,
    profile: str,
    dags: list[str],
    *,
    is_forced: bool = False,
    is_offline: bool = False,
    order: Order | None = None,
) -> None:
    if not order:
        write_dags(project)
        make_inbox(project, services.profile)
    status, outcomes = 0, []
    try:
        for report in run_dags(project, services, dags, is_forced=is_forced, is_offline=is_offline, order=order):
            print_report(report, is_last=report.task == project.units[report.dag].last_task)
            if isinstance(result := report.result, HeadwaterError):
                status = max(status, exit_status(result))
            else:
                status = max(status, int(result.has_refusals))
                outcomes.append(result)
    finally:
        tell_airflow(project, profile, outcomes)
    if order and order.is_dry_run:
        reached = project.with_downstream(dags, stopping_at=holds(project, services))
        if later := [each.name for each in reached if each.name not in dags]:
            say(f"A change would flow on to {', '.join(later)}.")
    if project.problems:
        if order:
            note(
                f"No change reaches {', '.join(project.broken)}, or what is downstream, until this is mended:", "yellow"
            )
        raise ProjectError(*project.problems)
    raise typer.Exit(status)


def tell_airflow(project: Project, profile: str, outcomes: Iterable[Outcome]) -> None:
    """After the whole run, so that the DAGs it wakes find their work done, and take no release from under it."""
    events: dict[str, Mapping[str, Any]] = {}
    for outcome in (each for each in outcomes if not each.is_skipped):
        # Each event is a request, and one may start a run before the next is sent, so they are kept few.
        events |= {name: extra for name, extra in outcome.events.items() if extra.get("is_changed")} or outcome.events
    if not events:
        return
    from headwater.orchestration.local import running_airflow

    try:
        if api := running_airflow(project, profile):
            with closing(api):
                api.emit(events)
            note(f"Told Airflow at {api.url}.")
    except HeadwaterError as error:
        note(f"Airflow was not told, and will catch up on its sweep: {error}", "yellow")
