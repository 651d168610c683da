"""BigQuery as the analytics engine. Each layer is a dataset."""

import io
import logging
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import TYPE_CHECKING, Any

from google.api_core.exceptions import NotFound
from google.cloud import bigquery
from sqlglot import exp

from headwater.engines.interface import arrow_schema
from headwater.errors import DataError, suggest
from headwater.project.models.layout import Layout
from headwater.project.settings import BigQueryDatasets
from headwater.serve.analytics.bigquery_reshaping import Reshaping, partitioned_by, quoted, standard_name
from headwater.serve.analytics.interface import IS_GONE, VERSION_COLUMNS, VERSIONS, Shape
from headwater.sql.types import Columns, decimal_size
from headwater.stores.google_errors import own_errors
from headwater.stores.meter import Cost, Meter
from headwater.tables.versions import pending_name

if TYPE_CHECKING:
    import pyarrow as pa

DIALECT = "bigquery"
TYPES = {
    "text": "STRING",
    "json": "STRING",  # its own JSON type can be neither compared nor grouped
    "integer": "INTEGER",
    "double": "FLOAT",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "DATETIME",
}
_WIDENED_FROM = {"DATETIME": ("TIMESTAMP",), "NUMERIC": ("INT64",), "BIGNUMERIC": ("INT64", "NUMERIC")}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BigQuery:
    client: Any
    settings: BigQueryDatasets
    labels: Mapping[str, str]
    """On every job, so that a bill can be split by DAG and task."""
    meter: Meter

    @property
    def location(self) -> str:
        return f"bigquery://{self.client.project}/{self.settings.dataset_prefix}"

    def session(self) -> AbstractContextManager[object]:
        return nullcontext()

    def load(self, table: str, shape: Shape, rows: "pa.RecordBatchReader") -> None:
        import pyarrow.parquet as pq

        file = io.BytesIO()
        with pq.ParquetWriter(file, schema := arrow_schema(shape.columns)) as writer:
            for batch in rows:
                writer.write(batch.cast(schema))
        with own_errors(f"BigQuery, loading {table}"):
            pending = self._create(pending_name(table), shape)
            config = bigquery.LoadJobConfig(source_format="PARQUET", schema=pending.schema, **self._job())
            self._finish(self.client.load_table_from_file(file, pending, rewind=True, job_config=config))

    @contextmanager
    def read(self, table: str, columns: Columns) -> Iterator["pa.RecordBatchReader"]:
        with own_errors(f"BigQuery, reading {table}"):
            yield _as_arrow(self.client.list_rows(self.client.get_table(self._id(table))), columns)

    @contextmanager
    def read_declared(self, source: str, columns: Columns, declared_at: str) -> Iterator["pa.RecordBatchReader"]:
        """Reads another program's table or view. A cast could round its values, so the types must be its own."""
        with own_errors(f"BigQuery, reading {source}"):
            found = {each.name.lower(): each for each in self.client.get_table(source).schema}
            for name, kind in columns.items():
                if name not in found:
                    raise DataError(f"{declared_at}: {source} has no column '{name}'.{suggest(name, found)}")
                own = standard_name(found[name].field_type) + "[]" * (found[name].mode == "REPEATED")
                if own not in (standard_name(type_of(kind)), *_WIDENED_FROM.get(type_of(kind), ())):
                    raise DataError(f"{declared_at}: {name} is declared as {kind}, and is {own} in {source}.")
            casts = (
                f"cast({quoted(name)} as {standard_name(type_of(kind))}) as {quoted(name)}"
                for name, kind in columns.items()
            )
            yield _as_arrow(self._run(f"select {', '.join(casts)} from {quoted(source)}"), columns)

    def promote(
        self, shapes: Mapping[str, Shape], versions: Mapping[str, str] = {}, in_part: Collection[str] = ()
    ) -> None:
        """All rows move in one transaction. A table with other columns counts as from no release until it has them."""
        with own_errors("BigQuery, replacing tables"):
            whole = {
                table: Reshaping(
                    self._find(table),
                    self.client.get_table(self._id(pending_name(table))),
                    sets_partitions=bool(shape.layout and shape.layout.sets_partitions),
                )
                for table, shape in shapes.items()
                if table not in in_part
            }
            reshaped = [table for table, each in whole.items() if not each.has_same_columns]
            if reshaped and self._find(VERSIONS):
                self._run(self._forgetting(reshaped))
            for table, each in whole.items():
                self._make_ready(table, each)

            statements = self._noting({name: each for name, each in versions.items() if name not in reshaped})
            for table, shape in shapes.items():
                target, pending = self._id(table), self._id(pending_name(table))
                if table in in_part:
                    statements += _applying_changes(target, pending, shape)
                elif kept := ", ".join(map(quoted, whole[table].kept)):
                    statements.append(f"delete from `{target}` where true")
                    statements.append(f"insert into `{target}` ({kept}) select {kept} from `{pending}`")
            self._run_together(statements)

            for table in reshaped:
                self._give_all_columns(table, whole[table])
            self._run_together(self._noting({name: each for name, each in versions.items() if name in reshaped}))
            for table in shapes:
                self.client.delete_table(self._id(pending_name(table)), not_found_ok=True)

    def _make_ready(self, table: str, reshaping: Reshaping) -> None:
        """Makes the tables ready for the transaction."""
        live, pending = reshaping.live, reshaping.pending
        if not reshaping.kept:
            self.client.delete_table(self._id(table), not_found_ok=True)
            return
        if partitioned_by(live) != partitioned_by(pending):
            log.warning("%s keeps its partitioning. To have it follow its key, drop it and run its DAG.", table)
        clustering = [name for name in pending.clustering_fields or () if name in reshaping.kept]
        if clustering != (live.clustering_fields or []):
            live.clustering_fields = clustering or None
            self.client.update_table(live, ["clustering_fields"])
        if reshaping.lost:
            drops = ", ".join(f"drop column {quoted(name)}" for name in reshaping.lost)
            self._run(f"alter table `{self._id(table)}` {drops}")

    def _give_all_columns(self, table: str, reshaping: Reshaping) -> None:
        """Does so in one step.

        A table that is there must be written with the partitioning and clustering that it has.
        """
        self._require_dataset(table)
        layout = reshaping.live if reshaping.kept else reshaping.pending
        config = self._query_config(destination=self._id(table), write_disposition="WRITE_TRUNCATE")
        config.time_partitioning, config.clustering_fields = layout.time_partitioning, layout.clustering_fields
        self._finish(self.client.query(f"select * from `{self._id(pending_name(table))}`", job_config=config))

    def _run_together(self, statements: list[str]) -> None:
        if statements:
            self._run(";\n".join(["begin transaction", *statements, "commit transaction"]))

    def _noting(self, versions: Mapping[str, str]) -> list[str]:
        if not versions:
            return []
        self._require_dataset(VERSIONS)
        self.client.create_table(self._definition(VERSIONS, Shape(VERSION_COLUMNS, ())), exists_ok=True)
        rows = ", ".join(f"({_text(table)}, {_text(version)})" for table, version in versions.items())
        return [self._forgetting(versions), f"insert into `{self._id(VERSIONS)}` values {rows}"]

    def _forgetting(self, tables: Collection[str]) -> str:
        return f"delete from `{self._id(VERSIONS)}` where table_name in ({', '.join(map(_text, tables))})"

    def versions(self) -> dict[str, str]:
        """Without a query, which would be billed, and which Composer may not run."""
        with own_errors("BigQuery"):
            notes = self._find(VERSIONS)
            noted = dict(row.values() for row in self.client.list_rows(notes)) if notes else {}
            present = {name for layer in {each.partition(".")[0] for each in noted} for name in self._tables_of(layer)}
            return {table: version for table, version in noted.items() if table in present}

    def pending(self) -> list[str]:
        with own_errors("BigQuery"):
            return self._tables_of("pending")

    def drop(self, table: str) -> None:
        with own_errors(f"BigQuery, dropping {table}"):
            if self._find(VERSIONS):
                self._run(self._forgetting([table]))
            self.client.delete_table(self._id(table), not_found_ok=True)

    def _job(self) -> dict[str, Any]:
        return {"labels": {name: re.sub("[^a-z0-9_-]", "_", value.lower())[:63] for name, value in self.labels.items()}}

    def _run(self, sql: str) -> Any:
        return self._finish(self.client.query(sql, job_config=self._query_config()))

    def _query_config(self, **settings: Any) -> Any:
        config = bigquery.QueryJobConfig(**settings, **self._job())
        if ceiling := self.settings.max_gigabytes_billed:
            config.maximum_bytes_billed = round(ceiling * 10**9)
        return config

    def _finish(self, job: Any) -> Any:
        """A script's figures include those of its statements."""
        try:
            return job.result()
        finally:
            statistics = job._properties.get("statistics", {})  # the client shows a load's slot time nowhere else
            billed = int(statistics.get("query", {}).get("totalBytesBilled", 0))
            slot_seconds = int(statistics.get("totalSlotMs", 0)) / 1000
            self.meter.add(Cost(self.labels["dag"], self.labels["task"], "bigquery", job.job_id, billed, slot_seconds))

    def _id(self, table: str) -> str:
        return f"{self.client.project}.{self.settings.dataset_prefix}{table}"

    def _find(self, table: str) -> Any:
        try:
            return self.client.get_table(self._id(table))
        except NotFound:
            return None

    def _tables_of(self, layer: str) -> list[str]:
        try:
            return [f"{layer}.{each.table_id}" for each in self.client.list_tables(self._id(layer))]
        except NotFound:
            return []

    def _require_dataset(self, table: str) -> None:
        """Asks first: an account that may only write tables is refused even a dataset that exists."""
        name = self._id(table.partition(".")[0])
        try:
            self.client.get_dataset(name)
        except NotFound:
            self.client.create_dataset(name, exists_ok=True)

    def _create(self, table: str, shape: Shape) -> Any:
        self._require_dataset(table)
        self.client.delete_table(self._id(table), not_found_ok=True)
        return self.client.create_table(self._definition(table, shape), exists_ok=True)

    def _definition(self, table: str, shape: Shape) -> Any:
        definition = bigquery.Table(
            self._id(table), [bigquery.SchemaField(name, type_of(kind)) for name, kind in shape.columns.items()]
        )
        layout = shape.layout or Layout()
        if date := layout.partitioned_by(shape.columns, shape.key):
            definition.time_partitioning = bigquery.TimePartitioning(layout.partition_size.upper(), field=date)
        definition.clustering_fields = layout.clustered_by(shape.columns, shape.key) or None
        return definition


