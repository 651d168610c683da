"""What people have accepted in the project's own files. Version 0.2 listed doubted files in include/accepted.yaml."""

import io
from pathlib import Path

from ruamel.yaml import YAML

from headwater.files import write_whole
from headwater.project.files import read_text
from headwater.project.spec import Spec, parse_yaml

ACCEPTED_FILES = "include/accepted.yaml"


class _File(Spec):
    path: str
    checksum: str


class _Accepted(Spec):
    files: list[_File] | None = None


def accepted_checksums(root: Path) -> frozenset[str]:
    """By content, so that accepting one file accepts no later file of that name."""
    if not (root / ACCEPTED_FILES).exists():
        return frozenset()
    files = parse_yaml(_Accepted, read_text(root, ACCEPTED_FILES), ACCEPTED_FILES).spec.files
    return frozenset(each.checksum for each in files or ())


def append_entries(root: Path, path: str, key: str, entries: list[dict[str, object]]) -> None:
    """Adds to a list in a YAML file, and keeps the comments that people have put there."""
    yaml = YAML()
    yaml.preserve_quotes = True
    text = read_text(root, path) if (root / path).exists() else ""
    document, written = yaml.load(text), io.StringIO()
    if document is None:  # nothing but comments
        document = {}
        written.write(text and f"{text}\n")
    document[key] = document.get(key) or []
    document[key].extend(entries)
    yaml.dump(document, written)
    write_whole(root / path, written.getvalue().encode())
