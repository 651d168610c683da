"""headwater.yaml: the defaults of every DAG, and the profiles that say where data lives."""

from datetime import date
from os.path import normpath
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from headwater.project.spec import Cron, Duration, Name, Spec, Zone

SETTINGS_FILE = "headwater.yaml"
WATCH_DAG = "watch_freshness"
DEMO = "demo"
DEMO_FOLDER = "data/demo"
_SIZE = r"^\d+(\.\d+)? ?[MGT]i?B$"


def _is_within_reach_of_jobs(folder: str) -> bool:
    """A job has buckets, the project's include/, and its mounted volumes. A variable is checked once it is filled."""
    return folder.startswith(("gs://", "/", "$")) or normpath(folder).startswith("include/")


class DagDefaults(Spec):
    """The settings that every DAG gets."""

    owner: str
    """The owner that Airflow shows."""
    start_date: date
    """Airflow schedules no run before this day."""
    sweep: Cron = "0 * * * *"
    """A cron on which transform and serving DAGs also run, to repeat what has failed."""
    watch: Cron = "*/15 * * * *"
    """The cron of the DAG watch_freshness."""
    max_lag: Duration = Field("6 hours", validate_default=True)
    """A DAG is late if it has left changed inputs unread for this long."""
    retries: NonNegativeInt = 3
    """How often Airflow tries a failed task again."""
    retry_delay_seconds: PositiveInt = 30
    """The wait before the first retry. Later waits are longer."""
    task_timeout_minutes: PositiveInt = 30
    """A task is stopped after this time."""
    run_timeout_minutes: PositiveInt = 180
    """A run is stopped after this time."""


class DuckDBFile(Spec):
    """A DuckDB database in one file."""

    engine: Literal["duckdb"]
    path: str
    """The database's file."""
    memory_limit: str = Field("2GB", pattern=_SIZE)
    """DuckDB spills to disk when it needs more memory than this."""
    disk_limit: str = Field("10GB", pattern=_SIZE)
    """A statement that spills or writes more than this is stopped."""


class DatabaseServer(Spec):
    """A warehouse in PostgreSQL or SQL Server."""

    engine: Literal["sqlserver", "postgres"]
    connection: Name
    """The Airflow connection to the database."""
    memory_limit: str = Field("800MB", pattern=_SIZE)
    """The embedded engine, which runs the SQL that the server lacks, spills to disk beyond this."""
    disk_limit: str = Field("10GB", pattern=_SIZE)
    """A statement in the embedded engine is stopped if it takes more disk than this."""


class LedgerDatabase(Spec):
    """A database that has only the ledger."""

    engine: Literal["sqlserver", "postgres"]
    connection: Name
    """The Airflow connection to the database."""


class BigQueryDatasets(Spec):
    """Headwater's datasets in BigQuery."""

    engine: Literal["bigquery"]
    location: str
    """Where the datasets are, such as EU."""
    dataset_prefix: str = "headwater_"
    """Each dataset's name starts with this."""
    max_gigabytes_billed: PositiveFloat | None = None
    """BigQuery refuses a query that would be billed for more."""


class DistributedWarehouse(Spec):
    max_rows_pulled: PositiveInt = 1_000_000
    """A model that the warehouse cannot run is built in the embedded engine, if it reads at most this many rows."""
    memory_limit: str = Field("800MB", pattern=_SIZE)
    """The embedded engine spills to disk when it needs more memory than this."""
    disk_limit: str = Field("10GB", pattern=_SIZE)
    """A statement in the embedded engine is stopped if it takes more disk than this."""


class BigQueryWarehouse(DistributedWarehouse, BigQueryDatasets):
    """A warehouse in BigQuery."""

    pass


class TrinoUploads(Spec):
    """Rows reach Trino as Parquet files in this folder, which it reads through a Hive catalog."""

    catalog: str = "hive"
    """A catalog of the Hive connector."""
    folder: str | None = None
    """Where Headwater writes the files. By default it is `uploads`, in the stage."""
    location: str | None = None
    """The folder's URL for Trino, if its nodes have it in another place."""


class TrinoWarehouse(DistributedWarehouse):
    """A warehouse in Trino, with Iceberg tables."""

    engine: Literal["trino"]
    connection: Name
    """The Airflow connection to Trino."""
    catalog: str
    """A catalog of the Iceberg connector."""
    schema_prefix: str = Field("", pattern=r"^([a-z0-9_]|\$\{\w+\})*$")
    """Each schema's name starts with this."""
    partition_size: Literal["day", "month", "year"] = "year"
    """The span of one partition. By default, Trino refuses a statement in which a writer has over 100 of them."""
    uploads: TrinoUploads = Field(default_factory=TrinoUploads)
    """How rows get into Trino."""


