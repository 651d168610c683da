"""Reads all of a file, and proposes the table for it: its columns, their types and a key."""

import re
from collections.abc import Iterator, Sequence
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
from headwater.project.declarations.columns import Column
from headwater.project.declarations.sources import MAX_KEY_LENGTH, SourceTable
from headwater.scaffolding import column_types
from headwater.scaffolding.column_types import Proposal
from headwater.scaffolding.new_files import NewColumn, NewTable, snake_case
from headwater.sql.query import Relation

_ID = re.compile(r"(^|_)(id|uuid|key|code|no|number|sku|line)$")
_MOST_IN_PAIRS = 6


def propose_table(file: Path, path: str, sheet: str | None = None) -> NewTable:
    """`path` is the file's within its inbox, whose folders may be columns, like `region=north/`."""
    if file.stat().st_size > MAX_MEGABYTES * 2**20:
        raise DataError(f"it has over {MAX_MEGABYTES} MB. Give a smaller file of the same kind.")
    opened = partial(open_grid, path, file, limit=lambda name: MAX_MEGABYTES)
    with opened(SourceTable.model_construct(columns={}, sheet=sheet)) as (_, grid):
        header, sheet = grid.header, grid.sheets[0] if grid.sheets[1:] else None
    spellings = _names_for([*header, *(each for each in partition_values(path) if each not in header)])
    if not spellings:
        raise DataError("it has no header that names its columns.")
    as_text = {name: Column(type="text", aliases=[spelling]) for name, spelling in spellings.items()}
    with opened(table := SourceTable(apply="replace", columns=as_text, sheet=sheet)) as (inner, grid), embedded() as db:
        db.create_table("file.cells", texts := dict.fromkeys(spellings, "text"))
        for batch in declared_cells(table, path, inner, grid, keeps_blank_rows=False):
            db.insert_arrow("file.cells", texts, pa.table(batch.select(list(texts))).to_reader())
        proposals = {name: _propose_column(db, grid, name, spelling) for name, spelling in spellings.items()}
        columns = {name: _with_alias(each.column, name, spellings[name]) for name, each in proposals.items()}
        key = next((each for each in _possible_keys(columns) if _is_unique(db, each)), [])
    settings = {name: value for each in proposals.values() for name, value in each.table_settings.items()}
    return NewTable(
        columns, key, settings | ({"sheet": sheet} if sheet else {}), list(_remarks_on(grid, header, sheet))
    )


def _names_for(header: Sequence[str]) -> dict[str, str]:
    """Returns a name for each cell of the header. An object of JSON is known by its fields."""
    objects = {each.rpartition(".")[0] for each in header}
    names: dict[str, str] = {}
    for place, cell in enumerate(header, 1):
        if cell.strip() and cell not in objects:
            name = snake_case(cell) or "column"
            names[f"{name}_{place}" if name in names else name] = cell.strip()
    return names


def _with_alias(column: NewColumn, name: str, spelling: str) -> NewColumn:
    is_found = headers.plain(name) == headers.plain(spelling)
    return column if is_found else replace(column, settings={**column.settings, "aliases": [spelling]})


def _propose_column(db: Transaction, grid: Grid, name: str, spelling: str) -> Proposal:
    if spelling in grid.types:
        return Proposal(column_types.from_arrow(grid.types[spelling]))
    distinct = f"select distinct {quote(name)} as value from file.cells where {quote(name)} is not null"
    values = db.arrow(Relation({"value": "text"}, distinct)).read_all()["value"].combine_chunks()
    return column_types.from_texts(values, is_point_usual=grid.is_point_usual)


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


def _remarks_on(grid: Grid, header: Sequence[str], sheet: str | None) -> Iterator[str]:
    if sheet:
        yield "The workbook has several sheets, and only this `sheet` is read."
    if any(not cell.strip() for cell in header[:-1]):
        yield "A column that has no name is left out."
    if not grid.is_typed and any(re.fullmatch(r"[-\d.,/: ]+", cell) for cell in header):
        yield "Some names look like values. If the file has no header, list its columns under `header`."
