"""A task for each model of an exploded dbt unit, through Cosmos. Only its DAG file imports this."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Context, TaskGroup
from airflow.sdk.exceptions import AirflowSkipException

from headwater.orchestration.environment import dags_folder_of, profile_name, project_root
from headwater.orchestration.operators import report_failure
from headwater.stores.connections import needs_extra

with needs_extra("dbt"):
    from cosmos import DbtTaskGroup, ExecutionConfig, ProfileConfig, ProjectConfig, RenderConfig
    from cosmos.constants import InvocationMode, LoadMode

_turn = ExitStack()
"""At the warehouse. A task has its process to itself."""


def dbt_tasks(dag: DAG, *, project: str, profiles_dir: str, profile: str, targets: dict[str, str]) -> TaskGroup:
    listing, root = Path(dag.fileloc).with_suffix(".jsonl"), project_root(dags_folder_of(dag.fileloc))
    if not listing.is_file():
        raise FileNotFoundError(f"{listing} is missing. Run `headwater render`.")
    group: TaskGroup = DbtTaskGroup(
        group_id="dbt",
        project_config=ProjectConfig(root / project, install_dbt_deps=False),
        profile_config=ProfileConfig(
            profile, targets.get(profile_name(), profile_name()), root / profiles_dir / "profiles.yml"
        ),
        execution_config=ExecutionConfig(invocation_mode=InvocationMode.SUBPROCESS),
        render_config=RenderConfig(load_method=LoadMode.DBT_LS_FILE, dbt_ls_path=listing, emit_datasets=False),
        operator_args={
            "pre_execute": _begin,
            "post_execute": lambda context, result: _turn.close(),
            "on_failure_callback": _fail,
            "skip_exit_code": None,
        },
    )
    for task in group.iter_tasks():
        if hasattr(task, "on_warning_callback"):  # a test
            task.retries, task.indirect_selection = 0, "cautious"  # type: ignore[attr-defined]
    return group


def _begin(context: Context) -> None:
    from headwater.dbt import program
    from headwater.ledger.opening import open_warehouse
    from headwater.orchestration.tasks import open_project
    from headwater.project.units import DbtUnit
    from headwater.releases import fencing

    task: Any = context["task"]
    project, services = open_project(task)
    if services.profile.kubernetes:
        raise AirflowSkipException("the pod of the task `collect` builds all models")
    unit, warehouse = project.unit(task.dag_id), open_warehouse(services)
    assert isinstance(unit, DbtUnit)
    with warehouse.transaction() as db:
        release = fencing.require_open(db.ledger, unit.name, context["run_id"])
        if not release.has_work_for("collect"):
            raise AirflowSkipException("nothing to do in a rollback")
        task.full_refresh = release.is_full_refresh
    task.dbt_executable_path = program.executable(project.root, unit)
    task.env = program.environment(project.root, services.profile)
    if hasattr(task, "on_warning_callback"):
        task.exclude = unit.dbt.exclude
    _turn.enter_context(warehouse.ledger.reserved(unit.name, is_shared=True))


def _fail(context: Context) -> None:
    from headwater.orchestration.tasks import record_failure

    _turn.close()
    record_failure(context)
    report_failure(context)
