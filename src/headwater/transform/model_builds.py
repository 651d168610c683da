"""Builds one model in the open release: runs its SQL, checks its rows, and stores what has changed."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from headwater.engines.duckdb.engine import ERRORS_OF_SQL
from headwater.engines.embedded import hash_rows
from headwater.engines.interface import RejectedQuery, Transaction
from headwater.errors import DataError
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.copies import require_may_copy, require_unprotected
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.privacy.origins import Origins, union
from headwater.privacy.result_origins import TableOrigins
from headwater.project.loading import Project
from headwater.project.models.model import Model
from headwater.project.spec import digest
from headwater.project.units import ServingUnit, TransformUnit
from headwater.releases import open_tables
from headwater.releases.findings import doubts, failing_rows
from headwater.releases.lifecycle import StartOver, Work
from headwater.releases.personal import origins
from headwater.releases.plans import days, translations
from headwater.releases.step import Outcome, Step, unchanged
from headwater.sql.noise import noisy_columns
from headwater.sql.queries import tables_read
from headwater.sql.query import Query, Relation, whole
from headwater.stores.profile import Services
from headwater.tables import checks
from headwater.tables.binding import bind_model, columns_of
from headwater.tables.checks import Earlier, Past, Verdict
from headwater.tables.restatements import Replacement, find_restated
from headwater.tables.versions import TableState, Target, relation_or_nothing
from headwater.transform.building import InFull, InPart
from headwater.transform.choosing import run_build
from headwater.transform.inputs import Inputs, Relations

if TYPE_CHECKING:
    import pyarrow as pa

States = dict[str, TableState]
ModelStep = Step[TransformUnit | ServingUnit]


@dataclass(frozen=True)
class Built:
    """The result of a model's task."""

    check_seconds: float


@dataclass(frozen=True)
class Computed:
    """What a Python model has made of these inputs."""

    inputs: Relations
    rows: "pa.Table"


@dataclass
class Learned:
    """What a try has found out about a model, which made it start over."""

    rejection: str | None = None
    computed: Computed | None = None
    why_in_full: str | None = None


def model_fingerprint(project: Project, services: Services, model: Model, visible: Mapping[str, TableState]) -> str:
    versions = {name: visible[name].version for name in sorted(model.reads) if name in visible}
    translated = translations.of_model(project, services, model, visible)
    return days.with_day(digest(model.code_hash, translated, versions), model.day)


def build_table(db: WarehouseTransaction, step: ModelStep, release: Release, model: Model) -> Work:
    """If a server fails on a model's SQL, DuckDB has the last word, so that a model means the same everywhere."""
    learned: Learned = step.learned.setdefault(model.table, Learned())
    db.engine.rejection, db.engine.not_pushed_down = learned.rejection, []
    inputs, earlier = _tables_now_and_before(db.ledger, step, release, model)
    try:
        return _build_table(db, step, release, model.on(release.day), inputs, earlier)
    except RejectedQuery as error:
        handled = union(each.origins.of_all for each in inputs.values())
        learned.rejection = str(error).partition("\n")[0] if marks_of(step.project).allow(handled) else error.own_words
        raise StartOver from None


def _call_python(db: Transaction, step: ModelStep, model: Model, inputs: Relations) -> Relation:
    """The first call is the long one, and is made outside the transaction, so that it keeps nobody waiting."""
    from headwater.transform.python import call_model

    learned: Learned = step.learned[model.table]
    read = {name: inputs[name] for name in tables_read(model.query)}
    if learned.computed and learned.computed.inputs == read:
        rows = learned.computed.rows
    else:
        db.require_few_rows(Query(model.query, read), f"{model.origin.path}: a Python model runs in its task.")
        given = {name: db.arrow(each).read_all() for name, each in read.items()}

        def call() -> None:
            learned.computed = Computed(read, call_model(step.project, model, given))

        if not learned.computed:
            raise StartOver(call)
        rows = call_model(step.project, model, given)
    columns = columns_of(model, {})
    db.insert_arrow(table := db.scratch_table(columns), columns, rows.to_reader(100_000))
    return whole(table, columns)


def _build_table(
    db: WarehouseTransaction, step: ModelStep, release: Release, model: Model, inputs: States, earlier: States
) -> Work:
    before = earlier.pop(model.table, None)
    inputs.pop(model.table, None)
    if step.was_tried:
        open_tables.start_over(db, release, [model.table])
    fingerprint = model_fingerprint(step.project, step.services, model, inputs)
    if before and before.fingerprint == fingerprint and not release.intent.rebuilds_table(model.table):
        db.ledger.tables.carry_over(release, [model.table])
        return Work(unchanged())

    step.needs_compute()
    whole, is_continued = _whole_build(step, db.engine, release, model, before, inputs, earlier)
    known = _origins(step.project, whole, inputs)
    if not db.engine.is_distributed:
        require_may_copy(step.services, marks_of(step.project), known.mask(model.table).origins, model.table)
    elif before:
        require_unprotected(step.services, before.stored_as, model.table)
    try:
        build = run_build(
            db.ledger, whole, release, inputs, earlier if is_continued else None, is_in_branch=bool(db.borrowed)
        )
        started = time.perf_counter()
        found = _run_checks(db.ledger, step, release, build, known)
    except (DataError, *ERRORS_OF_SQL) as error:
        if isinstance(error, RejectedQuery) or not whole.was_tried_in_part:
            raise
        # Rows beside a part are built from too few input rows, and so can fail where the model does not.
        step.learned[model.table].why_in_full = "its SQL failed on only a part of the rows"
        raise StartOver from None
    if isinstance(build, InPart) and build.needs_all_rows_to_show(found):
        (build := build.in_full("a check has failed")).run()
        found = _run_checks(db.ledger, step, release, build, known)
    result = Built(check_seconds=time.perf_counter() - started)
    verdict, failure = doubts.settle(db.ledger, step, release, found)
    if failure:
        return Work(failure, failing_rows.note_of(verdict, moved=(build.filled.table, build.keep_for_inspection())))
    state = build.store(_noisy(build, inputs, earlier))
    open_tables.record_built(db.ledger, step.project, step.unit, state, known.mask(model.table).origins)
    return Work(_report(db.ledger, release, build, state, verdict), result)


