"""Chooses how a model is built: into a new table, in full, or in part."""

from collections.abc import Mapping

from headwater.engines.interface import Transaction, quote
from headwater.ledger.intent import Replay
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.project.models.model import Model
from headwater.tables.versions import TableState
from headwater.transform.building import InFull, InPart, InPlace
from headwater.transform.increments import limits
from headwater.transform.increments.changing import ChangingQuery, between
from headwater.transform.increments.days import FIRST, LAST, Stretch, day_of
from headwater.transform.increments.increment import find_increment
from headwater.transform.increments.limits import BuildInFull
from headwater.transform.increments.remembered import dependencies_of

States = Mapping[str, TableState]
_ROWS_COMPARED_IN_A_BRANCH = 100_000
"""A branch keeps no history. So it builds a larger table anew after an edit, and neither copies nor compares it."""


def run_build(
    ledger: Ledger, whole: InFull, release: Release, inputs: States, earlier: States | None, *, is_in_branch: bool
) -> InFull:
    """Runs the quickest build that gives the right rows, and returns it.

    `earlier` has the inputs as they were for the stored rows, if those were built by the same code from the same
    stored tables.
    """
    build, before = whole, whole.target.before
    is_large_edit = earlier is None and before is not None and before.rows > _ROWS_COMPARED_IN_A_BRANCH
    if whole.target.is_new or (is_in_branch and is_large_edit):
        build = InPlace(whole.db, whole.model, whole.target, whole.inputs)
    elif not whole.why_in_full and _is_worth_trying(whole.db, whole.model, whole.inputs.rows):
        try:
            (part := _in_part(ledger, whole, release, inputs, earlier)).run()
        except BuildInFull as reason:
            whole.why_in_full, whole.was_tried_in_part = str(reason), False
        else:
            return part
    build.run()
    return build


def _is_worth_trying(db: Transaction, model: Model, input_rows: int) -> bool:
    least = limits.SMALL_ROWS_FOR_JOBS if db.starts_jobs else limits.SMALL_ROWS_FOR_CLUSTERS
    if db.is_distributed and input_rows < least:
        return False
    return not model.is_python and (input_rows >= limits.SMALL_ROWS or model.header.incremental is not None)


def _in_part(ledger: Ledger, whole: InFull, release: Release, inputs: States, earlier: States | None) -> InPart:
    """Raises BuildInFull."""
    model, before = whole.model, whole.target.before
    last_days = release.intent.days if isinstance(release.intent, Replay) else None
    if release.intent.rebuilds and not last_days:
        raise BuildInFull("this run rebuilds everything")
    if model.table in release.intent.selected:
        raise BuildInFull("it was selected")
    if before is None or earlier is None:
        day = ", the day" if model.reads_day else ""
        raise BuildInFull(f"its SQL{day} or the shape of an input has changed")
    whole.was_tried_in_part = True
    types = {name: each.columns for name, each in whole.inputs.relations.items()}
    changing = {name: between(earlier.get(name), inputs.get(name), columns) for name, columns in types.items()}
    dependencies = dependencies_of(model, before.columns, types)
    subject = ChangingQuery(whole.inputs.query(model), dependencies, changing, model.header.key, before.stored_as)
    days = _last_days(whole.db, before, dependencies.date, last_days) if last_days else None
    return InPart(
        whole.db,
        model,
        whole.target,
        whole.inputs,
        ledger=ledger,
        unit=release.unit,
        before=before,
        increment=find_increment(whole.db, subject, days),
        changing=changing,
    )


def _last_days(db: Transaction, stored: TableState, date: str | None, count: int) -> Stretch:
    if date is None:
        raise BuildInFull("its SQL ties no date of its rows to those of its inputs")
    [(last,)] = db.rows(f"select max({quote(date)}) from ({stored.select()}) as t")
    return Stretch(day_of(last) or FIRST, LAST).widened(1 - count, 0)
