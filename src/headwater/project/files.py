"""Finds and reads a project's own files."""

import re
from contextlib import suppress
from pathlib import Path

from headwater.errors import Problem, ProjectError
from headwater.files import finished_files, is_finished_file, unicode_form

YAML_SUFFIXES = (".yaml", ".yml")


def find_files(root: Path, folder: str, suffixes: tuple[str, ...]) -> list[str]:
    return sorted(name for name, _ in finished_files(root, folder) if name.lower().endswith(suffixes))


def linked_folders(root: Path, folder: str) -> list[str]:
    """Returns the symbolic links to folders that are below this one. Nothing that lists files follows them."""
    links = (each for each in (root / folder).rglob("*") if each.is_symlink() and each.is_dir())
    return sorted(filter(is_finished_file, (each.relative_to(root).as_posix() for each in links)))


def read_text(root: Path, path: str) -> str:
    """Line ends are made uniform, so that a checkout on another system has the same code hash."""
    try:
        return "\n".join(decode((root / path).read_bytes(), path).splitlines())
    except OSError as error:
        raise ProjectError(Problem(path, None, f"cannot be read: {error.strerror}.")) from None


def tables_mentioned(file: Path) -> set[str]:
    """Returns all that could be a table's name in a file that cannot be parsed."""
    with suppress(OSError):
        return set(re.findall(r"\w+\.\w+", file.read_text("utf-8", errors="replace").lower()))
    return set()


def decode(content: bytes, path: str) -> str:
    try:
        return content.decode(unicode_form(content[:4]))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ProjectError(Problem(path, line, "this line is not UTF-8. Save the file as UTF-8.")) from None
