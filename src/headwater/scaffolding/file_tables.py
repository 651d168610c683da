"""Reads all of a file, and proposes the table for it: its columns, their types and a key."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, combinations
from pathlib import Path

import pyarrow as pa

from headwater.engines.embedded import embedded
from headwater.engines.interface import Transaction, quote, quote_all
from headwater.errors import DataError
from headwater.ingest.files.inbox import MAX_MEGABYTES
from headwater.ingest.formats.any_file import open_grid
from headwater.ingest.formats.grid import Grid
from headwater.ingest.formats.partitions import partition_values
from headwater.ingest.values import headers
from headwater.ingest.values.cells import declared_cells
from headwater.project.declarations.bronze_tables import MAX_KEY_LENGTH, SourceTable
from headwater.project.declarations.columns import Column
from headwater.project.spec import Origin, checked
from headwater.scaffolding import column_types
from headwater.scaffolding.column_types import Proposal
from headwater.scaffolding.new_files import NewColumn, NewTable, snake_case
from headwater.sql.query import Relation

_ID = re.compile(r"(^|_)(id|uuid|key|code|no|number|sku|line)$")
_CODE = re.compile(
    r"(^|_)(zip|zipcode|postcode|plz|phone|tel|mobile|fax|code|sku|ean|upc|isbn|account)(_(no|number))?$"
)
_MOST_IN_PAIRS = 6
_MIXED = Proposal(NewColumn("json", comment="It is an object in some rows, and another kind of value in others."))
Reading = Mapping[str, str]
"""Settings of the table without which its file cannot be read, such as its `encoding`."""
AS_USUAL: Reading = {}


def propose_table(file: Path, path: str, reading: Reading = AS_USUAL) -> NewTable:
    """`path` is the file's within its inbox, whose folders may be columns, like `region=north/`."""
    if file.stat().st_size > MAX_MEGABYTES * 2**20:
        raise DataError(f"it has over {MAX_MEGABYTES} MB. Give a smaller file of the same kind.")
    opened = partial(open_grid, path, file, limit=lambda name: MAX_MEGABYTES)
    with opened(_table_of({"any": Column(type="text")}, reading).model_copy(update={"columns": {}})) as (_, grid):
        header, remarks = _named_cells(grid), list(_remarks_on(grid))
        reading = {**reading, "sheet": grid.sheets[0]} if grid.sheets[1:] else reading
    spellings = names_for([*header, *(each for each in partition_values(path) if each not in header)])
    as_text = {name: Column(type="text", aliases=[spelling]) for name, spelling in spellings.items()}
    objects = _objects_in(header) if grid.is_typed else set()
    with opened(table := _table_of(as_text, reading)) as (inner, grid), embedded() as db:
        db.create_table("file.cells", stored := dict.fromkeys(spellings, "text") | {"_line": "integer"})
        for batch in declared_cells(table, path, inner, grid, keeps_blank_rows=False):
            db.insert_arrow("file.cells", stored, pa.table(batch.select(list(stored))).to_reader())
        proposals = _agreeing(
            {
                name: _MIXED if each in objects else _propose_column(db, grid, name, each)
                for name, each in spellings.items()
                if each not in objects or _has_more_than_objects(db, name)
            }
        )
        columns = {name: _with_alias(each.column, name, spellings[name]) for name, each in proposals.items()}
        key = next((each for each in _possible_keys(columns) if _is_unique(db, each)), [])
        [(first_line,)] = db.rows("select min(_line) from file.cells")
    if (first_line or 0) > 2:
        remarks.append(f"The rows start in line {first_line}. What stands above their header is passed over.")
    settings = {name: value for each in proposals.values() for name, value in each.table_settings.items()}
    return NewTable(columns, key, {**reading, **settings}, remarks)


def _table_of(columns: dict[str, Column], reading: Reading) -> SourceTable:
    return checked(SourceTable, {"apply": "replace", "columns": columns, **reading}, Origin("the options", {})).spec


def _named_cells(grid: Grid) -> list[str]:
    structs = _objects_in(grid.header) & grid.types.keys()
    cells = [each.strip() for each in grid.header if each.strip() and each not in structs]
    if not cells or any(re.fullmatch(r"\S+@\S+\.\w+", each) for each in cells):
        raise DataError("it has no header that names its columns. Add one, or declare the source by hand.")
    return cells


