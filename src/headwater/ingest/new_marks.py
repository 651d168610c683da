"""Marking a column rebuilds nothing, so a source's next run notes the mark in what is stored already."""

from dataclasses import replace

from headwater.ingest import delivery_log
from headwater.privacy.marks import marks_of
from headwater.privacy.origins import Origins
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit
from headwater.releases import incidents, ledger, states
from headwater.warehouse.engine import Statements


def note_new_marks(db: Statements, project: Project, unit: IngestionUnit) -> None:
    """The newest release then remembers a column as personal once it is dropped, and `metrics` stops quoting it."""
    if not any(table.has_personal for table in unit.source.tables.values()):
        return
    marks, has_new_marks = marks_of(project), False
    for state in states.of_release(db, unit.name, ledger.newest_number(db, unit.name)).values():
        noted = {name: marks.noted_in(each) for name, each in state.origins.columns.items()}
        if noted != state.origins.columns:
            origins = Origins(noted, marks.noted_in(state.origins.others))
            states.record_origins(db, unit.name, replace(state, recorded_origins=origins.encoded()))
            has_new_marks = True
    if has_new_marks:
        incidents.mask_failures(db, marks)
        delivery_log.mask_errors(db, unit.name, marks)
