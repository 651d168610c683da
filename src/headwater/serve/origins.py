"""The origins of the fields of a publication's documents, by the names that `Mask.document` gives them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.privacy.messages import Message
from headwater.privacy.origins import Origin, Origins, decoded, union
from headwater.project.declarations.publications import Publication
from headwater.project.loading import Project
from headwater.serve.documents.snapshots import MARKS, ROW_MARKS
from headwater.serve.results import Baseline, Prepared, RowLayout, control_of, prepared_by
from headwater.serve.store import Document
from headwater.sql.types import Columns
from headwater.tables.versions import TableState

ID = "/"
"""Stands for the ids of the roots. Those of a subcollection's documents are named like `sectors/`."""
CHANGED_ID = "/changed"
"""Stands for the ids of the roots that a publication has changed, which include those that it has removed."""
REASON = "/reason"
"""Stands for what the publication says about why a root is held."""
_OF_HEADWATER = dict.fromkeys((*MARKS, *ROW_MARKS, "schema_version"), Origin())


def of_documents(publication: Publication, published: Mapping[str, TableState]) -> Origins:
    columns = {name: each.columns for name, each in published.items()}
    tables = {name: each.origins for name, each in published.items()}
    found: dict[str, Origin] = {}
    for name, origin in _fields(publication, columns, tables):
        found[name.lower()] = union([origin, found.get(name.lower(), Origin())])
    return Origins(_OF_HEADWATER | found)


def _fields(
    publication: Publication, columns: Mapping[str, Columns], tables: Mapping[str, Origins]
) -> Iterator[tuple[str, Origin]]:
    def copies(table: str, prefix: str = "") -> Iterator[tuple[str, Origin]]:
        return ((prefix + name, tables[table].of(name)) for name in columns[table])

    layout, listing = publication.document, publication.listing
    yield from (
        (name, tables[table].of(publication.id)) for _, table, _ in publication.uses() for name in (ID, CHANGED_ID)
    )
    yield from copies(layout.table)
    yield from ((name, tables[listing.table].of(name)) for name in listing.while_held)
    if listing.reason:
        yield REASON, tables[listing.table].of(listing.reason)
    if layout.as_of:
        yield "as_of", tables[layout.table].of(layout.as_of)
    for name, embedded in layout.lists.items():
        yield f"{name}[]", Origin()
        yield from ((f"{name}[].{each}", tables[embedded.table].of(each)) for each in embedded.fields)
    for name, part in publication.subcollections.items():
        yield f"{name}/", tables[part.table].of(part.id)
        yield from copies(part.table, f"{name}/")
        if part.rows:
            yield f"{name}/{part.rows.name}[]", Origin()
            yield from copies(part.table, f"{name}/{part.rows.name}[].")


def of_rows(layout: RowLayout, state: TableState) -> Origins:
    """Returns those of a publication with `snapshots: false`."""
    named = {ID: layout.id} | ({"as_of": layout.as_of} if layout.as_of else {})
    columns = {name.lower(): name for name in state.columns} | named
    return Origins(_OF_HEADWATER | {name: state.origins.of(column) for name, column in columns.items()})


def with_origins(ledger: Ledger, release: Release, baseline: Baseline, prepared: Prepared, own: Origins) -> Prepared:
    """Records them. A held root keeps its earlier snapshot, and a removed one had its id from the earlier release."""
    removes_roots = prepared.snapshots.keys() < set(prepared.changed)
    has_older_snapshots = not baseline.served.keys().isdisjoint(prepared.held)
    needs_last = (removes_roots or has_older_snapshots) and baseline.is_as_noted
    last = ledger.releases.newest(release.unit) if needs_last else None
    earlier = of_publication(ledger, last, with_held=True) if last else Origins()
    if removes_roots:
        own |= Origins({CHANGED_ID: earlier.of(ID)}, Origin())
    held = (own | earlier).encoded() if has_older_snapshots else None
    return replace(prepared, origins=own.encoded(), held_origins=held)


def of_publication(ledger: Ledger, release: Release, *, with_held: bool = False) -> Origins:
    prepared = prepared_by(ledger, release)
    return _recorded(ledger, release, (prepared.held_origins if with_held else None) or prepared.origins)


def _recorded(ledger: Ledger, release: Release, text: str | None) -> Origins:
    """Version 0.3 recorded none, so there every value counts as made from all that the release has pinned."""
    if text:
        return decoded(text)
    pinned = ledger.tables.pinned(pins := ledger.pins.of(release)).values()
    return Origins(others=union(each.origins.of_all for each in pinned)) if pinned or not pins else Origins()


def mask_of(ledger: Ledger, project: Project, release: Release) -> Mask:
    return Mask(marks_of(project), of_publication(ledger, release))


def reasons_for(mask: Mask, prepared: Prepared, roots: Iterable[str]) -> list[Message]:
    """Returns what the publication says about why each of these roots is held, where it says anything."""
    return [mask.quote(REASON, prepared.reasons[root]) for root in roots if root in prepared.reasons]


def as_served(ledger: Ledger, unit: str, live: Document | None, root: str | None = None) -> Origins:
    """Returns those of the documents in the store, given its control document: of one root, or else of any.

    They are unknown unless the store has what this warehouse last published.
    """
    last = ledger.releases.newest(unit)
    if not last or (live or {}).get("publish_id") != (control_of(ledger, last) or {}).get("publish_id"):
        return Origins()
    prepared = prepared_by(ledger, last)
    found = of_publication(ledger, last, with_held=root is None or root in prepared.held)
    if prepared.rows and (
        unfinished := ledger.releases.uncommitted(unit)
    ):  # it may have written some documents already
        pinned = ledger.tables.pinned(ledger.pins.of(unfinished))
        return found | Origins(others=union(each.origins.of_all for each in pinned.values()))
    return found
