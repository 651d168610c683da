"""What a task tells OpenLineage, if Airflow's provider for it is installed and set up.

A task that runs checks reports them on its table, and a last task reports the release.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from headwater.errors import HeadwaterError
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.lineage.catalog import Entry, read_catalog, table_of
from headwater.project.settings import BigQueryDatasets, DatabaseServer, TrinoWarehouse
from headwater.project.units import DbtUnit, ServingUnit, TransformUnit, Unit
from headwater.releases.step import Step
from headwater.serve.stores import open_documents
from headwater.stores.connections import Connection

_PASSES = ("passed", "accepted")
_SCHEMES = {"postgres": ("postgres", 5432), "sqlserver": ("mssql", 1433)}

log = logging.getLogger(__name__)


def lineage_of(step: Step[Unit]) -> Any:
    """It fails no task."""
    try:
        from airflow.providers.openlineage import conf
        from airflow.providers.openlineage.extractors import OperatorLineage
    except ImportError:
        return None
    if conf.is_disabled() or not (step.task == step.unit.last_task or _tables_checked_by(step)):
        return None
    try:
        with step.warehouse.transaction() as db:
            if not (release := db.ledger.releases.of_run(step.unit.name, step.run.id)):
                return None
            datasets = _Datasets(db.ledger, step, release)
            if step.task != step.unit.last_task:
                return OperatorLineage(inputs=list(datasets.checked()))
            return release.committed_at and OperatorLineage(list(datasets.read()), list(datasets.released()))
    except HeadwaterError as error:
        log.warning("OpenLineage gets no datasets from this task: %s", error)
        return None


def _tables_checked_by(step: Step[Unit]) -> list[str]:
    unit = step.unit
    if isinstance(unit, TransformUnit):
        return [unit.models[step.task].table] if step.task in unit.models else []
    is_the_check = isinstance(unit, ServingUnit | DbtUnit) and step.task in ("build_marts", "dbt_build", "collect")
    return list(unit.tables) if is_the_check else []


@dataclass(frozen=True)
class _Datasets:
    ledger: Ledger
    step: Step[Unit]
    release: Release

    def checked(self) -> Iterator[Any]:
        from openlineage.client.event_v2 import InputDataset
        from openlineage.client.facet_v2 import data_quality_assertions_dataset as quality

        for table in _tables_checked_by(self.step):
            under = "dbt" if isinstance(self.step.unit, DbtUnit) else table
            outcomes = self.ledger.checks.of_release(self.release, under)
            assertions = [
                quality.Assertion(name, outcome in _PASSES, severity="warn" if outcome == "warned" else None)
                for name, outcome in outcomes
            ]
            if assertions:
                facets = {"dataQualityAssertions": quality.DataQualityAssertionsDatasetFacet(assertions)}
                yield InputDataset(*self._named(table), inputFacets=facets)

    def read(self) -> Iterator[Any]:
        from openlineage.client.event_v2 import InputDataset
        from openlineage.client.facet_v2 import data_quality_metrics_input_dataset as metrics

        pins, owners = self.ledger.pins.of(self.release), self.step.project.owners
        inputs = self.ledger.tables.of_inputs(pins, {each: owners[each] for each in self.step.unit.inputs})
        for name, state in inputs.items():
            pinned = self.ledger.releases.numbered(owners[name], state.release)
            counted = metrics.DataQualityMetricsInputDatasetFacet(columnMetrics={}, rowCount=state.rows)
            facets = {"version": _version(pinned)} if pinned else {}
            yield InputDataset(*self._named(name), facets=facets, inputFacets={"dataQualityMetrics": counted})

    def released(self) -> Iterator[Any]:
        from openlineage.client.event_v2 import OutputDataset
        from openlineage.client.facet_v2 import data_quality_metrics_dataset as metrics
        from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics

        stored = self.ledger.tables.of_release(self.release.unit, self.release.release)
        catalog = read_catalog(self.step.project)
        for entry in (each for each in catalog.values() if each.unit == self.release.unit):
            facets = {"version": _version(self.release), **self._described(entry), **self._column_lineage(entry)}
            written = {}
            if state := stored.get(entry.name):
                facets["dataQualityMetrics"] = metrics.DataQualityMetricsDatasetFacet(
                    columnMetrics={}, rowCount=state.rows
                )
                written["outputStatistics"] = statistics.OutputStatisticsOutputDatasetFacet(state.added + state.changed)
            yield OutputDataset(*self._named(entry.name), facets=facets, outputFacets=written)

    def _described(self, entry: Entry) -> dict[str, Any]:
        from openlineage.client.facet_v2 import documentation_dataset, ownership_dataset, schema_dataset

        fields = [
            schema_dataset.SchemaDatasetFacetFields(each.name, each.type, each.description or None)
            for each in entry.columns
        ]
        return {
            "schema": schema_dataset.SchemaDatasetFacet(fields),
            "documentation": documentation_dataset.DocumentationDatasetFacet(entry.description),
            "ownership": ownership_dataset.OwnershipDatasetFacet([ownership_dataset.Owner(entry.owner)]),
        }

    def _column_lineage(self, entry: Entry) -> dict[str, Any]:
        from openlineage.client.facet_v2 import column_lineage_dataset as lineage

        def fields(names: list[str], *how: str) -> list[Any]:
            return [
                lineage.InputField(
                    *self._named(table_of(name)), name[len(table_of(name)) + 1 :], [lineage.Transformation(*how)]
                )
                for name in names
            ]

        by_column = {
            each.name: lineage.Fields(fields(each.sources, "DIRECT", "IDENTITY" if each.is_copy else "TRANSFORMATION"))
            for each in entry.columns
        }
        facet = lineage.ColumnLineageDatasetFacet(by_column, fields(entry.row_sources, "INDIRECT"))
        return {"columnLineage": facet} if entry.inputs else {}

    def _named(self, name: str) -> tuple[str, str]:
        """A namespace and a name, as OpenLineage's conventions have them, so that other tools' events meet these."""
        services, profile = self.step.services, self.step.services.profile
        if "." not in name:
            return open_documents(services).location, name
        roles = [profile.analytics, profile.warehouse] if name.startswith("marts.") else [profile.warehouse]
        for role in roles:
            if isinstance(role, BigQueryDatasets) and profile.google:
                return "bigquery", f"{profile.google.project}.{role.dataset_prefix}{name}"
        if isinstance(trino := profile.warehouse, TrinoWarehouse):
            namespace = f"trino://{self._server.host}:{self._server.port or 8080}"
            return namespace, f"{trino.catalog}.{trino.schema_prefix}{name}"
        if not isinstance(profile.warehouse, DatabaseServer):
            return self.step.warehouse.engine.location, name
        scheme, usual_port = _SCHEMES[profile.warehouse.engine]
        return f"{scheme}://{self._server.host}:{self._server.port or usual_port}", f"{self._server.schema}.{name}"

    @cached_property
    def _server(self) -> Connection:
        warehouse = self.step.services.profile.warehouse
        assert isinstance(warehouse, DatabaseServer | TrinoWarehouse)
        return self.step.services.connections.get(warehouse.connection)


def _version(release: Release) -> Any:
    from openlineage.client.facet_v2 import dataset_version_dataset

    return dataset_version_dataset.DatasetVersionDatasetFacet(f"{release.release}-{release.release_id}")
