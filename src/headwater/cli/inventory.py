"""Prints `headwater inventory`."""

import json
import re
from collections import defaultdict

from headwater.cli.printing import say
from headwater.cli.rows import print_table
from headwater.errors import count
from headwater.inventory.links import Edge
from headwater.inventory.report import Report

_ARROWS = {"asset": "-->", "sensor": "-.->", "trigger": "==>"}


def print_inventory(report: Report, output: str) -> None:
    {"table": _table, "json": _json, "mermaid": _mermaid}[output](report)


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


def _json(report: Report) -> None:
    def flat(each: object) -> dict[str, object]:
        fields = dict(vars(each))
        return {**vars(fields.pop("place")), **fields}

    found = {
        "dags": [{**vars(place), "dag": name} for name, place in report.dags.items()],
        "edges": list(map(flat, report.edges)),
        "longest_chain": report.longest_chain,
        "findings": list(map(flat, report.findings)),
        "unresolved": [{**vars(place), "message": message} for place, message in report.unresolved],
    }
    print(json.dumps(found, indent=2))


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
