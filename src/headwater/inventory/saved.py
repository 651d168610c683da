"""An inventory as JSON, and the figures by which two of them are compared."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from headwater.errors import UsageError
from headwater.inventory.history import History
from headwater.inventory.report import Report

Saved = dict[str, Any]


def as_saved(report: Report, history: History | None) -> Saved:
    def flat(each: object) -> dict[str, object]:
        fields = dict(vars(each))
        return {**vars(fields.pop("place")), **fields}

    return {
        "dags": [{**vars(place), "dag": name} for name, place in report.dags.items()],
        "edges": list(map(flat, report.edges)),
        "longest_chain": report.longest_chain,
        "findings": list(map(flat, report.findings)),
        "unresolved": [{**vars(place), "message": message} for place, message in report.unresolved],
        **({"history": asdict(history)} if history else {}),
    }


def read_saved(file: Path) -> Saved:
    try:
        saved: Saved = json.loads(file.read_bytes())
        _measures(saved)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not what `inventory --format json` writes"
        raise UsageError(f"{file} cannot be compared: {why}.") from None
    return saved


def side_by_side(before: Saved, after: Saved) -> list[tuple[str, float | None, float | None]]:
    """A kind of link or finding that one lacks has none. Runs that one lacks are not known."""
    sides = [_measures(before), _measures(after)]
    counts = {name: None for each, _ in sides for name in each}
    figures = {name: None for _, each in sides for name in each}
    return [(name, sides[0][0].get(name, 0), sides[1][0].get(name, 0)) for name in counts] + [
        (name, sides[0][1].get(name), sides[1][1].get(name)) for name in figures
    ]


def dag_names(saved: Saved) -> set[str]:
    return {each["dag"] for each in saved["dags"]}


def _measures(saved: Saved) -> tuple[dict[str, float], dict[str, float]]:
    """Returns the figures of the code, and of the runs."""
    links = {(each["upstream"], each["downstream"], each["kind"]) for each in saved["edges"]}
    of_code: dict[str, float] = {
        "DAGs": len(dag_names(saved)),
        "longest chain": len(saved["longest_chain"]),
        **Counter(sorted(f"links by {kind}" for _, _, kind in links)),
        **Counter(sorted(f"findings of {each['kind']}" for each in saved["findings"])),
    }
    history = saved.get("history", {})

    def total(name: str) -> float:
        return float(sum(each[name] for each in history.get("dags", {}).values()))

    if not (runs := total("run_count")):
        return of_code, {}
    return of_code, {
        "runs a day": round(runs / history["days"], 1),
        "runs that failed, %": round(100 * total("failed_run_count") / runs, 1),
        "runs with a retry, %": round(100 * total("retried_run_count") / runs, 1),
        "minutes in sensors a day": round(total("total_sensor_minutes") / history["days"], 1),
        "critical path, minutes": history["critical_path_minutes"],
    }
