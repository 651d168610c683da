"""The dashboard's Market tab. It reads the served indices as an app would: each root, and then its snapshot."""

from importlib.resources import files
from typing import Any

from headwater.extensions import Served, Tab

MAX_INDICES = 30
_PARTS = ("constituents", "sectors", "performance")


def market_tab(served: Served) -> Tab | None:
    names = sorted(served.control["snapshots"])
    paths = (f"{served.collection}/{name}" for name in names[:MAX_INDICES])
    indices = [_index(served, path, root) for path in paths if (root := served.document(path))]
    content = {
        "unit": served.dag,
        "control": served.control,
        "left_out_count": max(len(names) - MAX_INDICES, 0),
        "indices": indices,
    }
    return Tab((files(__package__) / "dashboard.js").read_text("utf-8"), content) if indices else None


def _index(served: Served, path: str, root: dict[str, Any]) -> dict[str, Any]:
    parts = {name: list(served.documents_in(f"{path}/snapshots/{root['snapshot']}/{name}").values()) for name in _PARTS}
    days = sorted((day for year in parts.pop("performance") for day in year["days"]), key=lambda day: day["date"])
    series = {name: [day.get(name) for day in days] for name in ("date", "level", "gross_level", "drawdown")}
    return {"factsheet": root, "series": series, **parts}
