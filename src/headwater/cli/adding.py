"""The commands that write a project's files from what a team already has."""

from pathlib import Path
from typing import Annotated

import typer

from headwater.cli.app import ProfileName, open_project, read_project, require_no_problems
from headwater.cli.output.printing import note, say
from headwater.errors import UsageError, count

commands = typer.Typer(rich_help_panel="Bring in what you have")


@commands.command()
def add(
    file: Annotated[
        Path | None,
        typer.Argument(help="The file to read. It may be in the inbox, in include/seeds, or anywhere else."),
    ] = None,
    connection: Annotated[
        str | None, typer.Option(metavar="ID", help="The Airflow connection to the database that has the table.")
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The table to read from that database, like orders or sales.orders."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(help="The new table's name. Default: that of the file's folder, or of the database's table."),
    ] = None,
    domain: Annotated[
        str | None, typer.Option(help="The model's folder in include/sql. Default: the table's name.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet to read, if the file is a workbook.")] = None,
    encoding: Annotated[
        str | None, typer.Option(help="The code page of a file that is not Unicode, like windows-1252.")
    ] = None,
    profile: ProfileName = "local",
) -> None:
    """Write a source and a first silver model, from a file or from a database's table."""
    from headwater.scaffolding import adding

    if file and not connection and not table:
        reading = {setting: value for setting, value in (("sheet", sheet), ("encoding", encoding)) if value}
        added = adding.add_file(*open_project(profile), file, name=name, domain=domain, reading=reading)
    elif connection and table and not file:
        added = adding.add_database_table(*open_project(profile), connection, table, name=name, domain=domain)
    else:
        raise UsageError("give either a file, or --connection and --table.")
    say("\n".join(f"Wrote {path}" for path in added.files))
    for choice in added.choices:
        note(choice, "yellow")


@commands.command("import-dbt")
def import_dbt(
    folder: Annotated[Path, typer.Argument(help="The folder that has dbt_project.yml.")],
    options: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- DBT_OPTION...]", help="Options to pass on to dbt, like --target prod."),
    ] = None,
    executable: Annotated[
        str, typer.Option("--dbt", metavar="PATH", help="The dbt command that the dbt project is run with.")
    ] = "dbt",
    domain: Annotated[
        str | None, typer.Option(help="The models' folder in include/sql. Default: the dbt project's name.")
    ] = None,
) -> None:
    """Turn a dbt project into native sources, models, checks and tests. It overwrites nothing."""
    from headwater.project.spec import check_name
    from headwater.scaffolding.dbt_import.importing import import_project
    from headwater.scaffolding.dbt_import.manifest import compile_project
    from headwater.scaffolding.new_files import snake_case

    project = read_project()
    dbt = compile_project(folder, executable, options or [])
    try:
        domain = check_name(domain or snake_case(dbt.name))
    except ValueError as error:
        raise UsageError(f"{error} Give another with --domain.") from None
    imported = import_project(project, dbt, domain)
    say(f"Wrote {count(len(imported.files), 'file', 'files')} to include/.")
    if imported.left_out:
        say("\n    ".join(["Not carried over as it was:", *map(str, imported.left_out)]))
    require_no_problems(next(iter(project.settings.profiles)))
