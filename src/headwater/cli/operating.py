"""The commands that mend one layer. Each carries its change on to what is downstream."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from headwater.cli.app import Offline, ProfileName, open_project
from headwater.cli.output.printing import note, say
from headwater.errors import UsageError

if TYPE_CHECKING:
    from headwater.ledger.intent import Intent
    from headwater.project.loading import Project
    from headwater.stores.profile import Services

commands = typer.Typer(rich_help_panel="Mend")

Dag = Annotated[str, typer.Argument(metavar="DAG", help="The name of a DAG, like transform_shop_gold.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what it would do, and change nothing.")]


def _carry_out(dag: str, profile: str, intent: "Intent", *, is_dry_run: bool, is_offline: bool = False) -> None:
    from headwater.cli.runs import run_and_print

    project, services = open_project(profile)
    run_and_print(project, services, [_full_name(project, dag)], intent, is_dry_run=is_dry_run, is_offline=is_offline)


def _full_name(project: "Project", dag: str) -> str:
    return f"ingest_{dag}" if f"ingest_{dag}" in (*project.units, *project.broken) else dag


def _to_replay(project: "Project", services: "Services", dag: str | None) -> list[str]:
    """Adds every source that the warehouse has lost, since all that reads those waits for them."""
    from headwater.releases.plans import extents
    from headwater.releases.resolving import Declined, while_held
    from headwater.running.ledger_access import open_current_ledger

    dags = [_full_name(project, dag)] if dag else []
    with open_current_ledger(project, services) as db:
        for unit in (each for each in project.sources if each.name not in dags):
            hold = db.ledger.holds.of_unit(unit)
            if hold and isinstance(while_held(db.ledger, unit, hold), Declined):
                if dag is None:
                    note(f"{unit.name} is {hold.describe(unit.name)}.")
            elif dag is None or extents.progress(db.ledger, services.stage, unit.name).is_behind:
                dags.append(unit.name)
    return dags


@commands.command()
def rollback(
    dag: Dag,
    to: Annotated[int, typer.Option(metavar="N", min=1, help="The number of the release, from `headwater history`.")],
    profile: ProfileName = "local",
    dry_run: DryRun = False,
) -> None:
    """Put a DAG's tables back to an earlier release. It takes no new data until you resume it."""
    from headwater.ledger.intent import Rollback

    _carry_out(dag, profile, Rollback(to), is_dry_run=dry_run)


@commands.command()
def resume(dag: Dag, profile: ProfileName = "local", offline: Offline = False, dry_run: DryRun = False) -> None:
    """Let a DAG go on after a rollback. Its tables are built again from the newest inputs."""
    from headwater.ledger.intent import Resume

    _carry_out(dag, profile, Resume(), is_dry_run=dry_run, is_offline=offline)


@commands.command()
def withdraw(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The name of a source's DAG, like ingest_shop.")],
    delivery: Annotated[
        int, typer.Argument(metavar="DELIVERY", min=1, help="The delivery's number, from `headwater status`.")
    ],
    profile: ProfileName = "local",
    dry_run: DryRun = False,
) -> None:
    """Go on without a delivery that cannot be loaded, and that keeps the later ones out."""
    from headwater.ledger.intent import Withdraw

    _carry_out(source, profile, Withdraw(delivery), is_dry_run=dry_run)


@commands.command()
def backfill(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The name of a source's DAG, like ingest_shop.")],
    start: Annotated[
        str, typer.Option("--from", metavar="DAY", help="The first day to fetch, in the source's time zone.")
    ],
    end: Annotated[
        str,
        typer.Option(
            "--to", metavar="DAY", help="The last day to fetch. If you give a time, the range ends before it."
        ),
    ],
    profile: ProfileName = "local",
    offline: Offline = False,
    dry_run: DryRun = False,
) -> None:
    """Fetch a range of time from a source, into one release."""
    from headwater.ledger.intent import Backfill

    _carry_out(source, profile, Backfill(start, end), is_dry_run=dry_run, is_offline=offline)


@commands.command()
def replay(
    dag: Annotated[
        str | None, typer.Argument(metavar="[DAG]", help="The DAG to replay. Default: every source.")
    ] = None,
    days: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many days to go back. Default: all of them.")
    ] = None,
    full_refresh: Annotated[
        bool,
        typer.Option(
            "--full-refresh", help="Fetch a source anew and replace its tables, or build dbt's models in full."
        ),
    ] = False,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Refresh only this table of the source.")] = None,
    profile: ProfileName = "local",
    dry_run: DryRun = False,
) -> None:
    """Load the deliveries of the last days again from their kept copies, or build those days again."""
    from headwater.cli.runs import run_and_print
    from headwater.ledger.intent import Replay

    if (full_refresh and not dag) or (table and not full_refresh):
        raise UsageError("a full refresh needs its DAG, and --table is for a full refresh.")
    project, services = open_project(profile)
    dags = [_full_name(project, dag)] if dag and full_refresh else _to_replay(project, services, dag)
    intent = Replay(days, full_refresh, table=table and table.removeprefix("bronze."))
    run_and_print(project, services, dags, intent, is_dry_run=dry_run)


@commands.command()
def erase(
    table: Annotated[str | None, typer.Argument(metavar="TABLE", help="The bronze table that has the person.")] = None,
    values: Annotated[
        list[str] | None, typer.Argument(metavar="COLUMN=VALUE...", help="What identifies the person, like id=42.")
    ] = None,
    profile: ProfileName = "local",
    dry_run: DryRun = False,
    is_sure: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    is_finishing: Annotated[
        bool, typer.Option("--finish", help="Complete earlier erasures, after one has failed or a store was restored.")
    ] = False,
    mentions: Annotated[
        Literal["keep", "remove"] | None,
        typer.Option(help="What to do, without asking, with rows that may be someone else's."),
    ] = None,
    allows_empty: Annotated[
        bool, typer.Option("--allow-empty", help="With --finish: confirm that the erasure is why a table is empty.")
    ] = False,
) -> None:
    """Remove a person's rows from all that Headwater keeps, and keep them out."""
    from headwater.cli import erase as erasing

    choice: erasing.Choice = mentions or (None if is_sure else "ask")
    if allows_empty and not is_finishing:
        raise UsageError("--allow-empty is for --finish, after an erasure has stopped at an empty table.")
    if is_finishing and not (table or dry_run):
        erasing.finish(*open_project(profile), choice, allows_empty=allows_empty)
    elif table and values and not is_finishing:
        erasing.erase(*open_project(profile), table, values, is_dry_run=dry_run, is_sure=is_sure, choice=choice)
    else:
        raise UsageError("give a TABLE and COLUMN=VALUE, or else --finish alone.")


@commands.command()
def unpublish(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="What to remove, by the names that `headwater status` lists.")
    ],
    profile: ProfileName = "local",
    dry_run: DryRun = False,
) -> None:
    """Remove the collection, control document or marts that a deleted or renamed publication left."""
    from headwater.running.ledger_access import open_current_ledger
    from headwater.serve import unpublishing

    project, services = open_project(profile)
    with open_current_ledger(project, services) as db:
        for removed in unpublishing.unpublish(db, project, services, names, is_dry_run=dry_run):
            say(f"{'Would remove' if dry_run else 'Removed'} {removed}.")
