"""The `headwater` command. Each command imports what it needs, so that the quick ones stay quick."""

import io
import json
import logging
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from headwater.cli.printing import LogHandler, fail, note, say
from headwater.errors import DataError, HeadwaterError, ProjectError, UsageError, count

if TYPE_CHECKING:
    from headwater.project.loading import Project
    from headwater.services import Services

app = typer.Typer(
    help="Sources in YAML, models in SQL, and Airflow DAGs linked by Assets. Commands work in the current folder.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

ProfileName = Annotated[
    str, typer.Option("--profile", envvar="HEADWATER_PROFILE", help="A profile of headwater.yaml, or demo.")
]
Offline = Annotated[
    bool, typer.Option("--offline", envvar="HEADWATER_OFFLINE", help="Leave out sources that need a network.")
]
Force = Annotated[
    bool,
    typer.Option("--force", help="Act as a manual run in Airflow does: rebuild even if nothing changed."),
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="For the UI. 0 takes any free port.")]


def main() -> None:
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


def exit_status(error: Exception) -> int:
    return 2 if isinstance(error, UsageError) else 1


def _project() -> "Project":
    from headwater.project.loading import load_project

    return load_project(Path.cwd())


def _checked(profile: str) -> "Project":
    from headwater.checking import find_problems

    project = _project()
    if problems := find_problems(project, project.profile(profile)):
        raise ProjectError(*problems)
    return project


def _open(profile: str) -> tuple["Project", "Services"]:
    from headwater.project.settings import DEMO
    from headwater.services import services_for

    project = _project()
    if profile == DEMO:
        note("Profile demo: all this data is simulated.")
    return project, services_for(project, profile)


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a new project."""
    from headwater.orchestration.rendering import write_dags
    from headwater.project.loading import load_project
    from headwater.project.scaffold import make_inbox, write_project
    from headwater.project.schemas import write_schemas

    write_project(folder)
    project = load_project(folder)
    write_dags(project)
    write_schemas(folder)
    make_inbox(project, project.profile("local"))
    say(f"Wrote a project to {folder}. Go there, and try `headwater demo`.")


@app.command()
def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Leave the UI up until Ctrl-C.")] = False,
    port: Port = 0,
) -> None:
    """Run a simulated market through a real Airflow, to the control document."""
    from headwater.cli.demo import run_demo

    run_demo(_project(), keep=keep, port=port)


@app.command()
def up(profile: ProfileName = "local", offline: Offline = False, port: Port = 0) -> None:
    """Run Airflow and its UI until Ctrl-C, and pick up files from the inbox."""
    from headwater.cli.up import run_up

    run_up(*_open(profile), profile, is_offline=offline, port=port)


@app.command()
def run(
    dags: Annotated[list[str] | None, typer.Argument(metavar="[DAG]...", help="Default: all.")] = None,
    profile: ProfileName = "local",
    offline: Offline = False,
    force: Force = False,
) -> None:
    """Run these DAGs and what is downstream, without Airflow."""
    from headwater.cli.printing import print_report
    from headwater.orchestration.rendering import write_dags
    from headwater.project.scaffold import make_inbox
    from headwater.runner import run_dags

    project, services = _open(profile)
    write_dags(project)
    make_inbox(project, services.profile)
    status = 0
    for report in run_dags(project, services, dags or project.units, is_forced=force, is_offline=offline):
        print_report(report, is_last=report.task == project.units[report.dag].last_task)
        result = report.result
        status = max(status, exit_status(result) if isinstance(result, HeadwaterError) else int(result.has_refusals))
    if project.problems:
        raise ProjectError(*project.problems)
    raise typer.Exit(status)


@app.command()
def step(
    dag: str,
    task: str,
    profile: ProfileName = "local",
    run_id: Annotated[str, typer.Option(help="The same for every task of one run.")] = "by_hand",
    try_number: Annotated[int | None, typer.Option("--try", min=1, help="Default: one more than the last.")] = None,
    offline: Offline = False,
    force: Force = False,
    cause: Annotated[str, typer.Option(hidden=True)] = "cli",
    code_version: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run one task. It is also the entry point of the Cloud Run job."""
    from headwater.runner import make_step, run_for_worker, run_step, with_alerts
    from headwater.step import Run

    ready = make_step(*_open(profile), dag, task, Run(run_id, cause, force, offline), try_number)
    outcome = run_for_worker(ready, code_version) if code_version else with_alerts(ready, run_step(ready))
    say(f"skipped: {outcome.message}" if outcome.is_skipped else outcome.message)
    raise typer.Exit(int(outcome.has_refusals))


