"""The commands that try a change before it is released."""

import logging
from dataclasses import replace
from typing import Annotated, Literal

import typer

from headwater.cli.app import ProfileName, Selected, open_project, read_project
from headwater.cli.output.printing import note, say
from headwater.errors import DataError, UsageError, count

commands = typer.Typer(rich_help_panel="Try a change")


@commands.command()
def preview(
    words: Selected = None,
    profile: ProfileName = "local",
    output: Annotated[
        Literal["table", "json", "markdown", "csv"], typer.Option("--format", help="How to print the result.")
    ] = "table",
    sql: Annotated[
        str | None, typer.Option(metavar="QUERY", help="Run this query on the tables as they would be after the run.")
    ] = None,
    rows: Annotated[int, typer.Option(min=0, max=1000, help="How many rows to show for each kind of change.")] = 3,
    accept: Annotated[
        bool, typer.Option("--accept", help="Go on past a delivery or a build that would wait for `headwater accept`.")
    ] = False,
    shows_personal: Annotated[
        bool, typer.Option("--show-personal", help="Show the values of personal columns, which are otherwise hidden.")
    ] = False,
) -> None:
    """Show what the next run would change. It writes nothing, and fetches nothing."""
    from headwater.cli.output.preview import print_failures, print_preview
    from headwater.cli.output.rows import print_rows
    from headwater.preview import querying
    from headwater.preview.summary import summarize
    from headwater.preview.trial import try_run

    unfit_format = "markdown" if sql else "csv"
    if output == unfit_format:
        raise UsageError("markdown is for a whole preview, and csv for the rows of --sql.")
    logging.getLogger("headwater").setLevel(logging.WARNING)  # a step's news of what it did would not be true
    project, services = open_project(profile)
    with try_run(replace(project, shows_personal=shows_personal), services, words or [], accepts=accept) as trial:
        summary = summarize(trial, examples=rows, compares=not sql)
        try:
            answer = querying.ask(trial, sql) if sql else None
        except DataError as error:
            print_failures(summary)
            raise UsageError(str(error)) from error
    if answer:
        print_failures(summary)
        print_rows(*answer, output)
    else:
        print_preview(summary, output)
    raise typer.Exit(int(summary.would_fail))


@commands.command("test")
def run_model_tests(
    models: Selected = None,
    condition: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="CONDITION", help="Write a new test from the real rows that meet this condition."
        ),
    ] = None,
    profile: ProfileName = "local",
) -> None:
    """Run the tests beside the models. They need no warehouse."""
    from headwater.model_tests.cutting import cut_test
    from headwater.model_tests.results import run_tests

    if condition is not None:
        if not models or models[1:]:
            raise UsageError("--from makes a test for one model. Name that model.")
        path = cut_test(*open_project(profile), models[0], condition)
        say(f"Added a test to {path}. It has real rows, and expects what the model gives now: read it first.")
        return
    passed = failed = 0
    for result in run_tests(read_project(), models or []):
        case = result.case
        if result.differences:
            failed += 1
            say(f"{case.model.table}: {case.name}: failed", "red")
            say("\n    ".join([f"  {case.origin.path}:{case.origin.lines[()]}", *result.differences]))
        else:
            passed += 1
            note(f"{case.model.table}: {case.name}: passed")
    say(f"{count(passed, 'test', 'tests')} passed" + (f", and {failed:,} failed." if failed else "."))
    raise typer.Exit(int(bool(failed)))
