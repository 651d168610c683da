"""include/sources/<name>.yaml: where rows come from, and the bronze tables they go to."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from headwater.errors import suggest
from headwater.project.declarations import seeds, table_sources
from headwater.project.declarations.bronze_tables import (
    PROVENANCE,
    TABLE_SETTINGS,
    VALIDITY,
    BronzeTable,
    Mistakes,
    SourceTable,
    history_name,
)
from headwater.project.declarations.columns import Type
from headwater.project.declarations.own_tasks import WithOwnTasks
from headwater.project.declarations.remote import OAuth2, PasswordAs, Template
from headwater.project.spec import Cron, Duration, Name, Spec, Tag, Zone, check_name
from headwater.sql.types import Columns

# The settings that only some types of source have.
_SOURCE_SETTINGS = {
    "function": ("python",),
    "connection": ("sql", "http"),
    **dict.fromkeys(("url", "password_as", "oauth2", "max_pages"), ("http",)),
    "settle": ("files",),
    "template": ("dataflow",),
}


class AirflowOverrides(Spec):
    """Settings for this source's DAG, in place of those under `dags:` in headwater.yaml."""

    pool: str | None = None
    """The pool that its tasks run in."""
    retries: NonNegativeInt | None = None
    """How often Airflow tries a failed task again."""
    retry_delay_seconds: PositiveInt | None = None
    """The wait before the first retry."""
    task_timeout_minutes: PositiveInt | None = None
    """A task is stopped after this time."""
    run_timeout_minutes: PositiveInt | None = None
    """A run is stopped after this time."""
    depends_on_past: bool = False
    """It is Airflow's setting of that name."""
    wait_for_downstream: bool = False
    """It is Airflow's setting of that name."""
    catchup: bool = False
    """It is Airflow's setting of that name."""
    start_date: date | None = None
    """Airflow schedules no run before this day."""
    end_date: date | None = None
    """Airflow schedules no run after this day."""

    def mistakes(self) -> Mistakes:
        if self.start_date and self.end_date and self.end_date < self.start_date:
            yield ("end_date",), "end_date is before start_date, so the DAG would never run."


def _schedule_is_optional(schema: dict[str, Any]) -> None:
    """A seed needs none, so an editor must not ask for it."""
    schema["required"].remove("schedule")


