"""include/sources/<name>.yaml: where rows come from, and the bronze tables they go to."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from headwater.errors import suggest
from headwater.project.declarations import deleted_when, seeds, table_sources
from headwater.project.declarations.columns import PER_SECOND, Column, Type, regular_expression
from headwater.project.declarations.own_tasks import WithOwnTasks
from headwater.project.declarations.remote import Cursor, OAuth2, Paging, PasswordAs, Template
from headwater.project.spec import Cron, Duration, Location, Name, Spec, Tag, Text, Zone, check_name
from headwater.sql.types import Columns

PROVENANCE: Columns = {"_file": "text", "_line": "integer", "_delivery": "integer"}
VALIDITY: Columns = {"_valid_from": "timestamp", "_valid_to": "timestamp"}
MAX_KEY_LENGTH = 200
"""Of a text in a key. SQL Server cannot index text of any length."""
_MAX_COLUMN_NAME = 63
"""In bytes. PostgreSQL cuts a longer name."""
DateOrder = Literal["day_first", "month_first", "year_first"]
DecimalMark = Literal["point", "comma"]
Apply = Literal["upsert", "replace", "replace_file"]
OneOrMore = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]
Mistakes = Iterator[tuple[Location, str]]

# The settings that only some types of source have.
_SOURCE_SETTINGS = {
    "function": ("python",),
    "connection": ("sql", "http"),
    **dict.fromkeys(("url", "password_as", "oauth2", "max_pages"), ("http",)),
    "settle": ("files",),
    "template": ("dataflow",),
}
_TABLE_SETTINGS = {
    "table": ("sql", "table"),
    "query": ("sql",),
    **dict.fromkeys(("path", "parameters", "body", "records", "paging", "ignore_fields"), ("http",)),
    "cursor": ("sql", "http", "table"),
}


def _code_page(name: str) -> str:
    try:
        b"".decode(name)
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"unknown encoding '{name}'. Write it like windows-1252, iso-8859-2 or shift_jis.") from None
    return name


def _json_object(text: str) -> str:
    try:
        is_object = isinstance(json.loads(text), dict)
    except ValueError as error:
        raise ValueError(f"the body is not valid JSON: {error}.") from None
    if not is_object:
        raise ValueError("the body is a JSON object, in quotes, like '{\"limit\": 100}'.")
    return text


def history_name(table: str) -> str:
    return f"{table}_history"


class Unpivot(Spec):
    """Makes one row of each matching header and its cell, for a file that has a column for each currency, say."""

    headers: Annotated[str, AfterValidator(regular_expression)]
    """A regular expression that matches those headers."""
    name: str
    """The column that gets the header."""
    value: str
    """The column that gets the cell."""


class SourceTable(Spec):
    """One table of a source."""

    description: str = ""
    """The catalog shows it."""
    folder: str | None = None
    """The folder of the inbox that has its files."""
    file: SkipJsonSchema[str | None] = None
    """Only a seed has one, which is named after its table."""
    key: list[str] = Field(default_factory=list)
    """The columns that identify a row."""
    apply: Apply = "upsert"
    """What a delivery replaces: the rows with its keys, all rows, or the rows that came from the same path."""
    newest_by: OneOrMore = Field(default_factory=list)
    """The columns that say which version of a row is the newest, in whatever order they come."""
    deleted_when: str | None = None
    """A condition in SQL. A row that meets it deletes the row with its key."""
    changes: Literal["debezium", "datastream"] | None = None
    """The tool that wrote the files, if they hold change events."""
    changes_of: str | None = None
    """Which of the database's tables to take, where the files have the changes of several."""
    columns: dict[str, Column] = Field(min_length=1)
    """Its columns, by name."""
    keep_history: bool = False
    """Every version of each row is also kept, in a second table."""
    time_column: str | None = None
    """A date or a time whose newest value must also be within the source's `freshness`."""
    unpivot: Unpivot | None = None
    """It turns several columns of a file into rows."""
    accepts: str | None = None
    """A model whose rows wait for a person. `headwater accept` adds the key of one of them to this table."""
    screen: str | None = None
    """A function, as `module:name`, that may reject rows of each batch."""
    correct: str | None = None
    """A function, as `module:name`, that may change the rows of each file."""
    review: str | None = None
    """A class, as `module:name`, that may doubt a new file."""
    encoding: Annotated[str, AfterValidator(_code_page)] | None = None
    """The code page of the files that are not Unicode, such as windows-1252."""
    header: list[Text] | None = Field(None, min_length=1)
    """The names of the columns, for files that have no header."""
    quoted: bool | None = None
    """Whether a quotation mark in a text file encloses a cell, where the file leaves that open."""
    allow_short_rows: bool = False
    """A row may leave off its last cells, which are then empty."""
    total_rows: Literal["skip", "keep"] | None = None
    """What to do with rows that look like totals."""
    sheet: Text | None = None
    """The sheet of a workbook to read, if several have such rows."""
    merged_numbers: Literal["each_row", "first_row"] | None = None
    """Which rows get the number in a merged cell."""
    date_order: DateOrder | None = None
    """How to read a date like 01/02/2024."""
    decimal_mark: DecimalMark | None = None
    """How to read a number like 1.234."""
    skip_empty_rows: bool = False
    """A row that has nothing but its key is passed over."""
    max_rejected_share: float = Field(1, ge=0, le=1)
    """A delivery is refused if a larger share of its rows is rejected."""
    max_removed_share: float = Field(0.5, ge=0, le=1)
    """A `replace` delivery is doubted if it would remove a larger share of a table of 100 rows or more."""

    table: str | None = None
    """For a sql or table source, the table to read."""
    query: str | None = None
    """For a sql source, a SELECT to read in place of a table."""
    path: str | None = None
    """For an http source, what follows the source's `url`."""
    parameters: dict[str, Text] = Field(default_factory=dict)
    """For an http source, the parameters of each request."""
    body: Annotated[str, AfterValidator(_json_object)] | None = None
    """For an http source, a JSON object to send by POST."""
    records: str | None = None
    """For an http source, where a reply has its rows, like `data.items`."""
    ignore_fields: list[str] = Field(default_factory=list)
    """Fields of a reply, such as `total` or `errors`, that say nothing about whether the fetch is complete."""
    paging: Paging | None = None
    """How an http source finds the next page."""
    cursor: Cursor | None = None
    """It has each run fetch only what has changed."""

    def name_today(self, former: str) -> str | None:
        """Returns the column that had this name. One that was renamed has its former name among its aliases."""
        renamed = (name for name, column in self.columns.items() if former in column.aliases)
        return former if former in self.columns else next(renamed, None)

    def is_required(self, column: str) -> bool:
        return column in self.key or self.columns[column].required

    def must_be_in_header(self, column: str) -> bool:
        """A file of nothing but deletions may well lack a column that the other rows need."""
        if column in self.newest_by:
            return True
        return self.is_required(column) and (column in self.key or not self.has_deletions)

    @property
    def has_order(self) -> bool:
        """Tells whether its rows say themselves which version of a key is the newest."""
        return bool(self.newest_by or self.changes)

    @property
    def has_deletions(self) -> bool:
        """Tells whether a row of a delivery can say that its key was deleted."""
        return bool(self.deleted_when or self.changes)

    @property
    def says_how_to_apply(self) -> bool:
        return "apply" in self.model_fields_set or self.has_order

    @property
    def needs_whole_deliveries(self) -> bool:
        """Tells whether what becomes of one row can depend on all the other rows of its delivery."""
        return bool(self.correct or self.review or self.unpivot or self.has_order)

    @property
    def may_take_rejects_later(self) -> bool:
        """Tells whether an unchanged reject can become valid, as time passes or another row gives up a unique value."""
        return any(each.not_future or (each.unique and [name] != self.key) for name, each in self.columns.items())

    @property
    def has_personal(self) -> bool:
        return any(each.personal for each in self.columns.values())

    def types(self) -> Columns:
        return {name: column.type for name, column in self.columns.items()} | PROVENANCE

    @property
    def stored_key(self) -> list[str]:
        """A row without a key of its own is known by its place in its file."""
        own = self.key or ["_line"]
        return ["_file", *own] if self.apply == "replace_file" else own

    @property
    def history_key(self) -> list[str]:
        return [*self.stored_key, "_delivery"]

    def reading(self) -> dict[str, Any]:
        """Returns the settings that decide what rows a delivery gives, as against those that say where to get one."""
        others: dict[str, Any] = dict.fromkeys(
            [*_TABLE_SETTINGS, "max_removed_share", "description", "time_column", "accepts"], True
        )
        return self.model_dump(
            exclude=others | {"columns": {"__all__": {"description", "personal"}}}, exclude_defaults=True
        )

    def mistakes(self) -> Mistakes:
        named: list[tuple[Location, str]] = [(("key",), name) for name in self.key]
        named += [(("unpivot",), name) for name in ((self.unpivot.name, self.unpivot.value) if self.unpivot else ())]
        named += [(("cursor",), self.cursor.column)] if self.cursor else []
        named += [(("time_column",), self.time_column)] if self.time_column else []
        named += [(("newest_by",), name) for name in self.newest_by]
        for location, name in named:
            if name not in self.columns:
                yield location, f"unknown column '{name}'.{suggest(name, self.columns)}"
        if (dated := self.columns.get(self.time_column or "")) and dated.type not in ("date", "timestamp"):
            yield ("time_column",), f"{self.time_column} is {dated.type}. Name a date or a timestamp."
        for name in (each for each in self.key if each in self.columns and self.columns[each].type == "json"):
            yield ("key",), f"{name} is json, which cannot be in a key. Declare one of its fields as a column."
        if not self.key and (self.apply == "upsert" or self.unpivot):
            yield (), "give the `key` that identifies a row. Rows without one need `apply: replace_file` or `replace`."
        elif self.keep_history and not self.key:
            yield ("keep_history",), "give the `key` that says which rows are versions of one another."
        if self.accepts and (self.apply != "upsert" or set(self.columns) != set(self.key)):
            yield ("accepts",), "accepted rows are added by their key. Declare only its columns, and no `apply`."
        for name, column in self.columns.items() if self.accepts else ():
            for rule in sorted(column.model_fields_set - {"type", "description", "personal", "aliases", "required"}):
                yield (
                    ("columns", name, rule),
                    f"an accepted key must stay as {self.accepts} has it. Leave `{rule}` out.",
                )
        spellings: dict[str, str] = {}
        for name, column in self.columns.items():
            if name.startswith("_"):
                yield ("columns", name), f"'{name}' starts with _, which marks Headwater's own columns."
            elif not name.strip() or not name.isprintable() or len(name.encode()) > _MAX_COLUMN_NAME:
                yield ("columns", name), f"a column's name is 1 to {_MAX_COLUMN_NAME} printable bytes. Use `aliases`."
            elif spellings.setdefault(name.lower(), name) != name:
                yield ("columns", name), f"'{name}' and '{spellings[name.lower()]}' are one name in SQL. Rename one."
            for rule, message in sorted(column.misfits()):
                yield ("columns", name, rule), message
        if self.cursor and self.cursor.column in self.columns:
            yield from ((("cursor",), each) for each in self._cursor_mistakes(self.cursor))
        yield from self._mistakes_about_changes()

    def _mistakes_about_changes(self) -> Mistakes:
        if self.deleted_when:
            yield from ((("deleted_when",), each) for each in deleted_when.mistakes_in(self.deleted_when, self.columns))
        if self.changes_of and not self.changes:
            yield ("changes_of",), "changes_of is for a table with `changes`."
        if self.changes and (self.newest_by or self.apply != "upsert"):
            yield ("changes",), f"{self.changes}'s events have their own order. Leave out `newest_by` and `apply`."
        for name in (each for each in self.newest_by if each in self.columns and self.columns[each].type == "json"):
            yield ("newest_by",), f"{name} is json, which has no order. Declare one of its fields as a column."
        if self.newest_by and self.cursor and self.apply == "replace":
            yield ("newest_by",), "a mirror has each row as its source has it now. Leave out `newest_by`."
        for setting in (each for each in ("newest_by", "deleted_when", "changes") if getattr(self, each)):
            if not self.key:
                yield (setting,), "give the `key` that says which rows are versions of one another."
            elif self.apply == "replace_file":
                yield (setting,), "under replace_file, a key can be in only one file. Choose upsert."
            elif self.correct:
                yield (setting,), f"`correct` may return other rows than it was given, so it cannot go with {setting}."
        for name in (each for each, column in self.columns.items() if column.unique and [each] != self.key):
            if self.has_order:
                message = "changes that come out of order may share a value for a while. Check it in a model."
                yield ("columns", name, "unique"), message

    def _cursor_mistakes(self, cursor: Cursor) -> Iterator[str]:
        kind = self.columns[cursor.column].type
        if self.apply == "replace" and not self.key:
            yield "a cursor fetches only some rows, so give the `key` that says which stored rows they replace."
        if self.apply == "replace" and (self.correct or self.review or self.unpivot):
            yield "a mirror is compared row by row, so it cannot have `correct`, `review` or `unpivot`."
        if kind not in ("integer", "date", "timestamp"):
            yield f"a cursor is an integer, a date or a timestamp, and {cursor.column} is {kind}."
            return
        if (epoch := self.columns[cursor.column].epoch) and (kind == "date" or epoch not in PER_SECOND):
            yield f"a cursor cannot follow {cursor.column}, which is a {kind} that counts {epoch}."
        if cursor.epoch and kind != "timestamp":
            yield f"`epoch` is for a cursor on a timestamp, and {cursor.column} is {kind}."
        try:
            cursor.overlap_for(kind)
        except ValueError as error:
            yield str(error)


@dataclass(frozen=True)
class BronzeTable:
    declared_as: str
    settings: SourceTable
    columns: Columns
    key: list[str]
    is_history: bool = False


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

    def bronze(self) -> dict[str, "BronzeTable"]:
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
            found = (*_misplaced(table, _TABLE_SETTINGS, self.type), *self._misfits(table))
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
