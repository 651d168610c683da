"""A copy of a file's rows, such as an erasure leaves: their text, with all their columns and on their own lines.

It is Parquet, whatever the file was. It also keeps what the whole file showed of how it is to be read, since the rows
that went may have been the ones to show that.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from headwater.ingest.formats.grid import Batch, Grid, Misshape, Settled, Wanted
from headwater.ingest.values import headers
from headwater.ingest.values.typed import formatted_for
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.declarations.columns import Column

ANY_TEXT = " "
"""The name under which a column that the table does not declare is read."""
_ABOUT = b"headwater"
_FLAWS_OF_0_3 = {
    "fewer cells than the header (if only empty ones are left off its end, set allow_short_rows)": Misshape.SHORT,
    "more cells than the header and the other rows": Misshape.SHIFTED,
    "a quoted cell holds lines that look like rows (set quoted to true or false)": Misshape.SWALLOWS_ROWS,
}
"""What that version stored in its copies."""


@dataclass(frozen=True)
class _About:
    name: str
    header: list[str]
    is_point_usual: bool
    settled: Settled
    is_typed: bool | None = None
    """None in a copy from before stage format 4, which has a database's text as it came, and no other."""


def with_any_text(table: SourceTable) -> SourceTable:
    """Decodes any bytes, for a file that is only opened to be copied."""
    return table.model_copy(update={"columns": {**table.columns, ANY_TEXT: Column(type="text")}})


def write_copy(table: SourceTable, name: str, grid: Grid, settled: Settled, lines: Collection[int], file: Path) -> None:
    """Writes a copy of the file without those lines."""
    about = _About(name, list(grid.header), grid.is_point_usual, settled, grid.is_typed)
    kinds = {str(at): pa.string() for at in range(len(grid.header))}
    schema = pa.schema(
        kinds | {"line": pa.int64(), "is_too_wide": pa.bool_(), "flaws": pa.string(), "part": pa.string()}
    )
    wanted = dict.fromkeys(range(len(grid.header)), ANY_TEXT) | headers.wanted_of(table, grid.header)
    schema, going = schema.with_metadata({_ABOUT: msgspec.json.encode(about)}), pa.array(sorted(lines), pa.int64())
    with pq.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        for batch in grid.read(wanted):
            texts = [_as_text(table, wanted[at], batch.columns[at]) for at in wanted]
            part = pa.repeat(pa.scalar(batch.part, pa.string()), len(batch.lines))
            rows = pa.table([*texts, batch.lines, batch.is_too_wide, _flaws(batch), part], schema=schema)
            writer.write(rows.filter(pc.invert(pc.is_in(batch.lines, going))))


def _as_text(table: SourceTable, name: str, cells: pa.Array) -> pa.Array:
    return cells if pa.types.is_string(cells.type) else formatted_for(cells, table.columns[name])


def _flaws(batch: Batch) -> pa.Array:
    by_line: dict[int, list[tuple[int | None, str]]] = {}
    for position, flaws in batch.flaws.items():
        for line, flaw in flaws.items():
            by_line.setdefault(line, []).append((position, flaw))
    places = pc.index_in(batch.lines, pa.array(list(by_line), pa.int64()))
    return pa.array(list(map(json.dumps, by_line.values())), pa.string()).take(places)


def read_copy(file: Path, source_type: str) -> tuple[str, Grid]:
    """Returns the name that the file had too."""
    about = msgspec.json.decode(pq.read_schema(file).metadata[_ABOUT], type=_About)

    def read(wanted: Wanted) -> Iterator[Batch]:
        with pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True) as content:
            names = [*map(str, wanted), *(each for each in content.schema_arrow.names if not each.isdecimal())]
            # Each group of rows was written from one batch, and so is small, and of one part.
            groups = (content.read_row_group(at, names).combine_chunks() for at in range(content.num_row_groups))
            for rows in (batch for group in groups for batch in group.to_batches() if len(batch)):
                flaws: dict[int | None, dict[int, str]] = {}
                for row in rows.filter(rows["flaws"].is_valid()).select(["line", "flaws"]).to_pylist():
                    for position, flaw in json.loads(row["flaws"]):
                        flaws.setdefault(position, {})[row["line"]] = _FLAWS_OF_0_3.get(flaw, flaw)
                part = rows["part"][0].as_py() if "part" in names else None
                yield Batch({at: rows[str(at)] for at in wanted}, rows["line"], rows["is_too_wide"], flaws, part)

    is_typed = source_type == "sql" if about.is_typed is None else about.is_typed
    return about.name, Grid(about.header, read, about.is_point_usual, settled=about.settled, is_typed=is_typed)