class Source(WithOwnTasks, json_schema_extra=_schedule_is_optional):
    """Where data comes from, and what a valid row is."""

    type: Literal["files", "sql", "http", "dataflow", "python", "table", "seed"]
    """The kind of source."""
    description: str
    """Airflow and the catalog show it."""
    owner: str | None = None
    """The DAG's owner, in place of the project's."""
    tags: list[Tag] = Field(default_factory=list)
    """Airflow and the catalog show them."""
    schedule: Cron
    """The cron on which it looks for new data."""
    timezone: Zone = "UTC"
    """The zone of that cron."""
    freshness: Duration | None = None
    """The source is late if no valid row has come for this long."""
    optional: bool = False
    """It may never be used, so it cannot be late until something has come for it."""
    airflow: AirflowOverrides = Field(default_factory=AirflowOverrides)
    """Airflow's settings for its DAG."""
    folder: Name = "inbox"
    """Which of the profile's `folders` it reads. Any other name means that folder in include/."""
    max_file_megabytes: PositiveInt | None = None
    """It changes the limit on the size of a file."""
    settle: Duration = timedelta(seconds=1)
    """How long a new file must be left alone before it is read."""
    needs_network: bool | None = None
    """Whether `--offline` leaves it out. By default that is so for sql, http and dataflow."""
    tables: dict[Name, SourceTable] = Field(min_length=1)
    """Its tables, by the name that each has in bronze."""
    former_tables: dict[Name, Name | None] = Field(default_factory=dict)
    """What became of each table that had a history, or that rows were erased from: its name now, or nothing."""

    function: str | None = None
    """For a python source, the function that fetches, as `module:name`."""
    check: str | None = None
    """For a python source, a function that `headwater check` calls, as `module:name`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """For a python source, the settings that its function is given."""
    connection: Name | None = None
    """The Airflow connection to the database or the service."""
    url: str | None = None
    """For an http source, the address that its tables' paths start from."""
    password_as: PasswordAs | None = None
    """Where a request carries the connection's password."""
    oauth2: OAuth2 | None = None
    """How an http source gets its token."""
    max_pages: PositiveInt = 1000
    """The most pages that one fetch of an http source may have."""
    template: Template | None = None
    """For a dataflow source, the template to start."""

    @model_validator(mode="before")
    @classmethod
    def _from_seed(cls, written: Any) -> Any:
        is_seed = isinstance(written, dict) and written.get("type") == "seed"
        return seeds.as_files_source(written) if is_seed else written

    @property
    def is_seed(self) -> bool:
        return self.folder == seeds.FOLDER

    @property
    def is_remote(self) -> bool:
        """Tells whether `--offline` leaves it out."""
        return self.type in ("sql", "http", "dataflow") if self.needs_network is None else self.needs_network

    @property
    def reads_folder(self) -> bool:
        return self.type in ("files", "dataflow") or (self.type == "python" and "folder" in self.model_fields_set)

    def compares(self, table: SourceTable) -> bool:
        """Returns whether the table has a cursor, and is now and then compared with its source."""
        is_undecided = self.type == "sql" and not table.says_how_to_apply and not table.needs_whole_deliveries
        return table.cursor is not None and (table.apply == "replace" or is_undecided)

    def stores_differences(self, table: SourceTable) -> bool:
        """Returns whether the stage gets only those rows of a fetch that it does not have yet."""
        is_replaced = table.apply == "replace" and self.type in ("sql", "http", "python")
        return self.compares(table) or (is_replaced and not table.needs_whole_deliveries)

    def reading(self, name: str) -> dict[str, Any]:
        """Returns the settings that decide a table's rows. Those of a mirror include which table it reads."""
        table = self.tables[name]
        return table.reading() | ({"table": table.table} if self.type == "table" else {})

    def functions(self) -> dict[tuple[str, ...], str]:
        """Returns each `module:function` that it names, by its place in the file."""
        found: dict[tuple[str, ...], str | None] = {("function",): self.function, ("check",): self.check}
        for name, table in self.tables.items():
            found |= {("tables", name, hook): getattr(table, hook) for hook in ("screen", "correct", "review")}
        return {location: reference for location, reference in found.items() if reference}

    def names_of(self, table: str) -> list[str]:
        """Returns its own name, and then its former ones."""
        return [table, *(former for former, name in self.former_tables.items() if name == table)]

    def bronze(self) -> dict[str, BronzeTable]:
        """Returns its tables and their histories, by full name."""
        found = {}
        for name, table in self.tables.items():
            found[f"bronze.{name}"] = BronzeTable(name, table, table.types(), table.stored_key)
            if table.keep_history:
                history = BronzeTable(name, table, table.types() | VALIDITY, table.history_key, is_history=True)
                found[f"bronze.{history_name(name)}"] = history
        return found

    def mistakes(self) -> Mistakes:
        yield from super().mistakes()
        yield from _misplaced(self, _SOURCE_SETTINGS, self.type)
        yield from seeds.mistakes_in(self) if self.is_seed else ()
        needed = {"python": "function", "sql": "connection", "dataflow": "template"}.get(self.type)
        if needed and not getattr(self, needed):
            yield ("type",), f"a {self.type} source needs a `{needed}`."
        for accepting in (
            each for each, table in self.tables.items() if table.accepts and self.type not in ("files", "python")
        ):
            yield ("tables", accepting, "accepts"), "`accepts` is for a table of a files or a python source."
        if self.type == "http" and not (self.url or self.connection):
            yield ("type",), "an http source needs a `url`, or a `connection` that holds one."
        if self.oauth2 and (self.password_as or not self.connection):
            yield ("oauth2",), "oauth2 needs a `connection` with the client's id and secret, and no `password_as`."
        if self.url and not self.url.startswith(("http://", "https://")):
            yield ("url",), "start the url with https:// or http://."
        if self.type == "dataflow" and len(self.tables) > 1:
            yield ("tables",), "a template has one output, so a dataflow source has one table."
        for former, name in self.former_tables.items():
            if name and name not in self.tables:
                yield ("former_tables", former), f"unknown table '{name}'.{suggest(name, self.tables)}"
            elif name != former and self.former_tables.get(name or "") == former:
                yield (
                    ("former_tables", former),
                    "two tables cannot swap their names in one run. Give one a third name first.",
                )
        for name, table in self.tables.items():
            found = (*_misplaced(table, TABLE_SETTINGS, self.type), *self._misfits(table))
            yield from ((("tables", name, *location), message) for location, message in found)
            if table.keep_history:
                yield from ((("tables", name, "keep_history"), each) for each in self._clashes(history_name(name)))

    def _clashes(self, history: str) -> Iterator[str]:
        if history in self.tables:
            yield f"its history is bronze.{history}, which is one of this source's tables. Rename that."
        try:
            check_name(history)
        except ValueError as error:
            yield str(error)

    def _misfits(self, table: SourceTable) -> Mistakes:
        if self.type == "table":
            yield from table_sources.mistakes_in(table)
        if self.type in ("files", "dataflow") and not table.folder and not self.is_seed:
            yield (), "give the `folder` that this table's files are put in."
        if table.file and not self.is_seed:
            yield ("file",), "unknown key 'file'. Give the `folder` that this table's files are put in."
        if table.time_column and not self.freshness:
            yield ("time_column",), "give the source the `freshness` that its newest value must have."
        if self.type == "sql" and bool(table.table) == bool(table.query):
            yield (), "give either the `table` or the `query` to read."
        is_no_mirror = self.type != "table" and table.apply == "upsert" and table.says_how_to_apply
        if table.cursor and "compare_every" in table.cursor.model_fields_set and is_no_mirror:
            yield ("cursor",), "`compare_every` is for a mirror, which has `apply: replace`."
        if self.type == "http" and table.cursor and not table.cursor.parameter:
            yield ("cursor",), "give the `parameter` that a request sends the cursor in."
        if self.type == "python" and "max_removed_share" in table.model_fields_set:
            yield ("max_removed_share",), "a python source decides itself what it removes."
        if table.apply != "replace" and self.type != "table" and "max_removed_share" in table.model_fields_set:
            yield ("max_removed_share",), "max_removed_share is for `apply: replace`."
        if self.type != "files" and table.apply == "replace_file":
            yield ("apply",), "replace_file is for files. Choose upsert or replace."


def _misplaced(spec: Spec, settings: dict[str, tuple[str, ...]], kind: str) -> Mistakes:
    for name, kinds in settings.items():
        if name in spec.model_fields_set and kind not in kinds:
            yield (name,), f"`{name}` is for {' and '.join(kinds)} sources, and this one is {kind}."


class _ColumnOutline(Spec, extra="ignore"):
    type: Type
    personal: bool = False


class _TableOutline(Spec, extra="ignore"):
    columns: dict[str, _ColumnOutline | Type]
    keep_history: bool = False

    def types(self) -> Columns:
        return {name: each if isinstance(each, str) else each.type for name, each in self.columns.items()} | PROVENANCE


class Outline(Spec, extra="ignore"):
    """What others need to know of a source that has a mistake."""

    tables: dict[Name, _TableOutline]
