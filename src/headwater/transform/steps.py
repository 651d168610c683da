"""plan → a task for each model → release."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from headwater.errors import DataError
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.privacy.origins import Origins, union
from headwater.project.loading import Project
from headwater.project.models import Model
from headwater.project.queries import tables_read
from headwater.project.spec import digest
from headwater.project.units import TransformUnit
from headwater.releases import days, doubts, failing_rows, incidents, ledger, origins, states, translations
from headwater.releases.intent import Intent
from headwater.releases.ledger import Release
from headwater.releases.lifecycle import UNCHANGED, Detour, Opening, Procedure, UnitKind, Work, open_release
from headwater.releases.planning import plan_from_inputs
from headwater.releases.shared_tasks import ROLLBACK_OF_TABLES, commit_tables, opening_for
from headwater.releases.step import Outcome, Step
from headwater.services.profile import Services
from headwater.transform.building import InFull, InPart
from headwater.transform.choosing import run_build
from headwater.transform.inputs import Inputs, Relations
from headwater.warehouse import checks, tables
from headwater.warehouse.binding import bind_model, columns_of
from headwater.warehouse.checks import Earlier, Past, Verdict
from headwater.warehouse.duckdb_engine import ERRORS_OF_SQL
from headwater.warehouse.embedded import hash_rows
from headwater.warehouse.engine import RejectedQuery, Transaction
from headwater.warehouse.noise import noisy_columns
from headwater.warehouse.query import Relation, whole
from headwater.warehouse.restatements import Replacement, find_restated
from headwater.warehouse.result_origins import TableOrigins
from headwater.warehouse.tables import TableState, Target

if TYPE_CHECKING:
    import pyarrow as pa

States = dict[str, TableState]


@dataclass(frozen=True)
class Built:
    """The result of a model's task."""

    check_seconds: float


@dataclass(frozen=True)
class Computed:
    """What a Python model has made of these inputs."""

    inputs: Relations
    rows: "pa.Table"


@dataclass(frozen=True)
class Away:
    """What a try has learned or worked out between two of its transactions."""

    rejection: str | None = None
    computed: Computed | None = None
    why_in_full: str | None = None


_NOTHING_YET = Away()


def model_fingerprint(project: Project, services: Services, model: Model, visible: Mapping[str, TableState]) -> str:
    versions = {name: visible[name].version for name in sorted(model.reads) if name in visible}
    translated = translations.of_model(project, services, model, visible)
    return days.with_day(digest(model.code_hash, translated, versions), model.day)


def start(db: Transaction, step: Step[TransformUnit], intent: Intent) -> Outcome:
    plan = plan_from_inputs(db, step.project, step.services, step.unit)
    opening = opening_for(db, step, intent, plan)
    if not isinstance(opening, Opening):
        return opening
    if not intent.rebuilds:
        reached = _reached_models(db, step, plan.inputs, plan.day)
        carried = [model.table for model in step.unit.models.values() if model.table not in reached]
        opening = replace(opening, tasks=list(reached.values()) if carried else None, carried=carried)
    return open_release(db, step, intent, opening)


def _reached_models(db: Transaction, step: Step[TransformUnit], inputs: States, day: date | None) -> dict[str, str]:
    """The table and task of each model whose code or inputs changed, and of all that read those."""
    unit = step.unit
    before = states.of_release(db, unit.name, ledger.newest_number(db, unit.name))
    visible = {name: state for name, state in before.items() if step.project.owners.get(name) == unit.name} | inputs
    reached: dict[str, str] = {}
    for task, model in unit.models.items():
        state = before.get(model.table)
        fingerprint = model_fingerprint(step.project, step.services, model.on(day), visible)
        if state is None or state.fingerprint != fingerprint or not reached.keys().isdisjoint(model.reads):
            reached[model.table] = task
    return reached


