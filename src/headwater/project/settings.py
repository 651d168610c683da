"""headwater.yaml: the defaults of every DAG, and the profiles that say where data lives."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from headwater.project.spec import Cron, Duration, Name, Spec, Zone

SETTINGS_FILE = "headwater.yaml"
WATCH_DAG = "watch_freshness"
DEMO = "demo"
DEMO_FOLDER = "data/demo"
_SIZE = r"^\d+(\.\d+)? ?[MGT]i?B$"


class DagDefaults(Spec):
    owner: str
    start_date: date
    sweep: Cron = "0 * * * *"
    watch: Cron = "*/15 * * * *"
    max_lag: Duration = Field("6 hours", validate_default=True)
    retries: NonNegativeInt = 3
    retry_delay_seconds: PositiveInt = 30
    task_timeout_minutes: PositiveInt = 30
    run_timeout_minutes: PositiveInt = 180


class DuckDBFile(Spec):
    engine: Literal["duckdb"]
    path: str
    memory_limit: str = Field("2GB", pattern=_SIZE)
    """Beyond it, the engine spills to disk."""
    disk_limit: str = Field("10GB", pattern=_SIZE)
    """A statement that spills or writes more than this is stopped."""


class DatabaseServer(Spec):
    engine: Literal["sqlserver", "postgres"]
    connection: Name
    memory_limit: str = Field("800MB", pattern=_SIZE)
    disk_limit: str = Field("10GB", pattern=_SIZE)
    """The limits on memory and disk are for the embedded engine, which runs the SQL that the server lacks."""


class LedgerDatabase(Spec):
    engine: Literal["sqlserver", "postgres"]
    connection: Name


class BigQueryDatasets(Spec):
    engine: Literal["bigquery"]
    location: str
    dataset_prefix: str = "headwater_"
    max_gigabytes_billed: PositiveFloat | None = None
    """BigQuery refuses a query that would be billed for more."""


class DistributedWarehouse(Spec):
    max_rows_pulled: PositiveInt = 1_000_000
    """A model that it cannot run is built in the embedded engine, unless its inputs have more rows than this."""
    memory_limit: str = Field("800MB", pattern=_SIZE)
    disk_limit: str = Field("10GB", pattern=_SIZE)
    """The limits on memory and disk are for the embedded engine."""


class BigQueryWarehouse(DistributedWarehouse, BigQueryDatasets):
    pass


class TrinoUploads(Spec):
    """Rows reach Trino as Parquet files in this folder, which it reads through a Hive catalog."""

    catalog: str = "hive"
    folder: str | None = None
    """By default it is `uploads`, in the stage."""
    location: str | None = None
    """The folder's URL for Trino, if its nodes have it in another place."""


class TrinoWarehouse(DistributedWarehouse):
    engine: Literal["trino"]
    connection: Name
    catalog: str
    """One of the Iceberg connector."""
    schema_prefix: str = Field("", pattern=r"^([a-z0-9_]|\$\{\w+\})*$")
    partition_size: Literal["day", "month", "year"] = "year"
    """By default, Trino refuses a statement in which one writer has over 100 partitions."""
    uploads: TrinoUploads = Field(default_factory=TrinoUploads)


class SQLiteFile(Spec):
    engine: Literal["sqlite"]
    path: str
    event_url: str | None = None


class FirestoreDatabase(Spec):
    engine: Literal["firestore"]


class Google(Spec):
    project: str
    connection: Name = "google_cloud_default"


class CloudRunJob(Spec):
    job: str
    region: str


class Kubernetes(Spec):
    """Steps that have rows to work on run as pods of this image, and so does dbt."""

    image: str
    namespace: str
    secret: str | None = None
    """A Secret in that namespace. A pod gets each of its keys as a variable, such as AIRFLOW_CONN_HEADWATER_LEDGER."""
    service_account: str | None = None
    cpu: PositiveFloat = 2
    memory: str = Field("4Gi", pattern=r"^\d+(\.\d+)?[MGT]i?$")
    connection: Name = "kubernetes_default"
    """The Airflow connection to the cluster. If there is none of that name, it is the cluster that Airflow runs in."""


class FileEvents(Spec):
    """A Pub/Sub subscription that has a message for each new file in the profile's buckets."""

    subscription: str


class Alerts(Spec):
    """Its address is a secret, and so is kept in a connection."""

    connection: Name
    via: Literal["slack", "apprise"] = "slack"


