"""Puts the page together. Data reaches it as JSON alone, and its scripts write it only as text."""

import base64
import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from functools import partial
from importlib.resources import files
from string import Template
from typing import Any

from headwater import clock
from headwater.dashboard.operations import read_operations
from headwater.dashboard.tabs import read_tabs
from headwater.errors import describe
from headwater.lineage.catalog import read_catalog
from headwater.project.loading import Project
from headwater.project.settings import DEMO
from headwater.stores.profile import Services

Data = dict[str, Any]
_ESCAPED_BRACKET = "\\u003c"
"""In JSON on a page, `<` could end the script."""
_SCRIPTS = ("elements", "charts", "graph", "places", "operations", "dag", "catalog", "contents", "main")


def chart_library() -> str:
    return (files("plotly") / "package_data/plotly.min.js").read_text("utf-8")


def read_data(open_project: Callable[[], tuple[Project, Services]], profile: str, *, is_offline: bool) -> Data:
    """A part that cannot be read says why, and the others are still shown."""
    readers: dict[str, Callable[[Project, Services], Data]] = {
        "operations": partial(read_operations, is_offline=is_offline),
        "catalog": lambda project, _: {"entries": list(map(asdict, read_catalog(project).values()))},
        "tabs": read_tabs,
    }
    data: Data = {"profile": profile, "is_simulated": profile == DEMO, "read_at": clock.now()}
    for name, read in readers.items():
        try:
            data[name] = read(*open_project())
        except Exception as error:
            data[name] = {"error": describe(error)}
    return data


def render(data: Data, airflow_path: str | None = None) -> str:
    """Given the path that Airflow is served under, the page is a live one. Otherwise it holds all that it needs."""
    is_live = airflow_path is not None
    scripts = ["\n".join([_own_views(data), *(_static(f"{name}.js") for name in _SCRIPTS)])]
    if not is_live:
        scripts.insert(0, chart_library())
    hashes = (base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts)
    own_server = "'self'" if is_live else ""
    return Template(_static("page.html")).substitute(
        allowed_scripts=" ".join([own_server, *(f"'sha256-{each}'" for each in hashes)]).strip(),
        allowed_requests=own_server or "'none'",
        style=_static("style.css"),
        data=as_json(data | {"is_live": is_live, "airflow_path": airflow_path}).replace("<", _ESCAPED_BRACKET),
        library='<script src="plotly.js"></script>' if is_live else "",
        scripts="".join(f"<script>{each}</script>" for each in scripts),
    )


def _own_views(data: Data) -> str:
    """Each tab's script gets a scope of its own, so that its names clash with no other's."""
    views = (
        f"{json.dumps(title).replace('<', _ESCAPED_BRACKET)}: () => {{\n{tab['script']}\nreturn view;\n}}"
        for title, tab in data["tabs"].get("by_title", {}).items()
        if "script" in tab
    )
    return f"const OWN_VIEWS = {{{', '.join(views)}}};"


def as_json(data: Data) -> str:
    return json.dumps(data, default=_formatted)


def _formatted(moment: datetime) -> str:
    return f"{moment.isoformat(timespec='seconds')}Z"


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text("utf-8")
