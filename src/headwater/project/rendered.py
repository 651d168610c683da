"""What `headwater render` last noted beside each DAG file. It tells what a project was before a mistake came in."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec


@dataclass(frozen=True)
class RenderedDag:
    path: str = ""
    """The file or folder that defines the DAG."""
    owns: list[str] = field(default_factory=list)


def rendered_dags(root: Path) -> dict[str, RenderedDag]:
    found = {}
    for file in root.glob("dags/*/*.json"):
        with suppress(msgspec.DecodeError):  # a team may keep other files there
            found[file.stem] = msgspec.json.decode(file.read_bytes(), type=RenderedDag)
    return found