def _objects_in(header: Sequence[str]) -> set[str]:
    """An object of JSON, or a struct, is known by its fields, and so needs no column of its own."""
    return {each.rpartition(".")[0] for each in header}


def _has_more_than_objects(db: Transaction, name: str) -> bool:
    return bool(db.rows(f"select 1 from file.cells where not starts_with({quote(name)}, '{{') limit 1"))


def names_for(header: Sequence[str]) -> dict[str, str]:
    """Returns each cell of the header, by a name for its column. A cell that is such a name already keeps it."""
    names: dict[str, str] = {}
    for place, cell in enumerate(header, 1):
        name = snake_case(cell) or "column"
        names[f"{name}_{place}" if name in names or (name != cell and name in header) else name] = cell
    return names


def _agreeing(proposals: dict[str, Proposal]) -> dict[str, Proposal]:
    """A table has one order of dates and one decimal mark, so a column that shows another than the first is text."""
    first: dict[str, str] = {}
    found = {}
    for name, each in proposals.items():
        others = [
            setting for setting, value in each.table_settings.items() if first.setdefault(setting, value) != value
        ]
        comment = f"It has another {''.join(others)} than an earlier column, so convert it in a model."
        found[name] = Proposal(NewColumn("text", comment=comment)) if others else each
    return found


def _with_alias(column: NewColumn, name: str, spelling: str) -> NewColumn:
    is_found = headers.plain(name) == headers.plain(spelling)
    return column if is_found else replace(column, settings={**column.settings, "aliases": [spelling]})


def _propose_column(db: Transaction, grid: Grid, name: str, spelling: str) -> Proposal:
    if spelling in grid.types:
        return Proposal(column_types.from_arrow(grid.types[spelling]))
    distinct = f"select distinct {quote(name)} as value from file.cells where {quote(name)} is not null"
    values = db.arrow(Relation({"value": "text"}, distinct)).read_all()["value"].combine_chunks()
    found = column_types.from_texts(values, is_point_usual=grid.is_point_usual)
    if found.column.type == "integer" and _CODE.search(name):
        return Proposal(NewColumn("text", comment="By its name it is a code, which may start with 0 in a later file."))
    if found.column.type == "integer":  # it may be a code all the same, whose first file happens to have no such value
        return Proposal(replace(found.column, settings={"no_leading_zeros": "true"}))
    return found


def _possible_keys(columns: dict[str, NewColumn]) -> Iterator[list[str]]:
    """An amount or a name may be unique by chance, so only ids, times and the first column are tried."""
    fitting = [name for name, each in columns.items() if each.type in ("text", "integer", "date", "timestamp")]
    ids = sorted(filter(_ID.search, fitting), key=lambda name: name != "id")
    first = [name for name in fitting[:1] if name == next(iter(columns))]
    times = [name for name in fitting if columns[name].type in ("date", "timestamp")]
    likely = list(dict.fromkeys([*ids, *first, *times, *(name for name in fitting if columns[name].type == "text")]))
    pairs = combinations(likely[:_MOST_IN_PAIRS], 2)
    return map(list, chain(([name] for name in dict.fromkeys([*ids, *first])), pairs))


def _is_unique(db: Transaction, key: list[str]) -> bool:
    usable = " and ".join(f"strlen({quote(name)}) between 1 and {MAX_KEY_LENGTH}" for name in key)
    sql = f"select count(*), count(distinct ({quote_all(key)})) filter ({usable}) from file.cells"
    [(rows, distinct)] = db.rows(sql)
    return bool(rows == distinct > 0)


def _remarks_on(grid: Grid) -> Iterator[str]:
    if grid.sheets[1:]:
        yield "The workbook has several sheets, and only this `sheet` is read."
    if any(not cell.strip() for cell in grid.header):
        yield "A column that has no name is left out."
    if not grid.is_typed and any(re.fullmatch(r"[-\d.,/: ]+", cell) for cell in grid.header):
        yield "Some names look like values. If the file has no header, list its columns under `header`."
