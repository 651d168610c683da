"""The commands that only look."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from headwater.cli.app import AsJson, BranchName, Offline, Output, ProfileName, open_project, open_to_look, read_project
from headwater.cli.branches import differences_in_branch, documents_in_branch
from headwater.cli.output.printing import note, say
from headwater.errors import DataError, ProjectError, UsageError

commands = typer.Typer(rich_help_panel="Look")
TableName = Annotated[str, typer.Argument(help="A table with its layer, like gold.cities.")]


@commands.command()
def sql(
    query: Annotated[str, typer.Argument(help="A query in the warehouse's own SQL. It cannot write.")],
    profile: ProfileName = "local",
    output: Output = "table",
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="Query the tables as they were at this time. Default zone: UTC.")
    ] = None,
    branch: BranchName = None,
) -> None:
    """Query the warehouse."""
    from headwater.cli.output.rows import print_rows
    from headwater.reports.querying import ready_to_ask

    try:
        with open_to_look(profile, branch) as opened:
            engine, query = ready_to_ask(*opened, query, as_of)
            columns, rows = engine.ask(query)
    except DataError as error:
        raise UsageError(str(error)) from error
    print_rows(columns, rows, output)


@commands.command()
def doc(
    path: Annotated[str, typer.Argument(help="Like cities/Oslo, or cities for all of them.")],
    profile: ProfileName = "local",
    branch: BranchName = None,
) -> None:
    """Print a served document as JSON. For a collection, print its documents by id."""
    from headwater.serve.stores import open_documents

    (project, services), path = open_project(profile), path.strip("/")
    store = documents_in_branch(project, services, branch, path) if branch is not None else open_documents(services)
    found = store.get(path) if path.count("/") % 2 else store.collection(path)
    if not found:
        root = "/".join(path.split("/")[:2])
        root_document = store.get(root) if root != path else None
        if root_document and (snapshot := root_document.get("snapshot")):
            raise DataError(f"nothing is served at {path}. Its subcollections are in {root}/snapshots/{snapshot}/.")
        raise DataError(f"nothing is served at {path}. `headwater status` says what is published.")
    print(json.dumps(found, indent=2, ensure_ascii=False))


@commands.command()
def status(
    profile: ProfileName = "local", as_json: AsJson = False, offline: Offline = False, branch: BranchName = None
) -> None:
    """Show whether each DAG is up to date. If one is not, say why and what to do."""
    from headwater.cli.output.status import print_status
    from headwater.reports.status import read_status

    with open_to_look(profile, branch) as opened:
        found = read_status(*opened, is_offline=offline)
    print_status(found, as_json=as_json)


@commands.command()
def watch(profile: ProfileName = "local", offline: Offline = False) -> None:
    """Look once for what needs attention, and alert on it, as the DAG watch_freshness does."""
    from headwater.reports import watch as watching

    found = watching.watch(*open_project(profile), is_offline=offline)
    say(watching.summary(found))
    raise typer.Exit(int(any(each.needs_attention for each in found)))


@commands.command()
def history(
    subject: Annotated[
        str | None,
        typer.Argument(metavar="[DAG|TABLE|PUBLISH_ID]", help="Whose releases to list. Default: those of all DAGs."),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=1, help="How many releases to list, or how many files of each source for a PUBLISH_ID.")
    ] = 20,
    profile: ProfileName = "local",
    as_json: AsJson = False,
) -> None:
    """List releases, or trace a publication back to its raw files."""
    from headwater.cli.output.history import print_entries, print_trace
    from headwater.reports import history as past
    from headwater.running.ledger_access import open_ledger

    project, services = open_project(profile)
    with open_ledger(project, services) as db:
        trace = past.trace(db, services, subject) if subject else None
        entries = [] if trace else past.entries(db, project, subject, limit)
    if trace:
        print_trace(trace, limit, as_json=as_json)
    else:
        print_entries(entries, as_json=as_json)


@commands.command()
def diff(
    table: TableName,
    before: Annotated[int | None, typer.Argument(metavar="[A]", help="The number of the earlier release.")] = None,
    after: Annotated[int | None, typer.Argument(metavar="[B]", help="The number of the later release.")] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="CONNECTION", help="Compare with another database. Exit with 1 if they differ."),
    ] = None,
    other_table: Annotated[str | None, typer.Option("--table", help="The table to read in the other database.")] = None,
    query: Annotated[
        str | None, typer.Option(help="A query to run in the other database, in place of --table.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave this column out of the comparison.")
    ] = None,
    profile: ProfileName = "local",
    output: Output = "table",
    branch: BranchName = None,
) -> None:
    """Show the rows that differ: between two releases of a table, in a branch, or from another database."""
    from headwater.cli.output.rows import print_rows
    from headwater.reports import history as past
    from headwater.running.ledger_access import open_ledger

    project, services = open_project(profile)
    names_one_source = bool(other_table) != bool(query)
    has_options_for_another = bool(against or other_table or query or ignore)
    if branch is not None:
        if has_options_for_another or before is not None:
            raise UsageError("--branch compares the branch's table with the profile's. Give only the table.")
        columns, rows = differences_in_branch(project, services, branch, table)
    elif against and before is None and names_one_source:
        from headwater.reports.comparing import compare

        columns, rows = compare(
            project, services, table, against, other_table=other_table, query=query, ignored=ignore or ()
        )
    elif before is not None and after is not None and not has_options_for_another:
        with open_ledger(project, services) as db:
            columns, rows = past.diff(db, project, table, before, after)
    else:
        raise UsageError("give two releases, or --branch, or --against with either --table or --query.")
    print_rows(columns, rows, output)
    changes = [row[0] for row in rows]
    note(f"{changes.count('added'):,} added, {changes.count('now'):,} changed, {changes.count('removed'):,} removed")
    raise typer.Exit(int(bool(against and rows)))


@commands.command()
def lineage(
    name: Annotated[
        str, typer.Argument(metavar="TABLE[.COLUMN]", help="Like gold.cities, or gold.cities.mean_celsius.")
    ],
    as_json: AsJson = False,
) -> None:
    """Show what a table or a column comes from, and what depends on it, on to the served fields."""
    from headwater.cli.output.lineage import print_related
    from headwater.cli.output.rows import print_json
    from headwater.lineage.catalog import read_catalog
    from headwater.lineage.graph import related_to
    from headwater.tables.binding import bind_project

    project = read_project()
    catalog = read_catalog(project)
    if project.problems or not all(each.columns for each in catalog.values()):  # or it would leave something out
        raise ProjectError(*project.problems, *bind_project(project)[1])
    related = related_to(catalog, name)
    if as_json:
        print_json(asdict(related))
    else:
        print_related(related)


@commands.command()
def why(
    table: TableName,
    values: Annotated[
        list[str], typer.Argument(metavar="COLUMN=VALUE...", help="What identifies the row, like city=Oslo.")
    ],
    profile: ProfileName = "local",
    as_json: AsJson = False,
    branch: BranchName = None,
) -> None:
    """Show a row's versions and their causes, and the rows behind it, back to file and line."""
    from headwater.cli.output.lineage import print_story
    from headwater.cli.output.rows import print_json
    from headwater.lineage.why import stories
    from headwater.running.ledger_access import open_ledger

    with open_to_look(profile, branch) as (project, services), open_ledger(project, services) as db:
        found = stories(db, project, services, table, values)
    if as_json:
        print_json(list(map(asdict, found)))
        return
    for at, story in enumerate(found):
        if at:
            say("")
        print_story(story)


