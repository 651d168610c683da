"""Prints a preview: for a terminal, for a pull request, or as JSON."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from headwater.cli.output.printing import fail, say, text
from headwater.cli.output.rows import print_json, print_table
from headwater.errors import count, first_few
from headwater.preview.documents import CollectionChange
from headwater.preview.summary import CheckResult, Summary
from headwater.preview.tables import Example, Move, TableChange
from headwater.privacy.masks import MaskedRow
from headwater.reports.formatting import format_value
from headwater.tables.versions import pending_name

_MOST_COLUMNS = 6
"""In the examples, besides the key."""
_MOST_FIELDS = 20
_COMMENT_LENGTH = 65_000
"""GitHub takes 65,536 characters."""
_RESULTS = {"failed": "would fail", "doubted": "would be doubted", "warned": "would warn"}


@dataclass(frozen=True)
class _Grid:
    columns: list[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class _Section:
    title: str
    lines: Sequence[str] = ()
    grids: Sequence[_Grid] = ()
    style: str = "bold"


def print_preview(summary: Summary, output: str) -> None:
    if output == "json":
        print_json(asdict(summary))
    elif output == "markdown":
        print("\n\n".join(_markdown(summary)))
    else:
        for section in (*_tables(summary), *_failures(summary), *_collections(summary), *_remarks(summary)):
            _print_section(section)
        say(_headline(summary), "red" if summary.would_fail else "")


def print_failures(summary: Summary) -> None:
    for section in _failures(summary):
        fail("\n".join([section.title, *section.lines]))


def _headline(summary: Summary) -> str:
    documents = sum(each.added + each.changed + each.removed for each in summary.documents.values())
    changes = f"{count(len(summary.tables), 'table', 'tables')} and {count(documents, 'document', 'documents')}"
    if summary.would_fail:
        return f"The run would fail, and change {changes}."
    if not summary.tables and not documents:
        if summary.unselected:
            return "No selected table would change."
        return "Nothing that could be previewed would change." if summary.not_previewed else "Nothing would change."
    return f"{changes} would change."


def _tables(summary: Summary) -> list[_Section]:
    empty = [name for name, change in summary.tables.items() if change.is_new and not change.rows]
    sections = [_table(name, change) for name, change in summary.tables.items() if name not in empty]
    return [*sections, _Section("New tables with no rows", [", ".join(empty)])] if empty else sections


def _collections(summary: Summary) -> list[_Section]:
    return [_collection(name, change) for name, change in summary.documents.items()]


def _remarks(summary: Summary) -> Iterator[_Section]:
    if summary.notices:
        yield _Section("Also", summary.notices)
    if summary.not_previewed:
        yield _Section("Not previewed", summary.not_previewed)


def _failures(summary: Summary) -> Iterator[_Section]:
    for each in summary.checks:
        style = "yellow" if each.result == "warned" else "red"
        yield _Section(
            f"{each.table}: a check {_RESULTS[each.result]}", [each.message, *_next_steps(each)], style=style
        )
    for failure in summary.failures:
        yield _Section(f"{failure.dag}: {failure.task} would fail", [failure.message], style="red")


def _next_steps(check: CheckResult) -> Iterator[str]:
    if check.result != "warned":
        yield f'To see the new rows: headwater preview --sql "select * from {pending_name(check.table)}"'
    if check.result == "doubted":
        yield "To see what accepting it would do: headwater preview --accept"


def _table(name: str, change: TableChange) -> _Section:
    if change.rows is None:
        return _Section(f"{name}: dropped, with its {count(change.removed, 'row', 'rows')}")
    what = "a new table" if change.is_new else _counts(change) or "none changed"
    columns = [[column, each.changed, _format_move(each.largest_move)] for column, each in change.columns.items()]
    grids = [_Grid(["column", "changed", "largest move"], columns), _examples(change)]
    title = f"{name}: {count(change.rows, 'row', 'rows')}, {what}"
    return _Section(title, list(_reshaping(change)), [each for each in grids if each.rows])


def _counts(change: TableChange | CollectionChange) -> str:
    counts = {"added": change.added, "changed": change.changed, "removed": change.removed}
    return ", ".join(f"{number:,} {word}" for word, number in counts.items() if number)


def _reshaping(change: TableChange) -> Iterator[str]:
    if change.key_was is not None:
        yield f"has a new key: {', '.join(change.key)}"
    for verb, columns in (("has" if change.is_new else "gains", change.columns_gained), ("loses", change.columns_lost)):
        if columns:
            yield f"{verb} {', '.join(f'{name} ({kind})' for name, kind in columns.items())}"
    yield from (f"retypes {name} from {was} to {now}" for name, (was, now) in change.columns_retyped.items())


def _format_move(move: Move | None) -> str:
    if move is None:
        return ""
    share = f" ({(float(move.now) - float(move.was)) / abs(float(move.was)):+.2%})" if move.was else ""
    key = ", ".join(map(format_value, move.key.values()))
    return f"{format_value(move.was)} → {format_value(move.now)}{share} at {key}"


def _examples(change: TableChange) -> _Grid:
    """Shows the columns that change or, if none do, the first ones."""
    rows = [(label, row) for example in change.examples for label, row in _labelled(example)]
    of_note = [*change.columns, *change.columns_retyped, *change.columns_gained, *change.columns_lost]
    others = [] if of_note and not change.added + change.removed else [name for _, row in rows for name in row]
    shown = [name for name in dict.fromkeys([*of_note, *others]) if name not in change.key][:_MOST_COLUMNS]
    columns = [*change.key, *shown]
    return _Grid(["", *columns], [[label, *(row.get(name, "") for name in columns)] for label, row in rows])


def _labelled(example: Example) -> list[tuple[str, MaskedRow]]:
    if example.was and example.now:
        return [("was", example.was), ("now", example.now)]
    return [("added", example.now)] if example.now else [("removed", each) for each in (example.was,) if each]


def _collection(name: str, change: CollectionChange) -> _Section:
    rows = [[field, each.changed, each.document, each.was, each.now] for field, each in change.fields.items()]
    lines = [f"under {first_few(change.roots, 10)}"]
    if len(rows) > _MOST_FIELDS:
        lines.append(f"{len(rows):,} fields change. These are the first {_MOST_FIELDS}, and --format json has all.")
    grid = _Grid(["field", "documents", "such as", "was", "now"], rows[:_MOST_FIELDS])
    return _Section(f"Documents in {name}: {_counts(change)}", lines, [grid] if rows else [])


def _print_section(section: _Section) -> None:
    say(section.title, section.style)
    for line in section.lines:
        say(textwrap.indent(line, "  "))
    for grid in section.grids:
        print_table(grid.columns, grid.rows, indent=2)
        say("")
    if not section.grids:
        say("")


def _markdown(summary: Summary) -> Iterator[str]:
    """All that comes from the project or its data is code, so that none of it can be a link, a mention or markup."""
    yield f"### Preview: {_headline(summary)}"
    # What matters most comes first, since there may be no room for the rest.
    sections = [*_failures(summary), *_collections(summary), *_remarks(summary), *_tables(summary)]
    room, left_out = _COMMENT_LENGTH, 0
    for block in map(_as_markdown, sections):
        if len(block) > room:
            left_out += 1
        else:
            room -= len(block) + 2
            yield block
    if left_out:
        yield f"There is no room here for {count(left_out, 'more section', 'more sections')}. Run `headwater preview`."


def _as_markdown(section: _Section) -> str:
    blocks = [f"**{_code(section.title)}**"]
    if section.lines:
        lines = text("\n".join(section.lines)).plain
        fence = _backticks(lines, at_least=3)
        blocks.append(f"{fence}text\n{lines}\n{fence}")
    for grid in section.grids:
        rows = [map(_cell, grid.columns), ["---"] * len(grid.columns), *(map(_cell, row) for row in grid.rows)]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join(blocks)


def _cell(value: object) -> str:
    return _code(format_value(value)).replace("|", "\\|")


def _code(value: str) -> str:
    """
    >>> print(_code("a `b`\\n@all"))
    `` a `b` @all ``
    """
    plain = " ".join(text(value).plain.split())
    fence = _backticks(plain, at_least=1)
    padding = " " if "`" in plain else ""
    return f"{fence}{padding}{plain}{padding}{fence}" if plain else ""


def _backticks(content: str, *, at_least: int) -> str:
    return "`" * max([at_least, *(len(each) + 1 for each in re.findall("`+", content))])
