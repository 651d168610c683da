"""include/accepted.yaml: files that count as accepted wherever they are delivered, by their checksums."""

from pathlib import Path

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
