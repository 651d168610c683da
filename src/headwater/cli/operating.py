"""The commands that mend one layer. Each carries its change on to what is downstream."""

from typing import TYPE_CHECKING, Annotated

import typer

from headwater.cli.app import Offline, ProfileName, open_project
from headwater.cli.printing import note

if TYPE_CHECKING:
    from headwater.orders import Order

commands = typer.Typer(rich_help_panel="Mend")

Dag = Annotated[str, typer.Argument(metavar="DAG")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what it would do, and change nothing.")]


def _carry_out(dag: str | None, profile: str, order: "Order", *, is_offline: bool = False) -> None:
    from headwater.cli.running import run_and_print
    from headwater.runner import holds, lost_sources

    project, services = open_project(profile)
    if dag is None:
        held = holds(project, services)
        dags = [unit.name for unit in project.sources if unit.name not in held]
        for name in (unit.name for unit in project.sources if unit.name in held):
            note(f"{name} is {held[name]}.")
    else:
        dags = [f"ingest_{dag}" if f"ingest_{dag}" in (*project.units, *project.broken) else dag]
    if order.action == "replay":
        dags += [name for name in lost_sources(project, services) if name not in dags]
    run_and_print(project, services, profile, dags, is_offline=is_offline, order=order)


@commands.command()
def rollback(
    dag: Dag,
    to: Annotated[int, typer.Option(metavar="N", min=1, help="A release, from `headwater history`.")],
    profile: ProfileName = "local",
    dry_run: DryRun = False,
) -> None:
    """Make a new release equal to an earlier one, and hold the DAG until it is resumed."""
    from headwater.orders import Order

    _carry_out(dag, profile, Order("rollback", to_release=to, is_dry_run=dry_run))


@commands.command()
def resume(dag: Dag, profile: ProfileName = "local", offline: Offline = False, dry_run: DryRun = False) -> None:
    """End a hold, and rebuild the DAG's tables in full from the newest inputs."""
    from headwater.orders import Order

    _carry_out(dag, profile, Order("resume", is_dry_run=dry_run), is_offline=offline)


@commands.command()
def backfill(
    source: Annotated[str, typer.Argument(metavar="SOURCE")],
    start: Annotated[str, typer.Option("--from", metavar="DAY", help="In the source's time zone.")],
    end: Annotated[str, typer.Option("--to", metavar="DAY", help="A day is included, and a time is not.")],
    profile: ProfileName = "local",
    offline: Offline = False,
    dry_run: DryRun = False,
) -> None:
    """Fetch a range of time from a source, into one release."""
    from headwater.orders import Order

    _carry_out(source, profile, Order("backfill", start=start, end=end, is_dry_run=dry_run), is_offline=offline)


@commands.command()
def replay(
    dag: Annotated[str | None, typer.Argument(metavar="[DAG]", help="Default: every source.")] = None,
    days: Annotated[int | None, typer.Option(metavar="N", min=1, help="Default: all.")] = None,
    full_refresh: Annotated[bool, typer.Option("--full-refresh", help="For a dbt project.")] = False,
    profile: ProfileName = "local",
    dry_run: DryRun = False,
) -> None:
    """Load the last days again from the stage, or rebuild them. It fetches nothing, and deletes no history."""
    from headwater.orders import Order

    _carry_out(dag, profile, Order("replay", days=days, is_dry_run=dry_run, is_full_refresh=full_refresh))
