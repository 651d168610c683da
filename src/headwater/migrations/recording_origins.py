"""To format 5: records the origins of the columns in each kept release, as far as they can still be told."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from headwater.engines.interface import in_batches, placeholders
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.privacy.origins import Origins
from headwater.project.declarations.bronze_tables import history_name
from headwater.project.loading import Project
from headwater.releases.personal import origins
from headwater.tables.versions import TableState

States = dict[str, TableState]


def record_origins(db: WarehouseTransaction, project: Project) -> None:
    """Goes through the releases in the order of their commits, so that a table's inputs come before it."""
    pins: defaultdict[tuple[str, int], list[tuple[str, int]]] = defaultdict(list)
    for unit, number, *pinned in db.engine.rows("select unit, release, input_unit, input_release from ledger.pins"):
        pins[unit, number] += [(pinned[0], pinned[1])] if pinned[1] else []
    recorded: dict[tuple[str, int], States] = {}
    alike: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
    kept = db.engine.rows("select sequence, unit, release from ledger.releases where is_kept = ?", True)
    for _, unit, number in sorted(kept, key=lambda each: each[0] or float("inf")):
        if not all(each in recorded for each in pins[unit, number]):
            continue
        inputs = {name: state for each in pins[unit, number] for name, state in recorded[each].items()}
        own, before = db.ledger.tables.of_release(unit, number), recorded.get((unit, number - 1), {})
        recorded[unit, number] = dict(_with_origins(project, own, inputs, before))
        for name, state in recorded[unit, number].items():
            alike[state.recorded_origins or "", unit, name].append(number)
    for values, numbers in alike.items():
        for some in in_batches(numbers):
            these = f"unit = ? and table_name = ? and release in ({placeholders(some)})"
            db.ledger.migrate(f"update ledger.tables set origins = ? where {these}", *values, *some)


def _with_origins(project: Project, own: States, inputs: States, before: States) -> Iterator[tuple[str, TableState]]:
    """A table that today's code has not built counts as made from all that its release has pinned."""
    found = {name: _of_delivered(project, own, name) for name in own if name.startswith(("bronze.", "quarantine."))}
    known = origins.of_inputs(project, inputs, inputs)
    unfollowed = known.from_everything(inputs)
    for model in (model for unit in project.units.values() for model in getattr(unit, "models", {}).values()):
        state, visible = own.get(model.table), inputs | own
        if state and state.code_hash == model.code_hash and visible.keys() >= model.reads.keys():
            for name in model.reads.keys() & own:
                known = known.with_table(name, found.get(name, unfollowed))
            types = {name: visible[name].columns for name in model.reads}
            last = before[model.table].origins if model.table in before else Origins()
            found[model.table] = origins.of_model(model, state.columns, types, known, last)
    for name, state in own.items():
        yield name, replace(state, recorded_origins=found.get(name, unfollowed).encoded())


def _of_delivered(project: Project, own: Mapping[str, TableState], name: str) -> Origins:
    """Goes by the columns that the table had then. One that is no longer declared is hidden for that reason."""
    layer, _, table = name.partition(".")
    tables = [each.removeprefix("quarantine.") for each in own if each.startswith("quarantine.")]
    table = table if table in tables else next((each for each in tables if history_name(each) == table), table)
    columns = own[f"bronze.{table}"].columns if f"bronze.{table}" in own else {}
    delivered = origins.of_bronze(marks_of(project), table, columns)
    return origins.of_quarantine(delivered.of_all) if layer == "quarantine" else delivered
