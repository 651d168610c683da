"""Puts the page together. Data reaches it as JSON alone, and its scripts write it only as text."""

import base64
import hashlib
import json
from collections.abc import Callable
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from headwater.dashboard.operations import read_operations
from headwater.dashboard.served import read_market
from headwater.errors import describe
from headwater.files import write_whole
from headwater.project.loading import Project
from headwater.project.settings import DEMO, DEMO_FOLDER
from headwater.releases.ledger import now
from headwater.services.profile import Services

_SCRIPTS = ("elements.js", "operations.js", "market.js", "main.js")


def chart_library() -> str:
    return (files("plotly") / "package_data/plotly.min.js").read_text("utf-8")


def read_data(open_project: Callable[[], tuple[Project, Services]], profile: str) -> dict[str, Any]:
    """A part that cannot be read says why, and the other is still shown."""
    data: dict[str, Any] = {"profile": profile, "is_simulated": profile == DEMO, "read_at": now()}
    for name, read in (("operations", read_operations), ("market", read_market)):
        try:
            data[name] = read(*open_project())
        except Exception as error:
            data[name] = {"error": describe(error)}
    return data


def render(data: dict[str, Any], library_url: str | None = None) -> str:
    """Without an address for the chart library, the page holds that too."""
    own = files(__package__) / "static"
    scripts = ["\n".join((own / name).read_text("utf-8") for name in _SCRIPTS)]
    if library_url is None:
        scripts.insert(0, chart_library())
    hashes = (base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts)
    return Template((own / "page.html").read_text("utf-8")).substitute(
        allowed_scripts=" ".join([*(["'self'"] if library_url else []), *(f"'sha256-{each}'" for each in hashes)]),
        style=(own / "style.css").read_text("utf-8"),
        data=json.dumps(data | {"is_live": library_url is not None}, default=_spelled).replace("<", "\\u003c"),
        library=f'<script src="{library_url}"></script>' if library_url else "",
        scripts="".join(f"<script>{each}</script>" for each in scripts),
    )


def _spelled(moment: datetime) -> str:
    return f"{moment.isoformat(timespec='seconds')}Z"


def write_report(
    project: Project, services: Services, profile: str, file: Path | None = None
) -> tuple[Path, list[str]]:
    """Returns the file, and why any part of it is missing."""
    file = file or Path(DEMO_FOLDER if profile == DEMO else "data", "report.html")
    if (project.root / file).is_dir():
        file /= "report.html"
    data = read_data(lambda: (project, services), profile)
    write_whole(project.root / file, render(data).encode())
    return file, [data[name]["error"] for name in ("operations", "market") if "error" in data[name]]