@commands.command()
def failing(
    table: TableName, profile: ProfileName = "local", output: Output = "table", branch: BranchName = None
) -> None:
    """Show all the rows that fail a table's checks, the worst first."""
    from headwater.cli.output.rows import print_rows
    from headwater.privacy.marks import SHOWING_ALL
    from headwater.privacy.masks import as_grid
    from headwater.reports.failing import read_failing
    from headwater.running.ledger_access import open_ledger

    with open_to_look(profile, branch) as (project, services), open_ledger(project, services) as db:
        columns, rows = as_grid(read_failing(db, project, services, table, SHOWING_ALL))
    if not rows:
        note(f"No row of {table} fails a check. For the checks of the table as a whole, see `headwater status`.")
    if rows or output == "json":
        print_rows(columns, rows, output)


@commands.command()
def report(
    file: Annotated[
        Path | None, typer.Argument(help="The file to write. Default: data/report.html, or one in the branch's folder.")
    ] = None,
    profile: ProfileName = "local",
    offline: Offline = False,
    branch: BranchName = None,
) -> None:
    """Write the dashboard as one file, which needs no server and no network."""
    from headwater.dashboard.report import write_report

    with open_to_look(profile, branch) as opened:
        written, errors = write_report(*opened, profile, file, is_offline=offline, branch=branch)
    say(f"Wrote {written}.")
    if errors:
        raise DataError("\n".join(["Part of it could not be read:", *errors]))


@commands.command()
def inventory(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DAGS_FOLDER", help="The folder of DAG files. With --compare, it may be a saved inventory."
        ),
    ],
    output: Annotated[
        Literal["table", "json", "mermaid"], typer.Option("--format", help="How to print the result.")
    ] = "table",
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there are findings.")] = False,
    airflow: Annotated[
        str | None, typer.Option(metavar="URL", help="Also read the past runs from the Airflow at this address.")
    ] = None,
    days: Annotated[int, typer.Option(min=1, max=3650, help="How many days of past runs to read.")] = 7,
    compare: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Compare with an earlier inventory, which was saved as JSON.")
    ] = None,
) -> None:
    """Map the links between the DAGs of any Airflow folder, and their faults, without running its code."""
    from headwater.cli.output.inventory import print_comparison, print_inventory
    from headwater.inventory.history import history_of
    from headwater.inventory.report import take_inventory
    from headwater.inventory.saved import as_saved, read_saved
    from headwater.orchestration.local.past_runs import past_runs

    if compare and output == "mermaid":
        raise UsageError("with --compare, --format is table or json.")
    earlier = read_saved(compare) if compare else None
    if earlier and folder.is_file() and not airflow:
        print_comparison(earlier, saved := read_saved(folder), output)
        raise typer.Exit(int(strict and bool(saved["findings"])))
    found = take_inventory(folder)
    history = history_of(past_runs(airflow, days), found.edges, days) if airflow else None
    if earlier:
        print_comparison(earlier, as_saved(found, history), output)
    else:
        print_inventory(found, history, output)
    raise typer.Exit(int(strict and bool(found.findings)))
