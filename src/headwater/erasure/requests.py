"""From a table, a column and values as they were typed, to the bronze columns and the values that those hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from headwater import clock
from headwater.errors import UsageError, suggest
from headwater.ingest.values.rules import Conventions, convert
from headwater.ledger.records.erasures import ErasedValue, Erasure
from headwater.lineage.catalog import Catalog, read_catalog, table_of
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit
from headwater.project.values import parse_value
from headwater.releases.personal import erasures


@dataclass(frozen=True)
class Request:
    unit: IngestionUnit
    table: str
    """As its source names it."""
    column: str
    values: list[object]

    @property
    def place(self) -> str:
        return f"bronze.{self.table}.{self.column}"

    def as_erasure(self, key: bytes) -> Erasure:
        is_caseless = self.unit.source.tables[self.table].columns[self.column].upper_case
        as_read = erasures.caseless_hash_of if is_caseless else erasures.hash_of
        values = [
            ErasedValue(as_read(key, each), erasures.caseless_hash_of(key, each), len(str(each)))
            for each in self.values
        ]
        return Erasure("", self.unit.name, self.table, self.column, values)


def read_requests(project: Project, table: str, asked: Sequence[str]) -> list[Request]:
    """A column of a model stands for the columns of bronze that it is a copy of."""
    pairs = [each.partition("=") for each in asked]
    if not all(sign and text.strip() for _, sign, text in pairs) or len({name for name, _, _ in pairs}) != 1:
        raise UsageError("give COLUMN=VALUE. One command takes several values, but only one column.")
    catalog, column = read_catalog(project), pairs[0][0]
    if table not in catalog or catalog[table].is_collection:
        raise UsageError(f"unknown table '{table}'.{suggest(table, project.owners)}")
    if column not in catalog[table].types:
        raise UsageError(f"{table} has no column '{column}'.{suggest(column, catalog[table].types)}")
    originals = dict.fromkeys(_originals(catalog, f"{table}.{column}"))
    return [_request(project, each, [text for _, _, text in pairs]) for each in originals]


def _originals(catalog: Catalog, full_name: str) -> Iterator[str]:
    if full_name.startswith("bronze."):
        yield full_name
        return
    [column] = [each for each in catalog[table_of(full_name)].columns if each.full_name == full_name]
    if not column.is_copy:
        raise UsageError(
            f"{full_name} is computed, so no delivery has it. Name a column of bronze: see `headwater lineage`."
        )
    for source in column.sources:
        yield from _originals(catalog, source)


def _request(project: Project, full_name: str, texts: list[str]) -> Request:
    bronze = table_of(full_name)
    unit, column = project.unit(project.owners[bronze]), full_name[len(bronze) + 1 :]
    assert isinstance(unit, IngestionUnit)
    name = unit.source.bronze()[bronze].declared_as
    table = unit.source.tables[name]
    if column not in table.columns or (table.unpivot and column in (table.unpivot.name, table.unpivot.value)):
        raise UsageError(f"{full_name} is not a delivered value. Name a column that identifies the person.")
    kind = table.columns[column].type
    if kind not in ("text", "integer"):
        raise UsageError(f"{full_name} is {kind}. Name a text or integer column that identifies the person.")
    if kind == "text":  # as a delivery's would be
        as_read = Conventions(("point",), "year_first", clock.now(), is_typed=table.columns[column].trim is False)
        return Request(unit, name, column, convert(table, column, pa.array(texts), as_read).values.to_pylist())
    try:
        return Request(unit, name, column, [parse_value(each, kind) for each in texts])
    except ValueError:
        raise UsageError(f"{full_name} is an integer, and a value that was given is not.") from None