@app.command()
def sql(
    query: str,
    profile: ProfileName = "local",
    output: Annotated[Literal["table", "csv", "json"], typer.Option("--format")] = "table",
) -> None:
    """Read the warehouse or, if the query names a mart, the analytics engine."""
    from headwater.cli.rows import print_rows
    from headwater.serve.opening import open_for_query

    _, services = _open(profile)
    try:
        columns, rows = open_for_query(services, query).ask(query)
    except DataError as error:
        raise UsageError(str(error)) from error
    print_rows(columns, rows, output)


@app.command()
def doc(path: str, profile: ProfileName = "local") -> None:
    """Print a served document as JSON. For a collection, print its documents by id."""
    from headwater.serve.opening import open_documents

    store, path = open_documents(_open(profile)[1]), path.strip("/")
    found = store.get(path) if path.count("/") % 2 else store.collection(path)
    if not found:
        raise DataError(f"nothing is served at {path}. `headwater status` says what is published.")
    print(json.dumps(found, indent=2, ensure_ascii=False))


@app.command()
def status(profile: ProfileName = "local", as_json: Annotated[bool, typer.Option("--json")] = False) -> None:
    """Show each unit's release and age, whether it is stale or held, and why."""
    from headwater.cli.status import print_status
    from headwater.status import read_status

    print_status(read_status(*_open(profile)), as_json=as_json)


@app.command()
def watch(profile: ProfileName = "local", offline: Offline = False) -> None:
    """Look once for what is late or broken, and alert on it, as the DAG watch_freshness does."""
    from headwater import freshness

    found = freshness.watch(*_open(profile), is_offline=offline)
    say("\n".join(f"{unit}: {why}" for unit, why in found.items()) or "Nothing is late.")
    raise typer.Exit(int(bool(found)))


@app.command()
def check(
    profile: ProfileName = "local",
    show: Annotated[str | None, typer.Option(metavar="MODEL", help="Print it in each engine's dialect.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Also have BigQuery check every query.")] = False,
) -> None:
    """Find the mistakes in the project's files. Only --dry-run needs a network."""
    from headwater import checking

    project = _checked(profile)
    if show:
        say("\n\n".join(f"-- {engine}\n{sql};" for engine, sql in checking.in_each_dialect(project, show).items()))
        return
    for table, size in checking.dry_run(*_open(profile)) if dry_run else ():
        say(f"{table}: BigQuery would read {size:,} bytes")
    dags, tables = count(len(project.units), "DAG", "DAGs"), count(len(project.owners), "table", "tables")
    say(f"No problems in {dags} and {tables}.")


@app.command()
def accept(
    subject: Annotated[str, typer.Argument(metavar="SYMBOL|FILE")],
    days: Annotated[list[datetime] | None, typer.Argument(metavar="[DATE]...", formats=["%Y-%m-%d"])] = None,
    profile: ProfileName = "local",
) -> None:
    """Record that a symbol's suspect jump was real, or that a doubted file is right."""
    from headwater.cli.accept import accept_file, accept_jumps

    if days:
        accept_jumps(*_open(profile), subject, [each.date() for each in days])
    else:
        accept_file(*_open(profile), subject)


@app.command()
def render() -> None:
    """Write dags/ from the project's files, and schemas/ for editors."""
    from headwater.orchestration.rendering import write_dags
    from headwater.project.schemas import write_schemas

    project = _project()
    say("\n".join(write_dags(project) + write_schemas(project.root)) or "dags/ is up to date.")
    if project.problems:
        raise ProjectError(*project.problems)


@app.command()
def bundle(profile: ProfileName = "gcp") -> None:
    """Check the project, and write what deploy/Dockerfile copies into an image."""
    from headwater.orchestration.bundle import write_bundle

    say(f"Wrote {write_bundle(_checked(profile))}.")


@app.command()
def deploy(
    environment: Annotated[str, typer.Argument(help="The Composer environment, in the profile's project and region.")],
    image: Annotated[str | None, typer.Option(help="Also point the Cloud Run job at this image.")] = None,
    profile: ProfileName = "gcp",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the commands, and run none.")] = False,
) -> None:
    """Deploy the package, the project, its pools and its DAGs to Cloud Composer."""
    from headwater.orchestration import composer

    composer.deploy(_checked(profile), profile, environment, image, say, is_dry_run=dry_run)