class SQLiteFile(Spec):
    """A store of documents in one SQLite file."""

    engine: Literal["sqlite"]
    path: str
    """The store's file."""
    event_url: str | None = None
    """Each new control document is sent to this address, as Eventarc would send it."""


class FirestoreDatabase(Spec):
    """The documents are in Firestore, in the profile's Google project."""

    engine: Literal["firestore"]


class Google(Spec):
    """The Google Cloud project that a profile uses."""

    project: str
    """The project's id."""
    connection: Name = "google_cloud_default"
    """The Airflow connection that has the credentials."""


class CloudRunJob(Spec):
    """Steps that have rows to work on run as executions of this job."""

    job: str
    """The job's name."""
    region: str
    """The region that the job is in."""


class Kubernetes(Spec):
    """Steps that have rows to work on run as pods of this image, and so does dbt."""

    image: str
    """The image that is built from the target `step` of deploy/Dockerfile."""
    namespace: str
    """The namespace that the pods run in."""
    secret: str | None = None
    """A Secret in that namespace. A pod gets each of its keys as a variable, such as AIRFLOW_CONN_HEADWATER_LEDGER."""
    service_account: str | None = None
    """The account that the pods run as."""
    cpu: PositiveFloat = 2
    """The cores that a pod asks for."""
    memory: str = Field("4Gi", pattern=r"^\d+(\.\d+)?[MGT]i?$")
    """The memory that a pod asks for, which is also its limit."""
    connection: Name = "kubernetes_default"
    """The Airflow connection to the cluster. If there is none of that name, it is the cluster that Airflow runs in."""


class FileEvents(Spec):
    """A Pub/Sub subscription that has a message for each new file in the profile's buckets."""

    subscription: str
    """The subscription's name."""


class Alerts(Spec):
    """Where alerts are sent. The address is a secret, and so is kept in a connection."""

    connection: Name
    """The Airflow connection that has the address."""
    via: Literal["slack", "apprise"] = "slack"
    """`slack` is for any webhook like Slack's. `apprise` is for Teams, PagerDuty, e-mail and others."""


class Profile(Spec):
    """Paths are relative to the project. Any text may hold ${VARIABLE}."""

    folders: dict[Name, str]
    """The folders that sources read and exports go to, by name. Each is a path, or starts with gs://."""
    stage: str
    """The folder that keeps every delivery. It is a path, or starts with gs://."""
    warehouse: DuckDBFile | DatabaseServer | BigQueryWarehouse | TrinoWarehouse = Field(discriminator="engine")
    """The database that has the tables."""
    ledger: LedgerDatabase | None = None
    """A database of its own for the ledger. Without it, the ledger is in the warehouse."""
    analytics: DuckDBFile | BigQueryDatasets | None = Field(None, discriminator="engine")
    """It gets a copy of the marts, and of the gold tables that publications read."""
    documents: SQLiteFile | FirestoreDatabase = Field(discriminator="engine")
    """The store that documents are served from."""
    google: Google | None = None
    """It is needed if any other setting names a service of Google's."""
    cloud_run: CloudRunJob | None = None
    """It has Airflow run steps as Cloud Run jobs."""
    kubernetes: Kubernetes | None = None
    """It has Airflow run steps as pods."""
    file_events: FileEvents | None = None
    """It has a new file in a bucket start its source."""
    alerts: Alerts | None = None
    """Without it, alerts go only to the log."""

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
        job = "a pod" if self.kubernetes else "a Cloud Run job"
        if self.has_jobs and self._state():
            raise ValueError(f"{job} keeps no files, so {self._state()[0]} would be lost after each step.")
        lacking = [each for each in self.folders.values() if not _is_within_reach_of_jobs(each)]
        if self.has_jobs and lacking:
            raise ValueError(f"{job} does not have the folder {lacking[0]}. Give one that starts with gs://.")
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
    """How long earlier releases are kept. The stage is kept for good."""

    days: NonNegativeInt = Field(90, le=36500)
    """Each release that was current within this many days is kept."""
    releases: PositiveInt = 10
    """Each DAG keeps at least this many releases, however old they are."""


class Settings(Spec):
    """The settings of a project."""

    dags: DagDefaults
    """The settings that every DAG gets."""
    timezone: Zone = "UTC"
    """The zone in which `current_date` changes."""
    retention: Retention = Field(default_factory=Retention)
    """How long earlier releases are kept."""
    profiles: dict[Name, Profile]
    """Where data lives, by the name that `--profile` takes."""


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
