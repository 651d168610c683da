"""A source of `type: seed`: small CSV files that are kept with the project.

It is a files source with other defaults, in which each table has one file that replaces all its rows.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headwater.errors import ProjectError
from headwater.project.spec import Location, Origin

if TYPE_CHECKING:
    from headwater.project.declarations.sources import Source

PATH = "include/seeds"
FOLDER = "headwater_seeds"
"""The name that every profile knows that path by."""
MAX_MEGABYTES = 16
_FIXED = {"type": "files", "folder": FOLDER, "settle": "0 seconds"}
_TABLE_DEFAULTS = {"apply": "replace", "max_rejected_share": 0, "max_removed_share": 1}


def as_files_source(written: dict[str, Any]) -> dict[str, Any]:
    """A seed is edited on purpose and reviewed, so it may lose any rows, and one bad row keeps the file out."""
    if given := sorted(written.keys() & {"folder", "settle"}):
        raise ValueError(f"`{given[0]}` is not for a seed, whose files are in {PATH}/.")
    if isinstance(tables := written.get("tables"), dict):
        tables = {
            name: {"file": f"{name}.csv", **_TABLE_DEFAULTS, **table} if isinstance(table, dict) else table
            for name, table in tables.items()
        }
    return {"schedule": "0 * * * *", **written, **_FIXED, "tables": tables}


def mistakes_in(source: "Source") -> Iterator[tuple[Location, str]]:
    for name, table in source.tables.items():
        if table.folder or table.accepts or table.apply != "replace" or table.file != f"{name}.csv":
            others = "`folder`, `file`, `accepts` and `apply`"
            yield ("tables", name), f"this seed has all its rows in {PATH}/{name}.csv. Leave out {others}."
        if table.has_personal:
            why = "a seed is kept in git and in every deploy, where no erasure reaches."
            yield ("tables", name), f"{why} Load personal values from the inbox."


def checksums(root: Path, source: "Source", origin: Origin) -> list[str]:
    """The files count as code, so a checkout that is behind cannot load its older ones into a shared warehouse."""
    found = []
    for name, table in source.tables.items():
        path = f"{PATH}/{table.file}"
        if not (root / path).is_file():
            raise ProjectError(
                origin.problem(("tables", name), f"there is no {path}. A seed is named after its table.")
            )
        if (root / path).stat().st_size > MAX_MEGABYTES * 2**20:
            message = f"{path} has over {MAX_MEGABYTES} MB, which is too large for a seed. Load it from the inbox."
            raise ProjectError(origin.problem(("tables", name), message))
        found.append(hashlib.sha256((root / path).read_bytes().replace(b"\r\n", b"\n")).hexdigest())
    return found
