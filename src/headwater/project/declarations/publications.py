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
    held: str | None = None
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
    fields: list[str] = Field(min_length=1)
    order_by: list[str] = Field(min_length=1)
    limit: PositiveInt | None = None
    may_be_empty: bool = False


class RootDocument(Spec):
    table: str
    as_of: str | None = None
    lists: dict[Name, Embedded] = Field(default_factory=dict)


class Grouped(Spec):
    """Rows that share an id become a list inside one document."""

    name: Name
    order_by: list[str] = Field(min_length=1)


class Subcollection(Spec):
    table: str
    id: str
    count_as: Name | None = None
    rows: Grouped | None = None


class Control(Spec):
    collection: Name | None = None
    document: Name | None = None
    roots_as: Name = "roots"


class Export(Spec):
    """Tables as files, which are switched together."""

    tables: list[str] = Field(min_length=1)
    format: Literal["parquet", "csv"] = "parquet"
    folder: Name = "exports"
    """One of the profile's."""
    guard_formulas: bool = True
    """In CSV, text that a spreadsheet would run gets an apostrophe in front."""


class DashboardTab(Spec):
    title: str
    function: str
    """As `module:name`. It is given a `headwater.extensions.Served`, and returns a `Tab`."""


class Publication(WithOwnTasks):
    description: str
    owner: str | None = None
    tags: list[Tag] = Field(default_factory=list)
    schema_version: PositiveInt = 1
    collection: Name = ""
    """A publication with only `exports` has no collection, no `id` and no `document`."""
    id: str = ""
    snapshots: bool = True
    """If not, each row of the document's table is a document, which is written when it changes."""
    roots: Roots | None = None
    document: RootDocument = Field(default_factory=lambda: RootDocument(table=""))
    subcollections: dict[Name, Subcollection] = Field(default_factory=dict)
    exports: dict[Name, Export] = Field(default_factory=dict)
    dataform: Dataform | None = None
    dashboard: DashboardTab | None = None
    control: Control = Field(default_factory=Control)
    grace_hours: NonNegativeFloat = 24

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
