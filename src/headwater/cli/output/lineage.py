"""Prints `headwater lineage` and `headwater why`."""

from collections.abc import Iterator, Mapping

from headwater.cli.output.printing import say
from headwater.errors import count, first_few
from headwater.lineage.behind import Behind
from headwater.lineage.graph import Related
from headwater.lineage.versions import Version
from headwater.lineage.why import Story
from headwater.project.declarations.bronze_tables import PROVENANCE
from headwater.reports.formatting import format_value

_ROWS_SHOWN = 5
_COLUMNS_SHOWN = 8
_EDIT_LINES_SHOWN = 10


def print_related(related: Related) -> None:
    say(related.name, "bold")
    if related.description:
        say(related.description.strip())
    if related.tables_read and not related.upstream[related.name]:
        say(f"It comes from no column. It is a constant, or counts rows of {', '.join(related.tables_read)}.")
    for title, edges in (("Comes from", related.upstream), ("Goes into", related.downstream)):
        if edges[related.name]:
            say(f"\n{title}", "bold")
            say("\n".join(_tree(related.name, edges, {related.name}, "  ")))
    if related.rows_from:
        say("\nWhich rows there are, and so its values, also depend on", "bold")
        say(f"  {first_few(related.rows_from, 20)}")
    if related.decides_rows_of:
        say("\nIt decides which rows there are, and so can change any value, in", "bold")
        say(f"  {', '.join(related.decides_rows_of)}")


def _tree(name: str, edges: Mapping[str, list[str]], shown: set[str], indent: str) -> Iterator[str]:
    for each in edges[name]:
        is_repeated = each in shown and bool(edges[each])
        yield f"{indent}{each}{' (see above)' if is_repeated else ''}"
        if each not in shown:
            shown.add(each)
            yield from _tree(each, edges, shown, f"{indent}  ")


def print_story(story: Story) -> None:
    say(f"{story.table} {_format_row(story.key)}", "bold")
    for version in story.versions:
        say("\n".join(_version(version, story)))
    if story.behind:
        say("\nBehind it", "bold")
    for each in story.behind:
        say("\n".join(_behind(each)))


def _version(version: Version, story: Story) -> Iterator[str]:
    yield f"  {version.unit} release {version.release}, {version.committed_at:%Y-%m-%d %H:%M:%S} UTC: {version.change}"
    own = {name: each for name, each in version.values.items() if name not in story.key and name not in PROVENANCE}
    if version.change == "changed":
        now = {name: _on_one_line(each) for name, each in own.items()}
        was = {name: _on_one_line(each) for name, each in version.was.items() if name not in PROVENANCE}
        yield "    " + ", ".join(f"{name} {each} → {now.get(name, 'no such column')}" for name, each in was.items())
    elif own:
        yield f"    {_format_row(own)}"
    if version.causes:
        yield f"    from {'one or more of: ' if version.causes[1:] else ''}{'; '.join(version.causes)}"
    yield from (f"      {line}" for line in version.edit[:_EDIT_LINES_SHOWN])


def _behind(found: Behind) -> Iterator[str]:
    what = count(found.row_count, "row", "rows") if found.row_count else "no row is joined"
    if found.is_aggregated and found.row_count > 1:
        what += ", taken together, so each is a candidate"
    if found.other_candidates:
        what += f". Through a window or a subquery, other candidates: up to {found.other_candidates:,}"
    yield f"  {found.table}, release {found.release}: {what}"
    for row in found.rows[:_ROWS_SHOWN]:
        own = {name: row[name] for name in (*found.key, *row) if name not in PROVENANCE}
        place = (
            f"  ({row['_file']}, line {row['_line']})" if "_file" in row and found.table.startswith("bronze.") else ""
        )
        yield f"    {_format_row(own)}{place}"
    if found.row_count > _ROWS_SHOWN:
        followed = "" if len(found.rows) == found.row_count else f". Only the last {len(found.rows)} are followed"
        yield f"    and {found.row_count - _ROWS_SHOWN:,} more{followed}"
    if found.is_opaque:
        yield "    It was built by Python, dbt, Dataform or SQL that was not kept, so the rows behind it are not known."


def _format_row(row: Mapping[str, object]) -> str:
    return first_few([f"{name}={_on_one_line(value)}" for name, value in row.items()], _COLUMNS_SHOWN)


def _on_one_line(value: object) -> str:
    return "\\n".join(format_value(value).splitlines())
