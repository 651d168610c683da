"""Finds, makes and reads tables through BigQuery's API, which starts no job. Each schema is a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import TYPE_CHECKING, Any

from google.api_core.exceptions import NotFound
from google.cloud import bigquery

from headwater.engines.interface import arrow_schema
from headwater.project.models.layout import Layout
from headwater.sql.dialects.bigquery import type_of
from headwater.sql.types import Columns, decimal_size

if TYPE_CHECKING:
    import pyarrow as pa

_STANDARD_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}


@dataclass(frozen=True)
class Datasets:
    """A table is given by Headwater's name for it, such as gold.orders."""

    client: Any
    prefix: str

    @property
    def location(self) -> str:
        return f"bigquery://{self.client.project}/{self.prefix}"

    def id_of(self, name: str) -> str:
        return f"{self.client.project}.{self.prefix}{name}"

    def get(self, table: str) -> Any:
        return self.client.get_table(self.id_of(table))

    def find(self, table: str) -> Any:
        """Returns None if there is no such table."""
        try:
            return self.get(table)
        except NotFound:
            return None

    def tables_in(self, schema: str) -> list[str]:
        try:
            return [f"{schema}.{each.table_id}" for each in self.client.list_tables(self.id_of(schema))]
        except NotFound:
            return []

    def require(self, schema: str) -> None:
        """Asks first: an account that may only write tables is refused even a dataset that exists."""
        try:
            self.client.get_dataset(self.id_of(schema))
        except NotFound:
            self.client.create_dataset(self.id_of(schema), exists_ok=True)

    def delete(self, table: str) -> None:
        self.client.delete_table(self.id_of(table), not_found_ok=True)

    def definition(self, table: str, columns: Columns, key: Sequence[str] = (), layout: Layout | None = None) -> Any:
        """Returns a table for the client to create, which is partitioned by its date and clustered by its key."""
        layout = layout or Layout()
        fields = [bigquery.SchemaField(name, type_of(kind)) for name, kind in columns.items()]
        definition = bigquery.Table(self.id_of(table), fields)
        if date := layout.partitioned_by(columns, key):
            definition.time_partitioning = bigquery.TimePartitioning(layout.partition_size.upper(), field=date)
        definition.clustering_fields = layout.clustered_by(columns, key) or None
        return definition


def standard_name(kind: str) -> str:
    """The API gives some types their names from before GoogleSQL."""
    return _STANDARD_NAMES.get(kind, kind)


def as_arrow(rows: Any, columns: Columns) -> "pa.RecordBatchReader":
    """Reads the client's rows a page at a time."""
    import pyarrow as pa

    schema = arrow_schema(columns)
    pages = (
        [{name: with_scale(row[at], kind) for at, (name, kind) in enumerate(columns.items())} for row in page]
        for page in rows.pages
    )
    return pa.RecordBatchReader.from_batches(schema, (pa.RecordBatch.from_pylist(each, schema) for each in pages))


def with_scale(value: object, kind: str) -> object:
    """BigQuery keeps no scale, and would turn 249.90 into 249.9. A value that has more places keeps them."""
    if not isinstance(value, Decimal) or not kind.startswith("decimal"):
        return value
    scaled = value.quantize(Decimal(1).scaleb(-decimal_size(kind)[1]), context=Context(prec=80))
    return scaled if scaled == value else value
