"""A preview's summary without personal values. It may be posted on a pull request."""

from dataclasses import replace

from headwater.preview.documents import CollectionChange, FieldChange
from headwater.preview.tables import ColumnChange, Example, TableChange
from headwater.project.publications import Publication
from headwater.warehouse.personal import HIDDEN, Personal, hides_field, hides_roots


def masked_table(personal: Personal, table: str, change: TableChange) -> TableChange:
    def of_column(name: str, column: ColumnChange) -> ColumnChange:
        move = None if personal.hides(table, name) else column.largest_move
        return replace(column, largest_move=move and replace(move, key=personal.masked(table, move.key)))

    examples = [
        Example(each.was and personal.masked(table, each.was), each.now and personal.masked(table, each.now))
        for each in change.examples
    ]
    columns = {name: of_column(name, each) for name, each in change.columns.items()}
    return replace(change, columns=columns, examples=examples)


def masked_collection(personal: Personal, publication: Publication, change: CollectionChange) -> CollectionChange:
    has_personal_roots = hides_roots(personal, publication)

    def has_personal_path(name: str) -> bool:
        """Of the documents that have this field."""
        part = name.rpartition("/")[0]
        if has_personal_roots or not part:
            return has_personal_roots
        own = publication.subcollections.get(part)
        return hides_field(personal, publication, f"{part}/{own.id if own else ''}")

    def of_field(name: str, field: FieldChange) -> FieldChange:
        if has_personal_path(name):
            field = replace(field, document=HIDDEN)
        return replace(field, was=HIDDEN, now=HIDDEN) if hides_field(personal, publication, name) else field

    fields = {name: of_field(name, each) for name, each in change.fields.items()}
    return replace(change, roots=[HIDDEN] if has_personal_roots else change.roots, fields=fields)
