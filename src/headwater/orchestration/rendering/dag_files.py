"""Writes a DAG file for each unit. It never imports Airflow."""

import json
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

from headwater.errors import UsageError
from headwater.lineage.catalog import read_catalog
from headwater.orchestration.rendering import task_groups as own_tasks
from headwater.orchestration.rendering.descriptions import descriptions
from headwater.project.declarations import dataform
from headwater.project.declarations.sources import AirflowOverrides
from headwater.project.forks import waking_tables
from headwater.project.loading import Project
from headwater.project.rendered import RenderedDag
from headwater.project.settings import SETTINGS_FILE, WATCH_DAG, DagDefaults, Settings
from headwater.project.units import DbtUnit, IngestionUnit, ServingUnit, TransformUnit, Unit
from headwater.stores.folders import LocalFolder

MARK = "# Rendered by `headwater render`"
_ALWAYS_IMPORTED = ("asset", "describe", "report_failure", "trigger_form")

_TEMPLATE = """\
{mark} from {path}. Edit that, not this.
from datetime import timedelta

import pendulum
from airflow.sdk import {imports}

{own_imports}{other_import}from headwater.orchestration.operators import ({operators})

with DAG(
    dag_id={name},
    description={description},
    schedule={schedule},
    start_date={start},{end}
    catchup={catchup},
    max_active_runs=1,
    dagrun_timeout=timedelta(minutes={defaults.run_timeout_minutes}),
    tags=[{tags}],
    default_args={{
        "owner": {owner},
        "pool": {pool},
        "retries": {defaults.retries},
        "retry_delay": timedelta(seconds={defaults.retry_delay_seconds}),
        "retry_exponential_backoff": 2,
        "retry_policy": RETRY_PASSING_FAULTS,
        "execution_timeout": timedelta(minutes={defaults.task_timeout_minutes}),
        "on_failure_callback": report_failure,{switches}
    }},
) as dag:
{tasks}

{edges}

# After the tasks, or each would get a copy of the form for Airflow to validate at every parse.
dag.params.update(trigger_form({form}))
describe(dag, __file__)
"""

_WATCH_TEMPLATE = """\
{mark} from {path}. Edit that, not this.
from datetime import timedelta

import pendulum
from airflow.sdk import DAG, CronTriggerTimetable

from headwater.orchestration.operators import WatchOperator

with DAG(
    dag_id={name},
    description="Alerts on sources that are late or never ran, DAGs that lag, and project files with mistakes.",
    doc_md=WatchOperator.ABOUT,
    schedule={schedule},
    start_date={start},
    catchup=False,
    max_active_runs=1,
    tags=["headwater", "monitoring"],
    default_args={{
        "owner": {owner},
        "retries": 0,
        "execution_timeout": timedelta(minutes={defaults.task_timeout_minutes}),
    }},
):
    WatchOperator(task_id="watch", doc_md=WatchOperator.ABOUT)
"""

_MISTAKES_TEMPLATE = """\
{mark}, so that Airflow shows an import error in the place of each DAG that is missing.
from airflow.sdk.exceptions import AirflowException

raise AirflowException(
    "These files have mistakes, so their DAGs were not rendered:\\n"
{lines})
"""


def render_all(project: Project) -> dict[str, str]:
    """Returns each sound unit's two files, by their paths below dags/."""
    defaults = project.settings.dags
    watch = _WATCH_TEMPLATE.format(
        mark=MARK,
        path=SETTINGS_FILE,
        name=_literal(WATCH_DAG),
        schedule=_cron(defaults.watch, "UTC"),
        start=_day(defaults.start_date, "UTC"),
        owner=_literal(defaults.owner),
        defaults=defaults,
    )
    files = {f"{unit.kind}/{unit.name}.py": render(project, unit) for unit in project.units.values()}
    catalog = read_catalog(project)
    for unit in project.units.values():
        noted = {"from": f"{MARK} from {unit.path}", **vars(RenderedDag(unit.path, _claims_of(unit)))}
        written = noted | descriptions(project, catalog, unit)
        files[f"{unit.kind}/{unit.name}.json"] = json.dumps(written, indent=1, ensure_ascii=False) + "\n"
    return files | {f"monitoring/{WATCH_DAG}.py": watch} | _mistakes(project)


def _claims_of(unit: Unit) -> list[str]:
    """Returns what it owns, by the names that its files give. The environment can move a control document."""
    if isinstance(unit, ServingUnit):
        return [*unit.outlets, *unit.publication.collections, *unit.publication.export_places()]
    return list(unit.outlets)


def _mistakes(project: Project) -> dict[str, str]:
    """A unit that has a DAG shows its mistake when that runs. Any other would show nowhere in Airflow."""
    rendered = {file.stem for file in project.root.glob("dags/*/*.py")}
    problems = dict.fromkeys(str(each) for name in project.broken.keys() - rendered for each in project.broken[name])
    if not problems:
        return {}
    lines = "".join(f"    {_literal(each + chr(10))}\n" for each in sorted(problems))
    return {"monitoring/project_mistakes.py": _MISTAKES_TEMPLATE.format(mark=MARK, lines=lines)}