class Profile(Spec):
    """Paths are relative to the project. Any text may hold ${VARIABLE}."""

    folders: dict[Name, str]
    stage: str
    warehouse: DuckDBFile | DatabaseServer | BigQueryWarehouse | TrinoWarehouse = Field(discriminator="engine")
    ledger: LedgerDatabase | None = None
    """Without it, the ledger is in the warehouse."""
    analytics: DuckDBFile | BigQueryDatasets | None = Field(None, discriminator="engine")
    """It gets a copy of the marts, and of the gold tables that publications read."""
    documents: SQLiteFile | FirestoreDatabase = Field(discriminator="engine")
    google: Google | None = None
    cloud_run: CloudRunJob | None = None
    kubernetes: Kubernetes | None = None
    file_events: FileEvents | None = None
    alerts: Alerts | None = None

    @model_validator(mode="after")
    def _roles_fit_together(self) -> Self:
        uses_google = (
            any(each.startswith("gs://") for each in (self.stage, *self.folders.values()))
            or self.file_events is not None
            or any(isinstance(each, BigQueryDatasets) for each in (self.warehouse, self.analytics))
            or self.documents.engine == "firestore"
        )
        if uses_google and not self.google:
            raise ValueError("this profile uses Google Cloud. Add `google: {project: …}`.")
        if self.ledger and isinstance(self.warehouse, DuckDBFile):
            raise ValueError("a DuckDB warehouse has its ledger in its own file. Leave out `ledger`.")
        if isinstance(self.warehouse, DistributedWarehouse) and not self.ledger:
            raise ValueError("this engine cannot keep the ledger. Add `ledger: {engine: postgres, connection: …}`.")
        prefixes = [
            each.dataset_prefix for each in (self.warehouse, self.analytics) if isinstance(each, BigQueryDatasets)
        ]
        if len(set(prefixes)) < len(prefixes):
            raise ValueError("the warehouse has these datasets already, and needs no copy. Leave out `analytics`.")
        if len(set(self._state())) < len(self._state()):
            raise ValueError("two roles share one path. Give each its own.")
        if self.cloud_run and self.kubernetes:
            raise ValueError("steps run either on Cloud Run or as pods. Leave out `cloud_run` or `kubernetes`.")
        if self.has_jobs and self._state():
            job = "a pod" if self.kubernetes else "a Cloud Run job"
            raise ValueError(f"{job} keeps no files, so {self._state()[0]} would be lost after each step.")
        return self

    @property
    def has_jobs(self) -> bool:
        """Returns whether Airflow has its steps run in containers of their own."""
        return self.cloud_run is not None or self.kubernetes is not None

    @property
    def schema_prefix(self) -> str:
        """Returns what the warehouse has before the name of each of Headwater's schemas."""
        if isinstance(self.warehouse, TrinoWarehouse):
            return self.warehouse.schema_prefix
        return self.warehouse.dataset_prefix if isinstance(self.warehouse, BigQueryWarehouse) else ""

    @property
    def gold_in_bigquery(self) -> BigQueryDatasets | None:
        """Returns the datasets in which Dataform finds gold: those of the copy, or else the warehouse's own."""
        return next((each for each in (self.analytics, self.warehouse) if isinstance(each, BigQueryDatasets)), None)

    def _state(self) -> list[str]:
        roles = (self.warehouse, self.analytics, self.documents)
        files = [role.path for role in roles if isinstance(role, DuckDBFile | SQLiteFile)]
        return files if self.stage.startswith("gs://") else [*files, self.stage]

    def local_paths(self) -> list[str]:
        return [*self._state(), *(each for each in self.folders.values() if not each.startswith("gs://"))]


class Retention(Spec):
    """A unit keeps each release that was current in these days, and at least this many."""

    days: NonNegativeInt = Field(90, le=36500)
    releases: PositiveInt = 10


class Settings(Spec):
    dags: DagDefaults
    timezone: Zone = "UTC"
    """Of `current_date`."""
    retention: Retention = Field(default_factory=Retention)
    profiles: dict[Name, Profile]


def demo_profile(folders: set[str]) -> Profile:
    """Built in, so that no edit can point simulated rows, or the demo's reset, at real data."""
    return Profile(
        folders={name: f"{DEMO_FOLDER}/{name}" for name in sorted(folders)},
        stage=f"{DEMO_FOLDER}/stage",
        warehouse=DuckDBFile(engine="duckdb", path=f"{DEMO_FOLDER}/warehouse.duckdb"),
        documents=SQLiteFile(engine="sqlite", path=f"{DEMO_FOLDER}/documents.sqlite"),
    )


def airflow_home(profile: str) -> str:
    return f"{DEMO_FOLDER}/airflow" if profile == DEMO else f"data/airflow/{profile}"