def build_model(db: Transaction, step: Step[TransformUnit], release: Release, away: Away = _NOTHING_YET) -> Work:
    """If a server fails on a model's SQL, DuckDB has the last word, so that a model means the same everywhere."""
    db.rejection = away.rejection
    inputs, earlier = _tables_now_and_before(db, step, release)
    try:
        return _build_model(db, step, release, away, inputs, earlier)
    except RejectedQuery as error:
        handled = union(each.origins.of_all for each in inputs.values())
        said = str(error).partition("\n")[0] if marks_of(step.project).allow(handled) else error.own_words
        rejected = replace(away, rejection=said)
        raise Detour(lambda: partial(build_model, away=rejected)) from None


def _call_python(db: Transaction, step: Step[TransformUnit], model: Model, away: Away, inputs: Relations) -> Relation:
    """The first call is the long one, and is made outside the transaction, so that it keeps nobody waiting."""
    from headwater.transform.python import call_model

    read = {name: inputs[name] for name in tables_read(model.query)}
    if away.computed and away.computed.inputs == read:
        rows = away.computed.rows
    else:
        given = {name: db.arrow(each).read_all() for name, each in read.items()}
        call = partial(call_model, step.project, model, given)
        if not away.computed:
            raise Detour(lambda: partial(build_model, away=replace(away, computed=Computed(read, call()))))
        rows = call()
    columns = columns_of(model, {})
    db.insert_arrow(table := db.scratch_table(columns), columns, rows.to_reader(100_000))
    return whole(table, columns)


def _build_model(
    db: Transaction, step: Step[TransformUnit], release: Release, away: Away, inputs: States, earlier: States
) -> Work:
    model = step.unit.models[step.task].on(release.day)
    before = earlier.pop(model.table, None)
    inputs.pop(model.table, None)
    if step.was_tried:
        states.start_over(db, release, [model.table])
    fingerprint = model_fingerprint(step.project, step.services, model, inputs)
    if before and before.fingerprint == fingerprint and not release.intent.rebuilds:
        states.carry_over(db, release, [model.table])
        return Work(Outcome(UNCHANGED))

    step.needs_compute()
    whole, is_continued = _whole_build(step, db, release, model, away, before, inputs, earlier)
    try:
        build = run_build(whole, release, inputs, earlier if is_continued else None)
        known = _origins(step.project, build, inputs)
        started = time.perf_counter()
        found = _run_checks(step, release, build, known)
    except (DataError, *ERRORS_OF_SQL) as error:
        if isinstance(error, RejectedQuery) or not whole.was_tried_in_part:
            raise
        # Rows beside a part are built from too few input rows, and so can fail where the model does not.
        again = replace(away, why_in_full="its SQL failed on only a part of the rows")
        raise Detour(lambda: partial(build_model, away=again)) from None
    if isinstance(build, InPart) and build.needs_all_rows_to_show(found):
        (build := build.in_full("a check has failed")).run()
        found = _run_checks(step, release, build, known)
    result = Built(check_seconds=time.perf_counter() - started)
    verdict, failure = doubts.settle(db, step, release, found)
    if failure:
        return Work(failure, failing_rows.note_of(verdict, moved=(build.filled.table, build.keep_for_inspection())))
    state = build.store(_noisy(build, inputs, earlier))
    states.record_built(db, step.project, step.unit, state, known.mask(model.table).origins)
    return Work(_report(release, build, state, verdict), result)


def _run_checks(step: Step[TransformUnit], release: Release, build: InFull, known: TableOrigins) -> Verdict:
    return checks.run_checks(
        build.db.records,
        build.model.table_checks,
        build.check_queries(),
        _past(step, release, build, known.mask(build.model.table)),
        known,
        are_none_built=not build.filled.rows,
        still_passes=build.still_passes,
    )


def _origins(project: Project, build: InFull, inputs: States) -> TableOrigins:
    """Returns those of the model's inputs, and of its own table."""
    model, before = build.model, build.target.before
    known = origins.of_inputs(project, model.reads, inputs)
    types = {name: inputs[name].columns if name in inputs else project.declared[name] for name in model.reads}
    own = origins.of_model(model, build.target.columns, types, known, before.origins if before else Origins())
    return known.with_table(model.table, own)


