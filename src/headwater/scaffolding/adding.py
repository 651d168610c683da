"""`headwater add`: a source and a first silver model, for a file or for a database's table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from headwater.errors import DataError, UsageError
from headwater.project.declarations import seeds
from headwater.project.loading import Project
from headwater.project.spec import check_name
from headwater.scaffolding import database_tables, file_tables
from headwater.scaffolding.file_tables import AS_USUAL, Reading
from headwater.scaffolding.new_files import Files, NewTable, identifier, model_text, snake_case, source_text, write_new
from headwater.stores.profile import Services

_HOURLY = "0 * * * *"
_BY_ID = "A later file updates the rows that have its keys. If each file is a whole export, write `apply: replace`."
_GUESSED = (
    "The model's key is a guess, so here each file keeps its own rows, and the model fails if two share a key. If a "
    "later file is to update rows, write `apply: upsert` and `key: [{key}]`. If each is whole, write `apply: replace`."
)
_NO_KEY = (
    "Nothing was found to identify a row, so each file keeps its own rows, and all files are added up. "
    "If each file is a whole export, write `apply: replace`."
)


@dataclass(frozen=True)
class Added:
    files: list[str]
    choices: list[str]
    """What the comments in the source say."""


def add_file(
    project: Project,
    services: Services,
    file: Path,
    *,
    name: str | None = None,
    domain: str | None = None,
    reading: Reading = AS_USUAL,
) -> Added:
    """A file that is neither a seed nor in a folder of the inbox is copied to one."""
    if not file.is_file():
        raise UsageError(f"{file} is no file. Give one of the files that the table is to be loaded from.")
    if path := _path_within(project.root / seeds.PATH, file):
        name = _checked(name or snake_case(file.stem))
        if path != f"{name}.csv":
            raise UsageError(f"a seed is a CSV file that is named after its table. Save it as {seeds.PATH}/{name}.csv.")
        source = {"type": "seed", "description": f"The rows of {path}."}
        return _add(project, name, domain, source, _proposed(file, path, reading), {})

    inbox = services.profile.folders.get("inbox", "gs://")
    if inbox.startswith("gs://"):
        raise UsageError(f"the profile '{services.profile_name}' has no inbox on this machine. Use one that has.")
    path = _path_within(project.root / inbox, file) or ""
    if folder := _table_folder(path):
        name, copies = _checked(name or snake_case(PurePosixPath(folder).name)), {}
    elif path:
        raise UsageError(f"move {file.name} to a folder of its own in {inbox}/, and name that after its table.")
    else:
        without_date = re.sub(r"[-_ ]+\(?\d[-_\d]*\)?$", "", file.name.partition(".")[0])
        folder = name = _checked(name or snake_case(without_date))
        path, copies = f"{folder}/{file.name}", {f"{inbox}/{folder}/{file.name}": file}
    for unit in (each for each in project.sources if each.source.folder == "inbox" and not copies):
        if any(path.startswith(f"{table.folder}/") for table in unit.source.tables.values()):
            raise UsageError(f"{unit.path} reads that folder already, so `headwater run` loads the file.")
    table = _with_safe_apply(proposed := _proposed(file, path, reading), name)
    table = replace(table, settings={"folder": folder, **table.settings})
    source = {"type": "files", "description": f"The files in {folder}/.", "schedule": _HOURLY}
    return _add(project, name, domain, source, table, dict(copies), proposed.key)


def add_database_table(
    project: Project, services: Services, connection: str, table: str, *, name: str | None, domain: str | None
) -> Added:
    name = _checked(name or snake_case(table.rpartition(".")[2]))
    source = {"type": "sql", "description": f"A mirror of {table}.", "connection": connection, "schedule": _HOURLY}
    return _add(project, name, domain, source, database_tables.propose_table(services, connection, table), {})


def _proposed(file: Path, path: str, reading: Reading) -> NewTable:
    try:
        return file_tables.propose_table(file, path, reading)
    except DataError as error:
        raise DataError(f"{file}: {error}") from None


def _path_within(folder: Path, file: Path) -> str | None:
    folder, file = folder.resolve(), file.parent.resolve() / file.name
    return file.relative_to(folder).as_posix() if file.is_relative_to(folder) else None


def _table_folder(path: str) -> str:
    """Leaves out the folders that only divide a table's files.

    >>> _table_folder("crm/orders/2026/region=north/a.csv"), _table_folder("a.csv")
    ('crm/orders', '')
    """
    folders = path.split("/")[:-1]
    dividing = (at for at, each in enumerate(folders) if at and re.fullmatch(r"[-_\d]+|.*=.*", each))
    return "/".join(folders[: next(dividing, None)])


def _checked(name: str) -> str:
    if name in ("plan", "release"):
        raise UsageError(f"'{name}' is the name of a task. Give another with --name.")
    try:
        return check_name(name)
    except ValueError as error:
        raise UsageError(f"{error} Give another with --name or --domain.") from None


def _with_safe_apply(table: NewTable, name: str) -> NewTable:
    """Under `upsert`, a key that is unique only by chance would let a later file overwrite other rows unnoticed."""
    own_ids = {"id", "uuid", *(f"{name.removesuffix(ending)}_id" for ending in ("", "s", "es"))}
    if len(table.key) == 1 and table.key[0] in own_ids:
        return replace(table, comments=[_BY_ID, *table.comments])
    comments = [_GUESSED.format(key=", ".join(table.key)) if table.key else _NO_KEY, *table.comments]
    return replace(table, key=[], settings={"apply": "replace_file", **table.settings}, comments=comments)


def _place_of_a_row(table: NewTable) -> list[str]:
    """Returns the columns of bronze that identify a row which has no key of its own."""
    return ["_file", "_line"] if table.settings.get("apply") == "replace_file" else ["_line"]


def _add(
    project: Project,
    name: str,
    domain: str | None,
    source: dict[str, str],
    table: NewTable,
    copies: Files,
    guessed_key: Sequence[str] = (),
) -> Added:
    for taken in (each for each in (f"bronze.{name}", f"silver.{name}") if each in project.owners):
        raise UsageError(f"the project already has {taken}. Give another name with --name.")
    key = list(table.key or guessed_key)
    place = [] if key else _place_of_a_row(table)
    columns = ",\n".join(f"    {identifier(each)}" for each in (*table.columns, *place))
    files: Files = {
        f"include/sources/{name}.yaml": source_text(source, {name: table}),
        f"include/sql/{_checked(domain or name)}/silver/{name}.sql": model_text(
            {"key": key or place}, f"select\n{columns}\nfrom bronze.{identifier(name)}"
        ),
        **copies,
    }
    write_new(project.root, files)
    return Added(list(files), table.choices)
