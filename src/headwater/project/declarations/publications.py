"""include/publications/<domain>.yaml: which table becomes which documents, and which files."""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from headwater.project.declarations.dataform import Dataform
from headwater.project.declarations.dbt import Output
from headwater.project.declarations.own_tasks import WithOwnTasks
from headwater.project.spec import Location, Name, Spec, Tag

_NEEDED_FOR_DOCUMENTS = ("collection", "id", "document")


class Roots(Spec):
    """One row for each root that should exist. A root that leaves this table is removed."""

    table: str
    """The table that has a row for each root."""
    held: str | None = None
    """A boolean column. Where it is true, the root's last documents stay as they are."""
    while_held: list[str] = Field(default_factory=list)
    """The columns that a held root shows on top of its snapshot, so that readers learn why it is old."""
    reason: str | None = None
    """The column that tells operators why a root is held, and what to do. It is not served."""
    waiting: str | None = None
    """Where this is true, a held root that was never published has merely had no data yet, and is no trouble."""

    def mistakes(self) -> Iterator[tuple[Location, str]]:
        if self.while_held and not self.held:
            yield ("while_held",), "while_held needs the column that says whether a root is `held`."
        if taken := sorted({"snapshot", "content_hash"}.intersection(self.while_held)):
            yield ("while_held",), f"Headwater writes a root's {taken[0]} itself. Rename the column."


class Embedded(Spec):
    """Rows that become a list inside the root document."""

    table: str
    """The table that has the rows."""
    fields: list[str] = Field(min_length=1)
    """The columns that each item of the list gets."""
    order_by: list[str] = Field(min_length=1)
    """The columns that order the list. `-weight` sorts downwards."""
    limit: PositiveInt | None = None
    """The most items that the list has."""
    may_be_empty: bool = False
    """Whether to publish even if every root's list becomes empty, or one root loses all of 20 or more items."""


class RootDocument(Spec):
    """What each root document has."""

    table: str
    """The table that has a row for each root. Its columns become the fields."""
    as_of: str | None = None
    """The column that has the date of a root's data."""
    lists: dict[Name, Embedded] = Field(default_factory=dict)
    """The lists inside the document, by name."""


class Grouped(Spec):
    """Rows that share an id become a list inside one document."""

    name: Name
    """The field that has the list."""
    order_by: list[str] = Field(min_length=1)
    """The columns that order the list. `-weight` sorts downwards."""


class Subcollection(Spec):
    """A collection of documents below each root."""

    table: str
    """The table that has a row for each document."""
    id: str
    """The column that names each document."""
    count_as: Name | None = None
    """The control document's name for the number of these documents."""
    rows: Grouped | None = None
    """It puts the rows that share an id into one document."""
    may_be_empty: bool = False
    """Whether to publish even if no root has such documents any more, or one root loses all of 20 or more."""


class Control(Spec):
    """Where the control document is. Each publication needs its own."""

    collection: Name | None = None
    """The collection that it is in."""
    document: Name | None = None
    """Its id."""
    roots_as: Name = "roots"
    """The name of the field that lists the roots."""


class Export(Spec):
    """Tables as files, which are switched together."""

    tables: list[str] = Field(min_length=1)
    """The gold tables or marts to write. Each is written whole, in the order of its key."""
    format: Literal["parquet", "csv"] = "parquet"
    """The format of the files."""
    folder: Name = "exports"
    """Which of the profile's `folders` it goes to."""
    guard_formulas: bool = True
    """In CSV, text that a spreadsheet would run gets an apostrophe in front."""


class DashboardTab(Spec):
    """A publication's own tab on the dashboard."""

    title: str
    """The tab's title."""
    function: str
    """As `module:name`. It is given a `headwater.extensions.Served`, and returns a `Tab`."""