class Rendered(NamedTuple):
    written: list[str]
    deleted: list[str]


def write_dags(project: Project) -> Rendered:
    """Writes only the files that change. A broken unit keeps its last file, and so its DAG."""
    folder = LocalFolder(project.root / "dags")
    present = {each.name: folder.read(each.name) for each in folder.entries() if each.name.endswith((".py", ".json"))}
    ours = {name for name, content in present.items() if MARK.encode() in content[: len(MARK) + 20]}
    wanted = render_all(project)
    if foreign := sorted(wanted.keys() & present.keys() - ours):
        raise UsageError(f"dags/{foreign[0]} was not rendered, and is in the way. Rename it.")

    stale = [name for name, text in wanted.items() if present.get(name) != text.encode()]
    for name in stale:
        folder.write(name, wanted[name].encode())
    gone = [name for name in sorted(ours - wanted.keys()) if Path(name).stem not in project.broken]
    gone += [listing for name in gone if name.endswith(".json") and (folder.root / (listing := f"{name}l")).exists()]
    for name in gone:
        (folder.root / name).unlink(missing_ok=True)
    return Rendered([f"dags/{name}" for name in stale], [f"dags/{name}" for name in gone])


def render(project: Project, unit: Unit) -> str:
    settings = project.settings
    own = unit.source.airflow if isinstance(unit, IngestionUnit) else AirflowOverrides()
    defaults = settings.dags.model_copy(update=own.model_dump(include=set(DagDefaults.model_fields), exclude_none=True))
    tasks = {task: _task(unit, task) for task in unit.tasks}
    edges = [_edge(unit, task) for task, before in unit.tasks.items() if before]
    if isinstance(unit, IngestionUnit) and unit.source.template:
        tasks = {"start_job": _task(unit, "start_job"), **tasks}
        edges.insert(0, "    start_job >> fetch")
    operators = {_operator(unit, task) for task in tasks}
    other_import = ""
    if isinstance(unit, DbtUnit) and unit.dbt.mode == "exploded":
        other_import = "from headwater.orchestration.dbt import dbt_tasks\n"
        tasks = {"plan": tasks.pop("plan"), "dbt": _dbt_tasks(unit), **tasks}
        edges.insert(0, "    plan >> dbt >> collect")

    if isinstance(unit, IngestionUnit):
        timezone, imports = unit.source.timezone, "DAG, CronTriggerTimetable"
        schedule = _cron(unit.source.schedule, timezone)
        if subscriptions := _subscriptions(unit, settings):
            other_import = "from headwater.orchestration.new_files import Subscription, cron_or_new_file\n"
            schedule = f"cron_or_new_file({_one_a_line([schedule, f'{{{_one_a_line(subscriptions, 12)}}}'], 8)})"
    elif unit.inputs:
        timezone, imports = "UTC", "DAG, AssetAny, AssetOrTimeSchedule, CronTriggerTimetable"
        schedule = (
            "AssetOrTimeSchedule(\n"
            f"        assets=AssetAny({_assets(waking_tables(project, unit))}),\n"
            f"        timetable={_cron(defaults.sweep, timezone)},\n"
            "    )"
        )
    else:
        timezone, imports, schedule = "UTC", "DAG, CronTriggerTimetable", _cron(defaults.sweep, "UTC")
    return _TEMPLATE.format(
        mark=MARK,
        path=unit.path,
        imports=imports + ", TaskGroup" * bool(unit.own_tasks),
        own_imports=f"{own_tasks.imports(unit)}\n" if unit.own_tasks else "",
        name=_literal(unit.name),
        description=_literal(" ".join(unit.description.split())),
        schedule=schedule,
        operators=_one_a_line(
            ["RETRY_PASSING_FAULTS", *sorted(operators), *own_tasks.helpers(unit), *_ALWAYS_IMPORTED],
            indent=4,
        ),
        other_import=other_import,
        form=_form(unit),
        start=_day(defaults.start_date, timezone),
        end=f"\n    end_date={_day(own.end_date, timezone)}.end_of({_literal('day')})," if own.end_date else "",
        catchup=own.catchup,
        switches="".join(
            f'\n        "{name}": True,' for name in ("depends_on_past", "wait_for_downstream") if getattr(own, name)
        ),
        defaults=defaults,
        tags=", ".join(map(_literal, dict.fromkeys(("headwater", unit.kind, *unit.all_tags)))),
        owner=_literal(unit.owner or defaults.owner),
        pool=_literal(unit.pool),
        tasks="\n".join(
            [*own_tasks.group_lines(unit, "before"), *tasks.values(), *own_tasks.group_lines(unit, "after")]
        ),
        edges="\n".join([*edges, *_edges_of_groups(unit)]),
    )


def _form(unit: Unit) -> str:
    if dataform.TASK in unit.tasks and isinstance(unit, ServingUnit):
        return "has_dataform=True"
    return {IngestionUnit: "is_source=True", DbtUnit: "is_dbt=True"}.get(type(unit), "")


