"""BigQuery as the analytics engine. Each layer is a dataset."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from google.cloud import bigquery
from sqlglot import exp

from headwater.engines.bigquery import protection
from headwater.engines.bigquery.datasets import Datasets, as_arrow, standard_name
from headwater.engines.bigquery.jobs import Jobs
from headwater.errors import DataError, UsageError, suggest
from headwater.project.settings import BigQueryDatasets
from headwater.serve.analytics.bigquery_reshaping import Reshaping, partitioned_by
from headwater.serve.analytics.interface import IS_GONE, VERSION_COLUMNS, VERSIONS, Shape
from headwater.sql.dialects.bigquery import quoted, type_of
from headwater.sql.types import Columns
from headwater.stores.google_errors import own_errors
from headwater.stores.meter import Meter
from headwater.tables.versions import pending_name

if TYPE_CHECKING:
    import pyarrow as pa

DIALECT = "bigquery"
_WIDENED_FROM = {"DATETIME": ("TIMESTAMP",), "NUMERIC": ("INT64",), "BIGNUMERIC": ("INT64", "NUMERIC")}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BigQuery:
    datasets: Datasets
    jobs: Jobs

    @property
    def client(self) -> Any:
        return self.datasets.client

    @property
    def location(self) -> str:
        return self.datasets.location

    def session(self) -> AbstractContextManager[object]:
        return nullcontext()

    def load(self, table: str, shape: Shape, rows: "pa.RecordBatchReader") -> None:
        with own_errors(f"BigQuery, loading {table}"):
            self.datasets.require("pending")
            self.datasets.delete(pending := pending_name(table))
            definition = self.datasets.definition(pending, shape.columns, shape.key, shape.layout)
            self.jobs.load(self.client.create_table(definition, exists_ok=True), shape.columns, rows)

    @contextmanager
    def read(self, table: str, columns: Columns) -> Iterator["pa.RecordBatchReader"]:
        with own_errors(f"BigQuery, reading {table}"):
            found = self.datasets.get(table)
            fields = {each.name: each for each in found.schema}
            yield as_arrow(self.client.list_rows(found, selected_fields=[fields[name] for name in columns]), columns)

    @contextmanager
    def read_declared(self, source: str, columns: Columns, declared_at: str) -> Iterator["pa.RecordBatchReader"]:
        """Reads another program's table or view. A cast could round its values, so the types must be its own."""
        with own_errors(f"BigQuery, reading {source}"):
            found = {each.name.lower(): each for each in self.client.get_table(source).schema}
            for name, kind in columns.items():
                if name not in found:
                    raise DataError(f"{declared_at}: {source} has no column '{name}'.{suggest(name, found)}")
                own = standard_name(found[name].field_type) + "[]" * (found[name].mode == "REPEATED")
                if own not in (type_of(kind), *_WIDENED_FROM.get(type_of(kind), ())):
                    raise DataError(f"{declared_at}: {name} is declared as {kind}, and is {own} in {source}.")
            casts = (f"cast({quoted(name)} as {type_of(kind)}) as {quoted(name)}" for name, kind in columns.items())
            yield as_arrow(self.jobs.query(f"select {', '.join(casts)} from {quoted(source)}"), columns)

    def promote(
        self, shapes: Mapping[str, Shape], versions: Mapping[str, str] = {}, in_part: Collection[str] = ()
    ) -> None:
        """All rows move in one transaction. A table with other columns counts as from no release until it has them."""
        with own_errors("BigQuery, replacing tables"):
            whole = {
                table: Reshaping(
                    self.datasets.find(table),
                    self.client.get_table(self.datasets.id_of(pending_name(table))),
                    sets_partitions=bool(shape.layout and shape.layout.sets_partitions),
                )
                for table, shape in shapes.items()
                if table not in in_part
            }
            reshaped = [table for table, each in whole.items() if not each.has_same_columns]
            for table in reshaped:
                self._require_unprotected(table, whole[table])
            if reshaped and self.datasets.find(VERSIONS):
                self.jobs.query(self._forgetting(reshaped))
            for table, each in whole.items():
                self._make_ready(table, each)

            statements = self._noting({name: each for name, each in versions.items() if name not in reshaped})
            for table, shape in shapes.items():
                target, pending = self.datasets.id_of(table), self.datasets.id_of(pending_name(table))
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
                self.client.delete_table(self.datasets.id_of(pending_name(table)), not_found_ok=True)

    def _require_unprotected(self, name: str, reshaping: Reshaping) -> None:
        """A table that gets other columns is written anew, and so loses its policy tags and row access policies."""
        if (live := reshaping.live) is None:
            return
        protection.require_no_row_policies(self.client, live, name)
        if tagged := protection.tagged_columns(live):
            raise UsageError(
                f"the columns of {name} cannot change, since that would remove the policy tags of {', '.join(tagged)} "
                f"in {live.reference}. Undo the edit. Or take readers' access away, remove the tags, run the DAG, and "
                "set them again."
            )
        if not reshaping.kept and self.client.get_iam_policy(live).bindings:
            raise UsageError(
                f"{live.reference} would have to be made anew, and would lose its own grants. Undo the edit. Or remove "
                "them, run the DAG, and grant them again."
            )

    def _make_ready(self, table: str, reshaping: Reshaping) -> None:
        """Makes the tables ready for the transaction."""
        live, pending = reshaping.live, reshaping.pending
        if not reshaping.kept:
            self.client.delete_table(self.datasets.id_of(table), not_found_ok=True)
            return
        if partitioned_by(live) != partitioned_by(pending):
            log.warning("%s keeps its partitioning. To have it follow its key, drop it and run its DAG.", table)
        clustering = [name for name in pending.clustering_fields or () if name in reshaping.kept]
        if clustering != (live.clustering_fields or []):
            live.clustering_fields = clustering or None
            self.client.update_table(live, ["clustering_fields"])
        if reshaping.lost:
            drops = ", ".join(f"drop column {quoted(name)}" for name in reshaping.lost)
            self.jobs.query(f"alter table `{self.datasets.id_of(table)}` {drops}")

    def _give_all_columns(self, table: str, reshaping: Reshaping) -> None:
        """Does so in one step.

        A table that is there must be written with the partitioning and clustering that it has.
        """
        self.datasets.require(table.partition(".")[0])
        layout = reshaping.live if reshaping.kept else reshaping.pending
        self.jobs.query(
            f"select * from `{self.datasets.id_of(pending_name(table))}`",
            destination=self.datasets.id_of(table),
            write_disposition="WRITE_TRUNCATE",
            time_partitioning=layout.time_partitioning,
            clustering_fields=layout.clustering_fields,
        )

    def _run_together(self, statements: list[str]) -> None:
        if statements:
            self.jobs.query(";\n".join(["begin transaction", *statements, "commit transaction"]))

    def _noting(self, versions: Mapping[str, str]) -> list[str]:
        if not versions:
            return []
        self.datasets.require(VERSIONS.partition(".")[0])
        self.client.create_table(self.datasets.definition(VERSIONS, VERSION_COLUMNS), exists_ok=True)
        rows = ", ".join(f"({_text(table)}, {_text(version)})" for table, version in versions.items())
        return [self._forgetting(versions), f"insert into `{self.datasets.id_of(VERSIONS)}` values {rows}"]

    def _forgetting(self, tables: Collection[str]) -> str:
        return f"delete from `{self.datasets.id_of(VERSIONS)}` where table_name in ({', '.join(map(_text, tables))})"

    def versions(self) -> dict[str, str]:
        """Without a query, which would be billed, and which Composer may not run."""
        with own_errors("BigQuery"):
            notes = self.datasets.find(VERSIONS)
            noted = dict(row.values() for row in self.client.list_rows(notes)) if notes else {}
            present = {
                name for layer in {each.partition(".")[0] for each in noted} for name in self.datasets.tables_in(layer)
            }
            return {table: version for table, version in noted.items() if table in present}

    def pending(self) -> list[str]:
        with own_errors("BigQuery"):
            return self.datasets.tables_in("pending")

    def drop(self, table: str) -> None:
        with own_errors(f"BigQuery, dropping {table}"):
            if self.datasets.find(VERSIONS):
                self.jobs.query(self._forgetting([table]))
            self.client.delete_table(self.datasets.id_of(table), not_found_ok=True)


def _applying_changes(target: str, pending: str, shape: Shape) -> list[str]:
    names = {name: quoted(name) for name in shape.columns}
    same_key = " and ".join(f"t.{names[name]} = p.{names[name]}" for name in shape.key)
    return [
        f"delete from `{target}` as t where exists (select 1 from `{pending}` as p where {same_key})",
        f"insert into `{target}` select {', '.join(names.values())} from `{pending}` where not {IS_GONE}",
    ]


def _text(value: str) -> str:
    return exp.Literal.string(value).sql(DIALECT)


def open_bigquery(settings: BigQueryDatasets, dag: str, task: str, meter: Meter, **login: Any) -> BigQuery:
    client = bigquery.Client(location=settings.location, **login)
    return BigQuery(
        Datasets(client, settings.dataset_prefix), Jobs(client, dag, task, meter, settings.max_gigabytes_billed)
    )
