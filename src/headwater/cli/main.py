"""The `headwater` command, and those of its commands that are about the project and its runs."""

import gc
import io
import logging
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from headwater.cli import adding, branches, changing, operating, reports
from headwater.cli.app import (
    BranchName,
    Force,
    Offline,
    Port,
    ProfileName,
    Selected,
    app,
    exit_status,
    open_project,
    open_to_look,
    read_project,
    require_no_problems,
)
from headwater.cli.output.printing import LogHandler, fail, note, say
from headwater.errors import HeadwaterError, ProjectError, UsageError, count


def main() -> None:
    gc.set_threshold(1_000_000)  # syntax trees and documents are many small objects, and nearly all of them stay in use
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale: JSON and CSV must keep every name
    logger = logging.getLogger("headwater")
    logger.addHandler(LogHandler())
    logger.setLevel(logging.INFO)
    try:
        app()
    except (HeadwaterError, OSError) as error:
        fail(str(error))
        sys.exit(exit_status(error))
    finally:
        gc.freeze()  # or Python would search them all for cycles before it exits


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write it to. No file is overwritten.")],
    is_empty: Annotated[bool, typer.Option("--empty", help="Leave out the example pipelines.")] = False,
) -> None:
    """Write a new project."""
    from headwater.orchestration.rendering.dag_files import write_dags
    from headwater.project.loading import load_project
    from headwater.project.scaffold import make_inbox, write_project
    from headwater.project.schemas import write_schemas

    write_project(folder, is_empty=is_empty)
    project = load_project(folder)
    write_dags(project)
    write_schemas(folder)
    make_inbox(project, project.profile("local"))
    first_step = "declare a source in include/sources/" if is_empty else "try `headwater demo`"
    say(f"Wrote a project to {folder}. Go there, and {first_step}.")


@app.command()
def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Leave the UI up until Ctrl-C.")] = False,
    port: Port = 0,
) -> None:
    """Run the stock example on made-up prices, in a real Airflow, and print what it serves."""
    from headwater.cli.demo import run_demo

    run_demo(read_project(), keep=keep, port=port)


@app.command()
def up(profile: ProfileName = "local", offline: Offline = False, port: Port = 0) -> None:
    """Run Airflow and its UI until Ctrl-C, and pick up files from the inbox."""
    from headwater.cli.up import run_up

    run_up(*open_project(profile), profile, is_offline=offline, port=port)


@app.command()
def run(
    words: Selected = None,
    profile: ProfileName = "local",
    offline: Offline = False,
    force: Force = False,
    releases_edits: Annotated[
        bool, typer.Option("--release-edits", help="Release this checkout's code, whoever released last.")
    ] = False,
    branch: BranchName = None,
    copies_personal: Annotated[
        bool, typer.Option("--copy-personal", help="Let the branch keep copies of personal or protected columns.")
    ] = False,
) -> None:
    """Load new data, build what has changed and publish it, without Airflow."""
    from headwater.cli.runs import run_and_print
    from headwater.ledger.intent import Build, MayRelease
    from headwater.project.selection import select

    project, services = open_project(profile)
    if branch is not None:
        if releases_edits:
            raise UsageError("a branch releases nothing to its profile. Leave out --release-edits, or --branch.")
        branches.run(
            project, services, branch, words or [], force=force, offline=offline, copies_personal=copies_personal
        )
    if copies_personal:
        raise UsageError("--copy-personal is for a branch. Add --branch NAME.")
    may_release: MayRelease = "always" if releases_edits else "if_newer"
    selection = select(project, words or [])
    run_and_print(
        project,
        services,
        selection.dags,
        Build(force, tuple(sorted(selection.tables))),
        is_offline=offline,
        may_release=may_release,
    )