def _run_checks(ledger: Ledger, step: ModelStep, release: Release, build: InFull, known: TableOrigins) -> Verdict:
    return checks.run_checks(
        build.db.records,
        build.model.table_checks,
        build.check_queries(),
        _past(ledger, step, release, build, known.mask(build.model.table)),
        known,
        are_none_built=not build.db.starts_jobs and not build.filled.rows,
        still_passes=build.still_passes,
    )


def _origins(project: Project, build: InFull, inputs: States) -> TableOrigins:
    """Returns those of the model's inputs, and of its own table."""
    model, before = build.model, build.target.before
    known = origins.of_inputs(project, model.reads, inputs)
    types = {name: inputs[name].columns if name in inputs else project.declared[name] for name in model.reads}
    own = origins.of_model(model, build.target.columns, types, known, before.origins if before else Origins())
    return known.with_table(model.table, own)


def _report(ledger: Ledger, release: Release, build: InFull, state: TableState, verdict: Verdict) -> Outcome:
    ledger.incidents.update(release.unit, "check", verdict.warnings, scope=state.name)
    news = [*_where_it_ran(build), *(each.message for each in verdict.having("accepted", "warned"))]
    return Outcome("\n".join([state.summary() + build.extent, *map(str, news)]), is_warning=bool(verdict.warnings))


def _where_it_ran(build: InFull) -> list[str]:
    db = build.db
    if db.rejection:
        return [f"built in the embedded engine, since the warehouse failed on its SQL: {db.rejection}"]
    if db.not_pushed_down and isinstance(build, InPart):  # whose queries are not as the user wrote them
        return [f"used the embedded engine. `headwater check --show {build.model.table}` says why."]
    return [f"used the embedded engine for {each}" for each in db.not_pushed_down[:1]]


def _past(ledger: Ledger, step: ModelStep, release: Release, build: InFull, mask: Mask) -> Past:
    db, model = build.db, build.model
    is_in_lasting_branch = step.services.branch is not None and not step.services.branch.is_preview
    if is_in_lasting_branch or not any(check.restated or check.row_count for check in model.declared_checks):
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

    releases = doubts.releases_to_compare(ledger, step, release, model.table)
    found = (ledger.tables.one(each.unit, each.release, model.table) for each in releases)
    return Past([compared_with(each) for each in found if each], hash_built)


def _tables_now_and_before(ledger: Ledger, step: ModelStep, release: Release, model: Model) -> list[States]:
    """Returns the model's inputs and its own table, in this release and in the one before."""
    owners = {name: step.project.owners[name] for name in (*model.reads, model.table)}
    pins_before, pins = ledger.pins.before_and_now(release)
    own, own_before = {release.unit: release.release}, {release.unit: release.release - 1}
    return ledger.tables.at_each([pins | own, pins_before | own_before], owners)


def _whole_build(
    step: ModelStep,
    db: Transaction,
    release: Release,
    model: Model,
    before: TableState | None,
    inputs: States,
    earlier: States,
) -> tuple[InFull, bool]:
    """Also returns whether the stored rows were built by the same code, from other rows of the same stored tables."""
    types = {name: inputs[name].columns if name in inputs else step.project.declared[name] for name in model.reads}
    relations = {name: relation_or_nothing(inputs.get(name), types[name]) for name in model.reads}
    is_continued = (
        before is not None
        and before.fingerprint == model_fingerprint(step.project, step.services, model, earlier)
        and {name: each.stored_as for name, each in earlier.items()}
        == {name: each.stored_as for name, each in inputs.items()}
    )
    has_same_columns = is_continued and not release.intent.rebuilds_table(model.table)
    columns = before.columns if before and has_same_columns else bind_model(model, types)
    fingerprint = model_fingerprint(step.project, step.services, model, inputs)
    target = Target(model.table, release.release, columns, model.header.key, fingerprint, before, model.header.bigquery)
    selected = {name: inputs[name] for name in tables_read(model.query) if name in inputs}
    read = Inputs(relations, selected, partial(_call_python, db, step, model))
    return InFull(db, model, target, read, step.learned[model.table].why_in_full), is_continued


def _noisy(build: InFull, inputs: States, earlier: States) -> Collection[str]:
    """From the same inputs, a difference in the last digits is noise. From others, only a sum's can be."""
    before, columns = build.target.before, build.target.columns
    if not before or not before.rows or "double" not in columns.values():
        return ()
    versions, versions_before = ({name: each.version for name, each in some.items()} for some in (inputs, earlier))
    return columns if versions == versions_before else noisy_columns(build.model.query, columns)
