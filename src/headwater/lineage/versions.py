"""A row's versions in the releases that are kept, and the cause of each."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from headwater.lineage.builds import Builds
from headwater.lineage.narrowing import Row, conditions_for
from headwater.project.models import Model
from headwater.project.queries import tables_read
from headwater.releases import ledger, states
from headwater.releases.intent import Accept, Rollback
from headwater.releases.ledger import Release
from headwater.warehouse.engine import Transaction, quote_all, quote_table
from headwater.warehouse.query import Relation, matching, rows_of
from headwater.warehouse.tables import TableState


@dataclass(frozen=True)
class Version:
    unit: str
    release: int
    committed_at: datetime | None
    run_id: str
    change: str
    """added, changed or removed."""
    values: Row
    was: Row = field(default_factory=dict)
    """The earlier values of the columns that changed."""
    causes: list[str] = field(default_factory=list)
    edit: list[str] = field(default_factory=list)
    """The lines of SQL that went and came."""


def stored_tables(db: Transaction, table: str) -> list[tuple[Release, TableState]]:
    """Each that the table has had, oldest first, as of the first kept release that has it."""
    rows = db.rows(
        "select t.unit, t.release, t.stored_as from ledger.tables as t join ledger.releases as r on r.unit = t.unit "
        "and r.release = t.release where t.table_name = ? and r.committed_at is not null order by r.sequence desc",
        table,
    )
    first = {stored_as: (unit, number) for unit, number, stored_as in rows}
    found = ((ledger.kept(db, *each), states.of_table(db, *each, table)) for each in reversed(first.values()))
    return [(release, state) for release, state in found if release and state]


def every_version(db: Transaction, unit: str, state: TableState) -> Relation:
    """Of the committed releases."""
    newest = ledger.newest_number(db, unit)
    closed = f"case when _closed <= {newest} then _closed end as _closed"
    rows = f"{quote_table(state.stored_as)} where _added <= {newest}"
    select = f"select {quote_all(state.columns)}, _added, {closed} from {rows}"
    return Relation(state.columns | {"_added": "integer", "_closed": "integer"}, select)


def versions_of(db: Transaction, builds: Builds, table: str, key: Mapping[str, object]) -> list[Version]:
    """Newest first."""
    found: list[Version] = []
    last: Row | None = None
    for release, values in _history(db, table, key):
        if values is None and last is None:
            continue
        was = {name: each for name, each in (last or {}).items() if values and values.get(name) != each}
        if values is not None and last is not None and values == last:
            continue
        change = _name_of_change(last, values)
        causes, edit = _causes(db, builds, release, table, values or last or {}, is_removed=values is None)
        found.append(
            Version(
                release.unit,
                release.release,
                release.committed_at,
                release.run_id,
                change,
                values or {},
                was,
                causes,
                edit,
            )
        )
        last = values
    return found[::-1]


def _name_of_change(before: Row | None, after: Row | None) -> str:
    if before is None:
        return "added"
    return "removed" if after is None else "changed"


def _history(db: Transaction, table: str, key: Mapping[str, object]) -> Iterator[tuple[Release, Row | None]]:
    for first, state in stored_tables(db, table):
        is_comparable = state.columns.keys() >= key.keys()
        rows = db.records(matching(every_version(db, first.unit, state), key)) if is_comparable else []
        events: dict[int, Row | None] = {first.release: None}
        # A version whose successors were pruned was not removed, for all that can be told.
        events |= {
            row["_closed"]: None for row in rows if row["_closed"] and ledger.kept(db, first.unit, row["_closed"])
        }
        if any(row["_added"] <= first.release for row in rows):
            del events[first.release]
        events |= {row["_added"]: {name: row[name] for name in state.columns} for row in rows}
        for number in sorted(events):
            if release := ledger.numbered(db, first.unit, number):
                yield release, events[number]


def _causes(
    db: Transaction, builds: Builds, release: Release, table: str, row: Row, *, is_removed: bool
) -> tuple[list[str], list[str]]:
    if isinstance(release.intent, Rollback):
        return [f"a rollback to release {release.intent.to_release}"], []
    accepted = [f"accepted by {release.intent.by}"] if isinstance(release.intent, Accept) else []
    if table.startswith("bronze."):
        came_in = "its file or fetch no longer has it" if is_removed else f"{row['_file']}, line {row['_line']}"
        return [came_in, *accepted], []
    earlier = ledger.kept(db, release.unit, release.release - 1)
    if release.release == 1 or (earlier and not states.of_table(db, earlier.unit, earlier.release, table)):
        return ["the table's first build"], []
    if not earlier or not release.is_kept:
        return ["its cause is no longer kept"], []
    before, model = builds.model(earlier, table), builds.model(release, table)
    causes, edit = [], []
    if before and model and before.code_hash != model.code_hash:
        causes, edit = [f"an edit of {model.origin.path}"], _edit(before, model)
    elif not (before and model) and earlier.code_hash != release.code_hash:
        causes = [f"an edit somewhere in {release.unit}"]
    causes += [f"a change in {name}" for name in _changed_inputs(db, builds, earlier, release, model, row)]
    return [*(causes or [f"building it again ({release.cause})"]), *accepted], edit


def _edit(before: Model, after: Model) -> list[str]:
    lines = difflib.unified_diff(before.text.splitlines(), after.text.splitlines(), n=0, lineterm="")
    return [line for line in list(lines)[2:] if not line.startswith("@@")]


def _changed_inputs(
    db: Transaction, builds: Builds, earlier: Release, release: Release, model: Model | None, row: Row
) -> Iterator[str]:
    """Those in which rows changed that this one can depend on."""
    names = tables_read(model.query) if model else states.pinned(db, ledger.pins(db, release))
    now = {name: found[1] for name in sorted(names) if (found := builds.visible_to(release, name))}
    is_whole = model is not None and now.keys() == names.keys()
    conditions = (
        conditions_for(model, [row], {name: each.columns for name, each in now.items()}) if model and is_whole else {}
    )
    for name, after in now.items():
        _, before = builds.visible_to(earlier, name) or (None, None)
        if before is None or before.stored_as != after.stored_as:
            yield from [name] if before or after.rows else []
        elif before.version != after.version:
            differing = f"select * from ({after.only_in(before)} union all {before.only_in(after)}) as d"
            if db.records(rows_of(Relation(after.columns, f"{differing} where {conditions.get(name, '1 = 1')}")), 1):
                yield name
