"""One entry under a source's `tables`: its columns, how its files are read, and how a delivery is applied."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WithJsonSchema,
)
from pydantic.json_schema import SkipJsonSchema

from headwater.errors import suggest
from headwater.project.declarations import deleted_when
from headwater.project.declarations.columns import PER_SECOND, Column, regular_expression
from headwater.project.declarations.remote import Cursor, Paging
from headwater.project.spec import Location, Spec, Text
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
TABLE_SETTINGS = {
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
            [*TABLE_SETTINGS, "max_removed_share", "description", "time_column", "accepts"], True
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
