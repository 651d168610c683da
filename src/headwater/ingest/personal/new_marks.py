"""Marking a column rebuilds nothing, so a source's next run notes the mark in what is stored already."""

from dataclasses import replace

from headwater.ledger.ledger import Ledger
from headwater.privacy.marks import marks_of
from headwater.privacy.origins import Origins
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit


def note_new_marks(ledger: Ledger, project: Project, unit: IngestionUnit) -> None:
    """The newest release then remembers a column as personal once it is dropped, and `metrics` stops quoting it."""
    if not any(table.has_personal for table in unit.source.tables.values()):
        return
    marks, has_new_marks = marks_of(project), False
    for state in ledger.tables.of_release(unit.name, ledger.releases.newest_number(unit.name)).values():
        noted = {name: marks.noted_in(each) for name, each in state.origins.columns.items()}
        if noted != state.origins.columns:
            origins = Origins(noted, marks.noted_in(state.origins.others))
            ledger.tables.record_origins(unit.name, replace(state, recorded_origins=origins.encoded()))
            has_new_marks = True
    if has_new_marks:
        ledger.failures.mask(marks)
        ledger.loads.mask_errors(unit.name, marks)