def _report(release: Release, build: InFull, state: TableState, verdict: Verdict) -> Outcome:
    incidents.update(build.db, release.unit, "check", verdict.warnings, scope=state.name)
    news = [*_where_it_ran(build), *(each.message for each in verdict.having("accepted", "warned"))]
    return Outcome("\n".join([state.summary() + build.extent, *map(str, news)]), is_warning=bool(verdict.warnings))


def _where_it_ran(build: InFull) -> list[str]:
    db = build.db
    if db.rejection:
        return [f"built in the embedded engine, since the warehouse failed on its SQL: {db.rejection}"]
    if db.not_pushed_down and isinstance(build, InPart):  # whose queries are not as the user wrote them
        return [f"used the embedded engine. `headwater check --show {build.model.table}` says why."]
    return [f"used the embedded engine for {each}" for each in db.not_pushed_down[:1]]


def _past(step: Step[TransformUnit], release: Release, build: InFull, mask: Mask) -> Past:
    db, model = build.db, build.model
    if not any(check.restated or check.row_count for check in model.declared_checks):
        return Past()

    def hash_built() -> str:
        return hash_rows(db.arrow(build.built), build.target.columns)

    def compared_with(state: TableState) -> Earlier:
        is_last = state == build.target.before
        replaced, built = (build.replaced(state), build.built) if is_last else (state.select(), build.table)
        rows = Replacement(
            db,
            state,
            replaced,
            built,
            build.target.key,
            hash_built,
            Mask(mask.marks, mask.origins | state.origins),
        )
        return Earlier(state.rows, partial(find_restated, rows, release.opened_at.date()))

    releases = doubts.releases_to_compare(db, step, release, model.table)
    found = (states.of_table(db, each.unit, each.release, model.table) for each in releases)
    return Past([compared_with(each) for each in found if each], hash_built)


def _tables_now_and_before(db: Transaction, step: Step[TransformUnit], release: Release) -> list[States]:
    """The model's inputs and its own table, in this release and in the one before."""
    model = step.unit.models[step.task]
    owners = {name: step.project.owners[name] for name in (*model.reads, model.table)}
    pins_before, pins = ledger.pins_before_and_now(db, release)
    own, own_before = {release.unit: release.release}, {release.unit: release.release - 1}
    return states.at_each(db, [pins | own, pins_before | own_before], owners)


def _whole_build(
    step: Step[TransformUnit],
    db: Transaction,
    release: Release,
    model: Model,
    away: Away,
    before: TableState | None,
    inputs: States,
    earlier: States,
) -> tuple[InFull, bool]:
    """Also returns whether the stored rows were built by the same code, from other rows of the same stored tables."""
    intent = release.intent
    types = {name: inputs[name].columns if name in inputs else step.project.declared[name] for name in model.reads}
    relations = {name: tables.relation_or_nothing(inputs.get(name), types[name]) for name in model.reads}
    is_continued = (
        before is not None
        and before.fingerprint == model_fingerprint(step.project, step.services, model, earlier)
        and {name: each.stored_as for name, each in earlier.items()}
        == {name: each.stored_as for name, each in inputs.items()}
    )
    columns = before.columns if before and is_continued and not intent.rebuilds else bind_model(model, types)
    fingerprint = model_fingerprint(step.project, step.services, model, inputs)
    target = Target(model.table, release.release, columns, model.header.key, fingerprint, before)
    selected = {name: inputs[name] for name in tables_read(model.query) if name in inputs}
    read = Inputs(relations, selected, partial(_call_python, db, step, model, away))
    return InFull(db, model, target, read, away.why_in_full), is_continued


def _noisy(build: InFull, inputs: States, earlier: States) -> Collection[str]:
    """From the same inputs, a difference in the last digits is noise. From others, only a sum's can be."""
    before, columns = build.target.before, build.target.columns
    if not before or not before.rows or "double" not in columns.values():
        return ()
    versions, versions_before = ({name: each.version for name, each in some.items()} for some in (inputs, earlier))
    return columns if versions == versions_before else noisy_columns(build.model.query, columns)


KIND = UnitKind(
    plan_from_inputs, build=Procedure(start, commit_tables, build_model=build_model), rollback=ROLLBACK_OF_TABLES
)
