"""The command `branches`, and what `run`, `doc` and `diff` do in a branch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from headwater.cli.app import Output, ProfileName, open_project
from headwater.cli.output.printing import say
from headwater.errors import ProjectError, first_few

if TYPE_CHECKING:
    from headwater.project.loading import Project
    from headwater.serve.store import DocumentStore
    from headwater.stores.profile import Services

commands = typer.Typer(rich_help_panel="Try a change")
_MOST_NAMED = 10


@commands.command()
def branches(
    drop: Annotated[str | None, typer.Option(metavar="NAME", help="Remove this branch, and all that it has.")] = None,
    profile: ProfileName = "local",
    output: Output = "table",
) -> None:
    """List the branches in this checkout, or remove one."""
    from headwater.branches import opening
    from headwater.branches.folders import every_branch
    from headwater.cli.output.rows import print_rows

    project, services = open_project(profile)
    if drop is not None:
        opening.drop(opening.existing(services, drop))
        say(f"Dropped the branch {drop} of {profile}.")
        return
    rows = [
        (each.name, each.profile, record.ran_at and record.ran_at.replace(microsecond=0), ", ".join(record.own_tables))
        for each in every_branch(project.root)
        if (record := each.read())
    ]
    if rows or output != "table":
        print_rows(["branch", "profile", "ran_at", "own_tables"], rows, output)
    else:
        say("There is no branch here. `headwater run --branch NAME` makes one.")


def run(
    project: "Project",
    services: "Services",
    name: str,
    words: Sequence[str],
    *,
    force: bool,
    offline: bool,
    copies_personal: bool,
) -> NoReturn:
    from headwater.branches import contents
    from headwater.branches.opening import open_to_run
    from headwater.branches.runs import run_in_branch
    from headwater.cli.runs import print_reports, report_standing_faults
    from headwater.project.selection import select

    selection, profile = select(project, words), services.profile_name
    fetching = selection.named_dags if words else []
    with open_to_run(project, services, name, copies_personal=copies_personal) as branch:
        reports = run_in_branch(branch, selection, fetching, is_forced=force, is_offline=offline)
        status, has_failed = print_reports(branch.project, branch.services, reports)
        own_sources = [each.name for each in project.sources if each.name not in branch.borrowed.newest]
        if not has_failed and report_standing_faults(
            branch.project, branch.services, own_sources, with_doubts=not status
        ):
            status = max(status, 1)
        own = contents.note_run(branch)
        branch.warn_if_behind()
    if own:
        say(f"The branch {name} has its own {first_few(own, _MOST_NAMED)}. It reads all else from {profile}.")
    else:
        say(f"The branch {name} has no table of its own. It reads them all from {profile}.")
    if project.problems:
        raise ProjectError(*project.problems)
    raise typer.Exit(status)


def documents_in_branch(project: "Project", services: "Services", name: str, path: str) -> "DocumentStore":
    from headwater.branches.contents import store_with
    from headwater.branches.opening import open_to_look

    with open_to_look(project, services, name) as branch:
        return store_with(branch, path)


def differences_in_branch(
    project: "Project", services: "Services", name: str, table: str
) -> tuple[list[str], list[tuple[Any, ...]]]:
    from headwater.branches.contents import differences
    from headwater.branches.opening import open_to_look

    with open_to_look(project, services, name) as branch:
        return differences(branch, table)