class Publication(WithOwnTasks):
    """What one serving DAG publishes."""

    description: str
    """Airflow shows it on the DAG."""
    owner: str | None = None
    """The DAG's owner, in place of the project's."""
    tags: list[Tag] = Field(default_factory=list)
    """Airflow and the catalog show them."""
    schema_version: PositiveInt = 1
    """Your own version of the documents' shape, which the control document has."""
    collection: Name = ""
    """The collection of the roots. A publication with only `exports` has none, and no `id` or `document`."""
    id: str = ""
    """The column that names the root, in every table."""
    snapshots: bool = True
    """If it is false, each row of the document's table is one document, which is written when it changes."""
    roots: Roots | None = None
    """Which roots exist, and which are held."""
    document: RootDocument = Field(default_factory=lambda: RootDocument(table=""))
    """What each root document has."""
    subcollections: dict[Name, Subcollection] = Field(default_factory=dict)
    """The collections below each root, by name."""
    exports: dict[Name, Export] = Field(default_factory=dict)
    """The files to write, by the name of their export."""
    dataform: Dataform | None = None
    """Marts that Dataform builds first."""
    dashboard: DashboardTab | None = None
    """A tab of its own on the dashboard."""
    control: Control = Field(default_factory=Control)
    """Where the control document is."""
    grace_hours: NonNegativeFloat = 24
    """How long a replaced snapshot stays, for apps that are still reading it."""

    def mistakes(self) -> Iterator[tuple[Location, str]]:
        yield from super().mistakes()
        of_documents = self.model_fields_set & {
            *_NEEDED_FOR_DOCUMENTS,
            "snapshots",
            "roots",
            "subcollections",
            "dashboard",
        }
        if of_documents or not self.exports:
            yield from (((), f"'{each}' is missing.") for each in _NEEDED_FOR_DOCUMENTS if each not in of_documents)
        if self.snapshots:
            return
        if not self.document.table.startswith("gold."):
            why = "with `snapshots: false`, name a gold table."
            yield ("document", "table"), why
        parts: dict[Location, object] = {
            ("roots",): self.roots,
            ("subcollections",): self.subcollections,
            ("document", "lists"): self.document.lists,
        }
        for location in (each for each in parts if parts[each]):
            yield location, f"with `snapshots: false`, a document is one row, so there are no `{location[-1]}`."

    @property
    def has_documents(self) -> bool:
        return bool(self.collection)

    @property
    def collections(self) -> list[str]:
        """Returns its collection, if it has one."""
        return [self.collection] if self.has_documents else []

    def in_domain(self, domain: str) -> "Publication":
        """One with only exports leaves the usual control document to a publication that apps read."""
        if self.has_documents or self.control.document:
            return self
        return self.model_copy(update={"control": self.control.model_copy(update={"document": domain})})

    @property
    def listing(self) -> Roots:
        return self.roots or Roots(table=self.document.table)

    @property
    def dataform_marts(self) -> dict[str, Output]:
        return self.dataform.marts if self.dataform else {}

    def export_places(self) -> dict[str, Export]:
        """Returns each export by the name that it is known by, like `exports/bi/`."""
        return {f"{export.folder}/{name}/": export for name, export in self.exports.items()}

    def tables_named(self) -> Iterator[tuple[Location, str]]:
        yield from (((*location, "table"), table) for location, table, _ in self.uses())
        if self.dataform:
            yield from ((("dataform", "inputs", at), table) for at, table in enumerate(self.dataform.inputs))
        for name, export in self.exports.items():
            yield from ((("exports", name, "tables", at), table) for at, table in enumerate(export.tables))

    def deciding_columns(self) -> Iterator[tuple[str, str]]:
        """Yields the tables and columns that decide which documents there are, and what is in which list."""
        yield from ((table, self.id) for _, table, _ in self.uses())
        yield from [(self.listing.table, self.listing.held)] if self.listing.held else []
        for embedded in self.document.lists.values():
            yield from ((embedded.table, name.removeprefix("-")) for name in embedded.order_by)
        for part in self.subcollections.values():
            names = [part.id, *(part.rows.order_by if part.rows else ())]
            yield from ((part.table, name.removeprefix("-")) for name in names)

    def served_fields(self, columns: Mapping[str, Collection[str]]) -> Iterator[tuple[str, str, str]]:
        """Yields each field, named like `level`, `top_ten[].weight` or `sectors/weight`, with its table and column."""
        root = self.document
        yield from ((name, root.table, name) for name in columns.get(root.table, ()))
        yield from [("as_of", root.table, root.as_of)] if root.as_of else []
        yield from ((name, self.listing.table, name) for name in self.listing.while_held)
        for name, embedded in root.lists.items():
            yield from ((f"{name}[].{field}", embedded.table, field) for field in embedded.fields)
        for name, part in self.subcollections.items():
            for column in columns.get(part.table, ()):
                within = f"{part.rows.name}[]." if part.rows and column not in (self.id, part.id) else ""
                yield f"{name}/{within}{column}", part.table, column

    @property
    def control_asset(self) -> str:
        """The Asset keeps this name wherever the environment moves the document."""
        return f"{self.control.collection or 'serving_control'}/{self.control.document or 'current'}"

    def control_path(self) -> str:
        collection = self.control.collection or os.environ.get("FIRESTORE_CONTROL_COLLECTION")
        document = self.control.document or os.environ.get("FIRESTORE_CONTROL_DOCUMENT")
        return f"{collection or 'serving_control'}/{document or 'current'}"

    def uses(self) -> Iterator[tuple[Location, str, list[str]]]:
        """Yields each place that names a table, with the columns it needs there."""
        if self.roots:
            yield (
                ("roots",),
                self.roots.table,
                [
                    self.id,
                    *filter(None, [self.roots.held, self.roots.reason, self.roots.waiting]),
                    *self.roots.while_held,
                ],
            )
        if self.has_documents:
            yield ("document",), self.document.table, [self.id, *filter(None, [self.document.as_of])]
        for name, embedded in self.document.lists.items():
            order = [column.removeprefix("-") for column in embedded.order_by]
            yield ("document", "lists", name), embedded.table, [self.id, *embedded.fields, *order]
        for name, part in self.subcollections.items():
            order = [column.removeprefix("-") for column in part.rows.order_by] if part.rows else []
            yield ("subcollections", name), part.table, [self.id, part.id, *order]