@app.command()
def step(
    dag: operating.Dag,
    task: Annotated[str, typer.Argument(help="One of its tasks, like plan.")],
    profile: ProfileName = "local",
    run_id: Annotated[str, typer.Option(help="The id of the run. Give the same one to each of its tasks.")] = "by_hand",
    try_number: Annotated[
        int | None, typer.Option("--try", min=1, help="The number of this try. Default: one more than the last.")
    ] = None,
    offline: Offline = False,
    force: Force = False,
    cause: Annotated[str, typer.Option(hidden=True)] = "cli",
    intent: Annotated[str | None, typer.Option(hidden=True)] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", hidden=True)] = False,
    due_at: Annotated[str | None, typer.Option(hidden=True)] = None,
    code_version: Annotated[str | None, typer.Option(hidden=True)] = None,
    go_on_for: Annotated[float, typer.Option(hidden=True)] = 0,
) -> None:
    """Run one task. It is also the entry point of a Cloud Run job or a pod."""
    from headwater.cli.runs import die_on_interrupt_if_needed, tell_airflow
    from headwater.ledger.intent import Build, Run, decode
    from headwater.reports.attention import with_attention
    from headwater.running.jobs import run_for_worker
    from headwater.running.runner import make_step, run_step, with_alerts

    asked, due = decode(intent) if intent else Build(force), datetime.fromisoformat(due_at) if due_at else None
    # Only a job that Airflow has started is told the code's version.
    run = Run(run_id, cause, asked, dry_run, offline, due, may_release="always" if code_version else "never")
    ready = make_step(*open_project(profile), dag, task, run, try_number)
    die_on_interrupt_if_needed(ready.services)
    if code_version:
        outcome = run_for_worker(ready, code_version, with_attention, go_on_for=go_on_for)
    else:
        outcome = with_alerts(ready, run_step(ready))
    say(f"skipped: {outcome.message}" if outcome.is_skipped else outcome.message)
    if not code_version:
        tell_airflow(ready.project, profile, [outcome])
    raise typer.Exit(int(outcome.has_refusals))


@app.command()
def check(
    profile: ProfileName = "local",
    show: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Say how this model is built, and print its SQL.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Also try to reach the analytics engine.")] = False,
) -> None:
    """Find the mistakes in the project's files. Only --dry-run needs a network."""
    from headwater.reports import check as checking
    from headwater.stores.profile import services_for

    checked = require_no_problems(profile)
    project = checked.project
    if show:
        how = "\n".join(f"-- {line}" for line in checking.how_it_is_built(checked, show))
        dialects = (f"-- {engine}\n{sql};" for engine, sql in checking.in_each_dialect(checked, show).items())
        say("\n\n".join([how, *dialects]))
        return
    problems, remarks = checking.parse_dbt_projects(project, profile)
    if problems:
        raise ProjectError(*problems)
    if dry_run:
        say(checking.reach_analytics(services_for(project, profile)))
    for line in (*remarks, *checking.advice(checked)):
        note(line)
    dags, tables = count(len(project.units), "DAG", "DAGs"), count(len(project.owners), "table", "tables")
    say(f"No problems in {dags} and {tables}.")


@app.command()
def accept(
    words: Annotated[
        list[str], typer.Argument(metavar="DELIVERY|TABLE|KEY...", help="What to accept, as its message names it.")
    ],
    profile: ProfileName = "local",
    dry_run: operating.DryRun = False,
    branch: BranchName = None,
) -> None:
    """Confirm that a delivery, a build or a row is right, though it looked wrong and was kept waiting."""
    from headwater.cli.accept import accept_doubted

    with open_to_look(profile, branch) as opened:
        accept_doubted(*opened, words, is_dry_run=dry_run)


@app.command()
def render(profile: ProfileName = "local") -> None:
    """Write dags/ from the project's files, and schemas/ for editors."""
    from headwater.dbt.listings import write_listings
    from headwater.orchestration.rendering.dag_files import write_dags
    from headwater.project.schemas import write_schemas

    project = read_project()
    listings, problems = write_listings(project, profile)
    written, deleted = write_dags(project)
    lines = [*listings, *written, *write_schemas(project.root), *(f"deleted {each}" for each in deleted)]
    say("\n".join(lines) or "dags/ is up to date.")
    if problems := project.problems + problems:
        raise ProjectError(*problems)


@app.command()
def bundle(profile: ProfileName = "gcp") -> None:
    """Check the project, and write what deploy/Dockerfile copies into its images."""
    from headwater.orchestration.gcp.bundle import write_bundle

    say(f"Wrote {write_bundle(require_no_problems(profile).project)}.")


@app.command()
def deploy(
    environment: Annotated[str, typer.Argument(help="The Composer environment, in the profile's project and region.")],
    image: Annotated[str | None, typer.Option(help="Also point the Cloud Run job at this image.")] = None,
    profile: ProfileName = "gcp",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the commands, and run none.")] = False,
) -> None:
    """Deploy the package, the project, its pools and its DAGs to Cloud Composer."""
    from headwater.orchestration.gcp import composer

    composer.deploy(require_no_problems(profile).project, profile, environment, image, say, is_dry_run=dry_run)


app.add_typer(adding.commands)
app.add_typer(changing.commands)
app.add_typer(branches.commands)
app.add_typer(reports.commands)
app.add_typer(operating.commands)