def _applying_changes(target: str, pending: str, shape: Shape) -> list[str]:
    names = {name: quoted(name) for name in shape.columns}
    same_key = " and ".join(f"t.{names[name]} = p.{names[name]}" for name in shape.key)
    return [
        f"delete from `{target}` as t where exists (select 1 from `{pending}` as p where {same_key})",
        f"insert into `{target}` select {', '.join(names.values())} from `{pending}` where not {IS_GONE}",
    ]


def _text(value: str) -> str:
    return exp.Literal.string(value).sql(DIALECT)


def type_of(kind: str) -> str:
    if kind in TYPES:
        return TYPES[kind]
    precision, scale = decimal_size(kind)
    return "NUMERIC" if scale <= 9 and precision - scale <= 29 else "BIGNUMERIC"


def _as_arrow(rows: Any, columns: Columns) -> "pa.RecordBatchReader":
    import pyarrow as pa

    schema = arrow_schema(columns)
    pages = (
        [{name: _scaled(row[name], kind) for name, kind in columns.items()} for row in page] for page in rows.pages
    )
    return pa.RecordBatchReader.from_batches(schema, (pa.RecordBatch.from_pylist(each, schema) for each in pages))


def _scaled(value: object, kind: str) -> object:
    """BigQuery keeps no scale, and would turn 249.90 into 249.9."""
    if isinstance(value, Decimal) and kind.startswith("decimal"):
        return value.quantize(Decimal(1).scaleb(-decimal_size(kind)[1]), context=Context(prec=80))
    return value


def open_bigquery(settings: BigQueryDatasets, labels: Mapping[str, str], meter: Meter, **client: Any) -> BigQuery:
    return BigQuery(bigquery.Client(location=settings.location, **client), settings, labels, meter)
