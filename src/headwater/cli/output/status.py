"""Prints `headwater status`."""

import json
import textwrap

from rich.text import Text

from headwater import clock
from headwater.cli.output.printing import out, say, text
from headwater.errors import format_duration
from headwater.reports.status import UnitStatus

_STYLES = {"fresh": "green", "failed": "red", "broken": "red"}


def print_status(units: list[UnitStatus], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps([_record(each) for each in units], indent=2, ensure_ascii=False))
        return
    width = max((len(each.unit) for each in units), default=0)
    for each in units:
        at = each.released_at
        age = f"release {each.release}, {format_duration(clock.now() - at)} ago" if at else "no release"
        state = text(f"{each.state:<8}", _STYLES.get(each.state, "yellow" if each.needs_attention else ""))
        out.print(Text("  ").join([text(f"{each.unit:<{width}}", "bold"), state, text(age)]), soft_wrap=True)
        for lines, style in ((each.reasons, ""), (each.notices, "dim")):
            for line in lines:
                say(textwrap.indent(line, "    "), style)


def _record(status: UnitStatus) -> dict[str, object]:
    at = status.released_at
    return status.as_record() | {
        "released_at": f"{at.isoformat(timespec='seconds')}Z" if at else None,
        "age_seconds": round((clock.now() - at).total_seconds()) if at else None,
    }
