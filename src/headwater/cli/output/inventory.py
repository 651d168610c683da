"""Prints `headwater inventory`."""

import json
import re
from collections import defaultdict
from decimal import Decimal

from headwater.cli.output.printing import note, say
from headwater.cli.output.rows import print_rows, print_table
from headwater.errors import count, first_few
from headwater.inventory.history import History
from headwater.inventory.links import Edge
from headwater.inventory.report import Report
from headwater.inventory.saved import Saved, as_saved, dag_names, side_by_side

_ARROWS = {"asset": "-->", "sensor": "-.->", "trigger": "==>", "marker": "-.-"}


def print_inventory(report: Report, history: History | None, output: str) -> None:
    if output == "json":
        print(json.dumps(as_saved(report, history), indent=2))
    elif output == "mermaid":
        _mermaid(report)
    else:
        _table(report)
        if history:
            _runs(history)


def _grouped(report: Report) -> dict[tuple[str, str, str], list[Edge]]:
    """Several Assets between two DAGs are one edge to the eye."""
    found: dict[tuple[str, str, str], list[Edge]] = defaultdict(list)
    for each in report.edges:
        found[each.upstream, each.downstream, each.kind].append(each)
    return found


def _label(edges: list[Edge]) -> str:
    return edges[0].via + (f" and {len(edges) - 1} more" if edges[1:] else "")


def _table(report: Report) -> None:
    if edges := [(*ends, _label(alike), alike[0].place) for ends, alike in _grouped(report).items()]:
        print_table(["upstream", "downstream", "by", "via", "where"], edges, limit=None)
    if report.longest_chain:
        say(f"\nLongest chain, of {len(report.longest_chain)}: {' -> '.join(report.longest_chain)}\n", "bold")
    for each in report.findings:
        say(f"{each.place}: {each.kind}: {each.dag}: {each.message}")
    for place, message in report.unresolved:
        say(f"{place}: unresolved: {message}", "yellow")
    totals = (
        count(len(report.dags), "DAG", "DAGs"),
        count(len(edges), "link", "links"),
        count(len(report.findings), "finding", "findings"),
    )
    say(
        "\n" * bool(report.findings or report.unresolved)
        + f"{', '.join(totals)}, {len(report.unresolved):,} unresolved.",
        "bold",
    )


def _runs(history: History) -> None:
    if not history.dags:
        say(f"\nNo DAG has finished a run there in {count(history.days, 'day', 'days')}.", "yellow")
        return
    say(f"\nThe last {count(history.days, 'day', 'days')}. Minutes are those of the median run.", "bold")
    rows = [
        (
            name,
            each.run_count,
            round(100 * each.failed_run_count / each.run_count),
            round(100 * each.retried_run_count / each.run_count),
            *(Decimal(f"{minutes:.1f}") for minutes in (each.minutes, each.sensor_minutes, each.work_minutes)),
        )
        for name, each in history.dags.items()
    ]
    print_table(["DAG", "runs", "failed %", "retried %", "minutes", "in sensors", "at work"], rows, limit=None)
    say(f"\nCritical path, {history.critical_path_minutes:.1f} minutes of work: {' -> '.join(history.critical_path)}")
    first = history.domains[0]
    if first.sensor_minutes_a_day or first.failed_run_count:
        failed = count(first.failed_run_count, "failed run", "failed runs")
        say(f"Move first: {first_few(first.dags, 10)}.", "bold")
        say(f"That is {first.sensor_minutes_a_day:,.1f} minutes a day in sensors, and {failed}.")


def print_comparison(before: Saved, after: Saved, output: str) -> None:
    print_rows(["measure", "before", "after"], side_by_side(before, after), output)
    for word, names in (("Gone", dag_names(before) - dag_names(after)), ("New", dag_names(after) - dag_names(before))):
        if names:
            note(f"{word}: {first_few(sorted(names), 20)}")


def _mermaid(report: Report) -> None:
    edges = _grouped(report)
    ids = {
        name: f"d{at}" for at, name in enumerate(sorted({*report.dags, *(end for each in edges for end in each[:2])}))
    }
    print("flowchart LR")
    for name, node in ids.items():
        print(f'    {node}["{_escaped(name)}{" (missing)" * (name not in report.dags)}"]')
    for (upstream, downstream, kind), alike in edges.items():
        print(f'    {ids[upstream]} {_ARROWS[kind]}|"{kind}: {_escaped(_label(alike))}"| {ids[downstream]}')
    for place, message in report.unresolved:
        print(f"    %% unresolved: {_escaped(f'{place}: {message}')}")


def _escaped(text: str) -> str:
    """
    >>> _escaped('a"] <b>')
    'a#34;#93; #60;b#62;'
    """
    return re.sub(r"[^\w ./:,'-]", lambda found: f"#{ord(found[0])};", text)
