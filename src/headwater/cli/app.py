"""What the commands share. Each imports the rest when it runs, so that the quick ones stay quick."""

import atexit
import os
import shutil
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from headwater import __version__
from headwater.cli.output.printing import CURRENT_BRANCH, note, say
from headwater.errors import ProjectError, UsageError
from headwater.orchestration.environment import PROJECT_FILES

if TYPE_CHECKING:
    from headwater.project.loading import Project
    from headwater.reports.check import Checked
    from headwater.stores.profile import Services

app = typer.Typer(
    help="Load, transform and serve data on Apache Airflow. Run each command in the folder that has headwater.yaml.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        say(f"headwater {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Takes the options that come before any command."""


ProfileName = Annotated[
    str,
    typer.Option(
        "--profile", envvar="HEADWATER_PROFILE", help="Where the data is: a profile of headwater.yaml, or demo."
    ),
]


def _note_branch(name: str | None) -> str | None:
    CURRENT_BRANCH.set(name)
    return name


BranchName = Annotated[
    str | None,
    typer.Option("--branch", metavar="NAME", callback=_note_branch, help="Work in this branch of the profile."),
]
Selected = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[DAG|MODEL]...",
        help="DAGs or models, like gold.cohorts, gold.cohorts+ (with what reads it) or tag:finance. Default: all.",
    ),
]
Offline = Annotated[
    bool, typer.Option("--offline", envvar="HEADWATER_OFFLINE", help="Leave out sources that need a network.")
]
Force = Annotated[
    bool,
    typer.Option("--force", help="Act as a manual run in Airflow does: rebuild even if nothing changed."),
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port of Airflow's UI. 0 takes any free one.")]
Output = Annotated[Literal["table", "csv", "json"], typer.Option("--format", help="How to print the result.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def exit_status(error: Exception) -> int:
    return 2 if isinstance(error, UsageError) else 1


def read_project() -> "Project":
    from headwater.project.loading import load_project

    archive = os.environ.get(PROJECT_FILES)
    return load_project(_unpacked(archive) if archive else Path.cwd())


def _unpacked(archive: str) -> Path:
    """Unpacks the project into a folder that lasts as long as the process.

    It is the current folder too, as a project's own code may expect.
    """
    from headwater.running.job_code import unpack_project

    atexit.register(shutil.rmtree, root := Path(mkdtemp(prefix="headwater-")))
    unpack_project(archive, root)
    os.chdir(root)
    return root


def require_no_problems(profile: str) -> "Checked":
    from headwater.reports.check import check_project

    project = read_project()
    checked = check_project(project, project.profile(profile))
    problems = checked.problems
    if any(unit.own_tasks for unit in project.units.values()):
        from headwater.orchestration.rendering.task_problems import own_task_problems

        problems = [*problems, *own_task_problems(project)]
    if problems:
        raise ProjectError(*problems)
    return checked


def open_project(profile: str) -> tuple["Project", "Services"]:
    from headwater.project.settings import DEMO
    from headwater.stores.profile import services_for

    project = read_project()
    if profile == DEMO:
        note("Profile demo: all this data is simulated.")
    return project, services_for(project, profile)


def open_to_look(profile: str, branch: str | None) -> AbstractContextManager[tuple["Project", "Services"]]:
    """Opens the profile, or a branch of it. Print only afterwards, when a branch's rows are known to be right."""
    if branch is None:
        return nullcontext(open_project(profile))
    from headwater.branches.opening import profile_or_branch

    return profile_or_branch(*open_project(profile), branch)