def _after_before(unit: Unit) -> str | None:
    """Returns the task that waits for `before`.

    A publication's comes after `plan`, so that an idle run leaves it out.
    """
    if not any(name.startswith("before.") for name in unit.own_tasks):
        return None
    if isinstance(unit, IngestionUnit):
        return "start_job" if unit.source.template else "fetch"
    return "sync_gold"


def _edges_of_groups(unit: Unit) -> Iterator[str]:
    if waiting := _after_before(unit):
        yield from [] if isinstance(unit, IngestionUnit) else ["    plan >> before"]
        # Each of them, since a group stands for its last tasks, which one skip ends while others still run.
        tasks = (name.replace(".", "_") for name in unit.own_tasks if name.startswith("before."))
        yield f"    [{', '.join(tasks)}] >> {waiting}"
    if any(name.startswith("after.") for name in unit.own_tasks):
        yield f"    {unit.last_task} >> after"


def _subscriptions(unit: IngestionUnit, settings: Settings) -> list[str]:
    """Returns the subscription of each profile in which a bucket tells of the source's new files."""
    found = []
    for name, profile in settings.profiles.items() if unit.source.type == "files" else ():
        if profile.file_events and profile.google and profile.folders.get(unit.source.folder, "").startswith("gs://"):
            fields = (profile.google.project, profile.file_events.subscription, profile.google.connection)
            found.append(f"{_literal(name)}: Subscription({', '.join(map(_literal, fields))})")
    return found


def _dbt_tasks(unit: DbtUnit) -> str:
    dbt = unit.dbt
    settings = {
        "project": dbt.project,
        "profiles_dir": dbt.profiles_dir or dbt.project,
        "profile": unit.dbt_profile,
        "targets": dbt.targets,
    }
    arguments = ["dag", *(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in settings.items())]
    return f"    dbt = dbt_tasks({_one_a_line(arguments, indent=8)})"


def _operator(unit: Unit, task: str) -> str:
    of_a_source = {"validate": "BranchStepOperator", "start_job": "DataflowOperator"}
    return of_a_source.get(task, "StepOperator") if isinstance(unit, IngestionUnit) else "StepOperator"


def _task(unit: Unit, task: str) -> str:
    arguments = [f"task_id={_literal(task)}"]
    if inlets := _inlets(unit, task):
        arguments.append(f"inlets=[{_assets(inlets)}]")
    if isinstance(unit, TransformUnit) and task in unit.models and (owner := unit.models[task].header.owner):
        arguments.append(f"owner={_literal(owner)}")
    if isinstance(unit, DbtUnit) and task == "collect":  # a rollback skips dbt's tasks, and an idle plan skips all
        arguments.append('trigger_rule="none_failed_min_one_success"')
    if task == _after_before(unit):  # which a rollback skips
        rule = "none_failed" if isinstance(unit, IngestionUnit) else "none_failed_min_one_success"
        arguments.append(f"trigger_rule={_literal(rule)}")
    if task == unit.last_task:
        arguments.append(f"outlets=[{_assets(unit.outlets)}]")
    listed = arguments[0] if len(arguments) == 1 else _one_a_line(arguments, indent=8)
    return f"    {_variable(unit, task)} = {_operator(unit, task)}({listed})"


def _inlets(unit: Unit, task: str) -> list[str]:
    """Tables from other units. What a task reads from its own unit shows as an edge.

    Airflow follows lineage only from a task's inlets to that same task's outlets, so the last task has them all.
    """
    if isinstance(unit, TransformUnit) and task in unit.models:
        return [table for table in unit.inputs if table in unit.models[task].reads]
    return list(unit.inputs) if task in ("sync_gold", "dbt_build", "collect", unit.last_task) else []


def _edge(unit: Unit, task: str) -> str:
    before = [_variable(unit, each) for each in unit.tasks[task]]
    listed = ", ".join(before) if len(before) <= 3 else _one_a_line(before, indent=8)
    return f"    {listed if len(before) == 1 else f'[{listed}]'} >> {_variable(unit, task)}"


def _variable(unit: Unit, task: str) -> str:
    """With its layer in front, a model's name can hide no keyword and no import."""
    if isinstance(unit, TransformUnit) and task in unit.models:
        return unit.models[task].table.replace(".", "_")
    return task


def _assets(names: Iterable[str]) -> str:
    calls = [f"asset({_literal(name)})" for name in names]
    return calls[0] if len(calls) == 1 else _one_a_line(calls, indent=12)


def _one_a_line(items: list[str], indent: int) -> str:
    return "".join(f"\n{' ' * indent}{item}," for item in items) + f"\n{' ' * (indent - 4)}"


def _day(day: date, timezone: str) -> str:
    return f"pendulum.datetime({day.year}, {day.month}, {day.day}, tz={_literal(timezone)})"


def _cron(cron: str, timezone: str) -> str:
    return f"CronTriggerTimetable({_literal(cron)}, timezone={_literal(timezone)})"


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
