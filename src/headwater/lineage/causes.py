"""Why one release changed one row: an input, an edit, a file or a rollback."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass

from headwater.ledger.intent import Accept, Rollback
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.lineage.behind import exact_inputs
from headwater.lineage.builds import Builds
from headwater.lineage.narrowing import Row, conditions_for
from headwater.project.models.model import Model
from headwater.sql.queries import tables_read
from headwater.sql.query import Relation, matching, rows_of


@dataclass(frozen=True)
class Change:
    table: str
    release: Release
    before: Row | None
    after: Row | None

    @property
    def row(self) -> Row:
        return self.after or self.before or {}


def causes_of(
    db: WarehouseTransaction, builds: Builds, change: Change, *, is_traced: bool
) -> tuple[list[str], list[str]]:
    """Returns the causes that it can have had, or none if they are no longer kept.

    And of an edit, the lines that went and came.
    """
    release, table = change.release, change.table
    if isinstance(release.intent, Rollback):
        return [f"a rollback to release {release.intent.to_release}"], []
    accepted = f", accepted by {release.intent.by}" if isinstance(release.intent, Accept) else ""
    if table.startswith("bronze."):
        return [_cause_in_bronze(db, change) + accepted], []
    earlier = db.ledger.releases.kept(release.unit, release.release - 1)
    if release.release == 1 or (earlier and not db.ledger.tables.one(earlier.unit, earlier.release, table)):
        return ["the table's first build"], []
    if not earlier or not release.is_kept:
        return [], []

    before, model = builds.model(earlier, table), builds.model(release, table)
    edits, lines = [], []
    if before and model and before.code_hash != model.code_hash:
        edits, lines = [f"an edit of {_edited_file(before, model)}"], _edit(before, model)
    elif not (before and model) and earlier.code_hash != release.code_hash:
        edits = [f"an edit somewhere in {release.unit}"]
    inputs = list(_changed_inputs(db, builds, earlier, release, model, change.row))
    if is_traced and model and not edits and inputs[1:]:
        inputs = _those_behind(db, builds, change, earlier, model, inputs)
    new_day = [f"the day becoming {model.day}"] if before and model and model.day and before.day != model.day else []
    causes = [*edits, *(f"a change in {name}" for name in inputs), *new_day] or [f"building it again ({release.cause})"]
    return [*causes[:-1], causes[-1] + accepted], lines


def _cause_in_bronze(db: WarehouseTransaction, change: Change) -> str:
    unit, number, row = change.release.unit, change.release.release, change.row
    before, now = (db.ledger.tables.one(unit, each, change.table) for each in (number - 1, number))
    edit = "an edit of its source's settings" if before and now and before.fingerprint != now.fingerprint else None
    if not row["_line"]:  # it is from a table in the warehouse, which has no lines
        return edit or f"{'a change in' if change.after is not None else 'its removal from'} {row['_file']}"
    place = f"{row['_file']}, line {row['_line']}"
    if change.after is not None:
        is_delivered = change.before is None or change.before["_delivery"] != row["_delivery"]
        return f"{edit}, by which {place} was read again" if edit and not is_delivered else place
    rejects = db.ledger.tables.one(unit, number, change.table.replace("bronze.", "quarantine.", 1))
    same_place = {"delivery": row["_delivery"], "line": row["_line"]}
    for rejected in db.engine.records(matching(rejects.relation(), same_place), 1) if rejects else ():
        return f"{edit or 'a rule'}, which rejects {place}: {rejected['reason']}"
    return edit or "a delivery that no longer has it"


def _edited_file(before: Model, after: Model) -> str:
    texts = {each.text for each in before.included}
    others = [each.path for each in after.included if each.text not in texts]
    return others[0] if others and before.text == after.text else after.origin.path


def _edit(before: Model, after: Model) -> list[str]:
    lines = difflib.unified_diff(before.full_text.splitlines(), after.full_text.splitlines(), n=0, lineterm="")
    return [line for line in list(lines)[2:] if not line.startswith("@@")]


def _those_behind(
    db: WarehouseTransaction, builds: Builds, change: Change, earlier: Release, model: Model, inputs: list[str]
) -> list[str]:
    """Leaves out each input of which the row is made of the same rows as before."""
    state = db.ledger.tables.one(earlier.unit, earlier.release, change.table)
    if not (state and change.before and change.after):
        return inputs
    key = {name: state.columns[name] for name in state.key}
    before = exact_inputs(db.engine, builds, earlier, model, key, change.before)
    after = exact_inputs(db.engine, builds, change.release, model, key, change.after)
    return [name for name in inputs if name not in before or before[name] != after.get(name)] or inputs


def _changed_inputs(
    db: WarehouseTransaction, builds: Builds, earlier: Release, release: Release, model: Model | None, row: Row
) -> Iterator[str]:
    """Returns the inputs in which rows changed that this one can depend on."""
    names = tables_read(model.query) if model else db.ledger.tables.pinned(db.ledger.pins.of(release))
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
            if db.engine.records(
                rows_of(Relation(after.columns, f"{differing} where {conditions.get(name, '1 = 1')}")), 1
            ):
                yield name
