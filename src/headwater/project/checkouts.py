"""A checkout is one copy of a project's files: where it lies and, if it is in git, which commit it has."""

import socket
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from headwater.project.loading import Project
from headwater.project.settings import SETTINGS_FILE
from headwater.project.spec import digest

DEPLOYED_FILE = "checkout.json"
"""A deployed copy of the project has no repository, so this file says which commit it was made from."""
_DEPLOYED = "the deployed project"
_CODE = ("include", SETTINGS_FILE)
_DELETED = ""


@dataclass(frozen=True)
class Checkout:
    place: str
    commit: str | None = None
    local_edits: dict[str, str] = field(default_factory=dict)
    """The files that differ from the commit, by their paths in the project, with git's id of each one's content."""
    settings: str = ""
    """A hash of the settings that decide what a warehouse holds: where the day begins, and what is pruned."""

    def __str__(self) -> str:
        commit = f" at commit {self.commit[:8]}" if self.commit else ""
        return f"{self.place}{commit}{' with local edits' if self.local_edits else ''}"


def is_deployed(root: Path) -> bool:
    return (root / DEPLOYED_FILE).is_file()


def checkout_of(project: Project) -> Checkout:
    used_by_models = {each.path for model in project.models for each in model.included}
    outside = sorted(path for path in used_by_models if not path.startswith("include/"))
    return replace(_checkout_at(project.root, outside), settings=settings_of(project))


def settings_of(project: Project) -> str:
    return digest(project.settings.timezone, project.settings.retention.model_dump())


def _checkout_at(root: Path, other_code: Sequence[str] = ()) -> Checkout:
    if is_deployed(root):
        return decode((root / DEPLOYED_FILE).read_text("utf-8"))
    place = f"{socket.gethostname()}:{root}"
    if not _git(root, "ls-tree", "HEAD", "--", SETTINGS_FILE):  # there is no repository, or it lacks the project
        return Checkout(place)
    return Checkout(place, (_git(root, "rev-parse", "HEAD") or "").strip(), _local_edits(root, [*_CODE, *other_code]))


def as_deployed(root: Path) -> bytes:
    """Returns the content of the file that goes with a deployed copy of this checkout."""
    return encode(replace(_checkout_at(root), place=_DEPLOYED)).encode()


def descends_from(root: Path, released: Checkout) -> bool:
    """Returns whether the history of the checkout at `root` has that one's commit, and also its local edits."""
    if not released.commit or _git(root, "merge-base", "--is-ancestor", released.commit, "HEAD") is None:
        return False
    options = ("--format=", "--raw", "--relative", "--no-abbrev", "--no-renames", "-m", "-z")
    listing = (
        _git(root, "log", *options, f"{released.commit}..HEAD", "--", *released.local_edits)
        if released.local_edits
        else ""
    )
    parts = (listing or "").split("\0")
    committed = set()
    for change, path in zip(parts[::2], parts[1::2], strict=False):
        *_, content, status = change.split()
        committed.add((path, _DELETED if status == "D" else content))
    return committed.issuperset(released.local_edits.items())


def encode(checkout: Checkout) -> str:
    return msgspec.json.encode(checkout).decode()


def decode(text: str) -> Checkout:
    return msgspec.json.decode(text, type=Checkout)


def _local_edits(root: Path, code: Sequence[str]) -> dict[str, str]:
    changed = _git(root, "diff", "--name-only", "--relative", "--no-renames", "-z", "HEAD", "--", *code)
    new = _git(root, "ls-files", "--others", "--exclude-standard", "--exclude=__pycache__", "-z", "--", *code)
    paths = sorted(set(filter(None, f"{changed or ''}{new or ''}".split("\0"))))
    present = [path for path in paths if (root / path).is_file()]
    contents = (_git(root, "hash-object", "--", *present) or "").split() if present else []
    return dict.fromkeys(paths, _DELETED) | dict(zip(present, contents, strict=False))


def _git(root: Path, *arguments: str) -> str | None:
    """Returns git's output, or None if it fails or is not installed."""
    command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
    try:
        return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
