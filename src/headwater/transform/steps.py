"""plan → a task for each model → release."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from headwater.errors import ProjectError
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.privacy.messages import Message
from headwater.privacy.origins import Origins, union
from headwater.project.loading import Project
from headwater.project.models import Model
from headwater.project.queries import tables_read
from headwater.project.spec import digest
from headwater.project.units import TransformUnit
from headwater.releases import days, doubts, failing_rows, incidents, ledger, origins, states, translations
from headwater.releases.intent import Intent, Replay
from headwater.releases.ledger import Release
from headwater.releases.lifecycle import UNCHANGED, Detour, Opening, Procedure, UnitKind, Work, open_release
from headwater.releases.planning import plan_from_inputs
from headwater.releases.shared_tasks import ROLLBACK_OF_TABLES, commit_tables, opening_for
from headwater.releases.step import Outcome, Step
from headwater.services.profile import Services
from headwater.transform.building import InFull, InPart, InPlace
from headwater.transform.inputs import Inputs, Relations
from headwater.transform.parts import find_changes, find_parts
from headwater.transform.promises.reading import Promises, read_promises
from headwater.transform.proving import Proof, find_drift
from headwater.transform.sampling import promises_to_build_on
from headwater.warehouse import checks, tables
from headwater.warehouse.binding import bind_model, columns_of
from headwater.warehouse.checks import Earlier, Past, Verdict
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
    proof_seconds: float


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
    build = _choose(step, db, release, model, away, before, inputs, earlier)
    build.run()
    known = _origins(step.project, build, inputs)
    started, mask = time.perf_counter(), known.mask(model.table)
    known_breach = _known_breach(db, release, model)
    breach = known_breach.masked(mask.marks) if known_breach else Proof(build, mask).find_breach()
    if breach and isinstance(build, InPart):
        build = build.in_full()
        build.run()
    proven_at = time.perf_counter()
    past, queries = _past(step, release, build, mask), build.check_queries()
    found = checks.run_checks(
        db.records, model.table_checks, queries, past, known, are_none_built=not build.filled.rows
    )
    result = Built(check_seconds=time.perf_counter() - proven_at, proof_seconds=proven_at - started)
    verdict, failure = doubts.settle(db, step, release, found)
    if failure:
        return Work(failure, failing_rows.note_of(verdict, moved=(build.filled.table, build.keep_for_inspection())))
    state = build.store(_noisy(build, inputs, earlier))
    states.record_built(db, step.project, step.unit, state, mask.origins)
    return Work(_report(release, build, state, verdict, breach or find_drift(build, state)), result)


def _origins(project: Project, build: InFull, inputs: States) -> TableOrigins:
    """Returns those of the model's inputs, and of its own table."""
    model, before = build.model, build.target.before
    known = origins.of_inputs(project, model.reads, inputs)
    types = {name: inputs[name].columns if name in inputs else project.declared[name] for name in model.reads}
    own = origins.of_model(model, build.target.columns, types, known, before.origins if before else Origins())
    return known.with_table(model.table, own)


def _report(release: Release, build: InFull, state: TableState, verdict: Verdict, breach: Message | None) -> Outcome:
    breaches = {build.model.code_hash: breach} if breach else {}
    incidents.update(build.db, release.unit, "promise", breaches, scope=state.name)
    incidents.update(build.db, release.unit, "check", verdict.warnings, scope=state.name)
    news = [
        *_where_it_ran(build.db),
        *breaches.values(),
        *(each.message for each in verdict.having("accepted", "warned")),
    ]
    return Outcome(
        "\n".join([state.summary() + build.extent, *map(str, news)]), is_warning=bool(breach or verdict.warnings)
    )


def _where_it_ran(db: Transaction) -> list[str]:
    if db.rejection:
        return [f"built in the embedded engine, since the warehouse failed on its SQL: {db.rejection}"]
    return [f"used the embedded engine for {each}" for each in db.not_pushed_down[:1]]


def _known_breach(db: Transaction, release: Release, model: Model) -> Message | None:
    """A promise that was false once stays so, until the model is edited."""
    if not model.header.incremental:
        return None
    return incidents.message_of(db, release.unit, "promise", model.table, model.code_hash)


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


def _choose(
    step: Step[TransformUnit],
    db: Transaction,
    release: Release,
    model: Model,
    away: Away,
    before: TableState | None,
    inputs: States,
    earlier: States,
) -> InFull:
    intent = release.intent
    types = {name: inputs[name].columns if name in inputs else step.project.declared[name] for name in model.reads}
    relations = {name: tables.relation_or_nothing(inputs.get(name), types[name]) for name in model.reads}
    # The same code, last built from other rows of the same stored tables.
    is_continued = (
        before is not None
        and before.fingerprint == model_fingerprint(step.project, step.services, model, earlier)
        and {name: each.stored_as for name, each in earlier.items()}
        == {name: each.stored_as for name, each in inputs.items()}
    )
    columns = before.columns if before and is_continued and not intent.rebuilds else bind_model(model, types)
    fingerprint = model_fingerprint(step.project, step.services, model, inputs)
    target = Target(model.table, release.release, columns, model.header.key, fingerprint, before)
    promises = read_promises(model, columns, types) if model.header.incremental else Promises()
    if problems := promises.problems(model):
        raise ProjectError(*problems)
    selected = {name: inputs[name] for name in tables_read(model.query) if name in inputs}
    arguments = (db, model, target, Inputs(relations, selected, partial(_call_python, db, step, model, away)), promises)
    if not before or not before.has_shape(columns, model.header.key):
        return InPlace(*arguments)

    spec = model.header.incremental
    last_days = _days_to_replay(model, intent, promises)
    if spec and is_continued and (last_days or not intent.rebuilds) and not _known_breach(db, release, model):
        changed = {name: (earlier[name], now) for name, now in selected.items() if earlier[name].version != now.version}
        relied_on = promises_to_build_on(promises, selected)
        changes = find_changes(db, model, relied_on, changed)
        if (parts := find_parts(db, spec, before, changes, last_days)) is not None:
            return InPart(*arguments, before, relied_on, changes, parts)
    return InFull(*arguments)


def _days_to_replay(model: Model, intent: Intent, promises: Promises) -> int | None:
    """With no change to guide a sample, a promise that has no proof could put wrong rows in the place of right ones."""
    spec = model.header.incremental
    has_proven_dates = spec and spec.date and not promises.open_dates
    return intent.days if isinstance(intent, Replay) and has_proven_dates else None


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
