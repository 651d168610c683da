"""Works out the origins that a release records for its tables, and those of all that a task handles."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from headwater.ledger.ledger import Ledger
from headwater.privacy.marks import Marks, full_name, marks_of
from headwater.privacy.origins import NO_ROWS, Origin, Origins, union
from headwater.privacy.result_origins import TableOrigins
from headwater.project.declarations.bronze_tables import PROVENANCE, VALIDITY, SourceTable
from headwater.project.loading import Project
from headwater.project.models.model import Model
from headwater.project.spec import digest
from headwater.project.units import IngestionUnit, Unit
from headwater.sql.types import Columns
from headwater.tables.versions import TableState

_NOTES_ON_A_REJECT = ("file", "line", "reason", "delivery", "is_update", "first_delivery")


def of_bronze(marks: Marks, name: str, columns: Iterable[str]) -> Origins:
    """Returns those of a source's table, which are also those of its history."""
    delivered = {each.lower(): marks.noted_in(Origin(frozenset([full_name(name, each)]))) for each in columns}
    return Origins(delivered | dict.fromkeys((*PROVENANCE, *VALIDITY), Origin()))


def of_whole_rows(marks: Marks, name: str, table: SourceTable, released: Mapping[str, TableState]) -> Origin:
    """Returns the origin of a delivery's raw text. In a row that is shifted, any cell may hold anything.

    A personal column that is no longer declared may well still be delivered, so it goes on counting.
    """
    rows, rejects = released.get(f"bronze.{name}"), released.get(f"quarantine.{name}")
    unmarked_then = union(each for each in rows.origins.columns.values() if not each.is_personal) if rows else Origin()
    personal_then = (rejects.origins.of("row_values").columns if rejects else frozenset()) - unmarked_then.columns
    dropped = personal_then - marks.harmless
    return union([of_bronze(marks, name, table.columns).of_all, Origin(dropped, is_personal=bool(dropped))])


def of_quarantine(whole_rows: Origin) -> Origins:
    return Origins({"row_values": whole_rows} | dict.fromkeys(_NOTES_ON_A_REJECT, Origin()), others=whole_rows)


def of_inputs(project: Project, names: Iterable[str], found: Mapping[str, TableState]) -> TableOrigins:
    return TableOrigins(marks_of(project), {name: found[name].origins if name in found else NO_ROWS for name in names})


def of_model(model: Model, own: Columns, types: Mapping[str, Columns], inputs: TableOrigins, last: Origins) -> Origins:
    """Following the SQL takes a while, so the `last` are taken over if nothing that decides them has changed."""
    read = {name: (types[name], inputs.mask(name).origins.encoded()) for name in sorted(model.reads)}
    basis = digest(model.code_hash, read, sorted(inputs.marks.personal))
    return (
        last
        if last.basis == basis
        else replace(inputs.through(model.query, own, {name: types[name] for name in model.reads}), basis=basis)
    )


def of_task(ledger: Ledger, project: Project, unit: Unit, task: str) -> Origin:
    """Returns the origin of any value that the task could come across, and so quote in an error."""
    marks = marks_of(project)
    if isinstance(unit, IngestionUnit):
        released = ledger.tables.of_release(unit.name, ledger.releases.newest_number(unit.name))
        return union(of_whole_rows(marks, name, table, released) for name, table in unit.source.tables.items())
    model = getattr(unit, "models", {}).get(task)
    owners = {name: project.owners[name] for name in (model.reads if model else unit.inputs)}
    if release := ledger.releases.uncommitted(unit.name):
        pins = ledger.pins.of(release) | {unit.name: release.release}
    else:
        pins = ledger.releases.newest_numbers(set(owners.values()))
    return union(each.origins.of_all for each in ledger.tables.of_inputs(pins, owners).values())
