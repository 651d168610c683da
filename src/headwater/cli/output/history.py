"""Prints `headwater history`."""

import json
from dataclasses import asdict
from datetime import datetime

from headwater.cli.output.printing import note, say
from headwater.cli.output.rows import print_rows
from headwater.errors import count
from headwater.reports.history import Entry, Trace


def print_entries(entries: list[Entry], *, as_json: bool) -> None:
    if as_json:
        _print_json([asdict(each) for each in entries])
        return
    if not entries:
        note("No releases yet.")
        return
    rows = [
        {
            "DAG": each.unit,
            "N": each.release,
            "committed (UTC)": f"{each.committed_at:%Y-%m-%d %H:%M:%S}",
            "cause": _cause(each) + (f"\n{each.publish_id}" if each.publish_id else ""),
            "s": round(each.duration_seconds, 1),
            # A serving DAG has no rows of its own.
            **{
                name: getattr(each, f"{name}_count") if not each.unit.startswith("serve_") else ""
                for name in ("added", "changed", "removed")
            },
            "checks": _checks(each),
            "pins": "\n".join(f"{unit}@{number}" for unit, number in each.pins.items() if number),
        }
        for each in entries
    ]
    columns = [name for name in rows[0] if any(row[name] != "" for row in rows)]
    print_rows(columns, [[row[name] for name in columns] for row in rows], "table")


def _cause(entry: Entry) -> str:
    if entry.accepted_by:
        return f"accepted by {entry.accepted_by}"
    return f"rollback to {entry.rolled_back_to}" if entry.rolled_back_to else entry.cause


def _checks(entry: Entry) -> str:
    warned = f", {entry.warning_count} warned" if entry.warning_count else ""
    return f"{entry.check_count - entry.warning_count} passed{warned}" if entry.check_count else ""


def print_trace(trace: Trace, limit: int, *, as_json: bool, indent: str = "") -> None:
    if as_json:
        _print_json(asdict(trace))
        return
    entry = trace.entry
    say(
        f"{indent}{entry.unit} release {entry.release}, {entry.committed_at:%Y-%m-%d %H:%M:%S} UTC, {_cause(entry)}",
        "bold",
    )
    for each in trace.inputs:
        print_trace(each, limit, as_json=False, indent=f"{indent}  ")
    for file in trace.files[:limit]:
        rows = "refused" if file["error"] else f"{count(file['valid_count'], 'row', 'rows')} to {file['table']}"
        say(f"{indent}  {file['path']}, received {file['received_at']:%Y-%m-%d %H:%M:%S}: {rows}")
        say(f"{indent}    {file['stored_at'] or 'not kept'}", "dim")
    if len(trace.files) > limit:
        say(f"{indent}  and {len(trace.files) - limit:,} earlier. Use --limit or --json for all.", "dim")


def _print_json(value: object) -> None:
    def formatted(moment: datetime) -> str:
        return f"{moment.isoformat()}Z"

    print(json.dumps(value, indent=2, ensure_ascii=False, default=formatted))
