"""The committed DAG files, as Airflow reads them."""

import subprocess
import sys
import tomllib
from datetime import timedelta
from pathlib import Path

import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.sdk import AssetAny, AssetOrTimeSchedule, CronTriggerTimetable, RetryAction

from headwater.errors import DataError, OwnershipError, ProjectError, TransientError, UsageError
from headwater.orchestration.operators import StepOperator
from headwater.orchestration.rendering.dag_files import render_all, write_dags
from headwater.project.declarations.airflow_settings import load_airflow_settings
from headwater.project.loading import load_project

ROOT = Path(__file__).parents[2]
FOLDERS = {
    "ingest_sales": "ingestion",
    "transform_sales_silver": "transform",
    "transform_sales_gold": "transform",
    "serve_sales": "serving",
    "ingest_stoxx_files": "ingestion",
    "ingest_stoxx_indices": "ingestion",
    "ingest_stoxx_yahoo": "ingestion",
    "transform_stoxx_silver": "transform",
    "transform_stoxx_gold": "transform",
    "serve_stoxx": "serving",
}


@pytest.fixture(scope="module")
def bag():
    return DagBag(ROOT / "dags")


@pytest.fixture(params=FOLDERS)
def dag(bag, request):
    return bag.dags[request.param]


def test_every_file_imports_and_lies_in_its_folder(bag):
    assert bag.import_errors == {}
    assert {name: Path(dag.fileloc).parent.name for name, dag in bag.dags.items()} == FOLDERS | {
        "watch_freshness": "monitoring"
    }


def test_dags_equal_a_fresh_render():
    committed = {each.relative_to(ROOT / "dags").as_posix(): each.read_text() for each in ROOT.glob("dags/*/*.*")}
    assert committed == render_all(load_project(ROOT)), "run `headwater render`"


def test_there_are_no_sensors_and_no_trigger_operators(dag):
    assert all(isinstance(task, StepOperator) for task in dag.tasks)


def test_a_dag_meets_the_standards(dag):
    assert (dag.start_date.isoformat(), dag.catchup, dag.max_active_runs) == ("2026-01-01T00:00:00+00:00", False, 1)
    assert dag.dagrun_timeout == timedelta(hours=3)
    assert {"headwater", FOLDERS[dag.dag_id]} < set(dag.tags)
    assert dag.description.endswith(".")


def test_a_task_meets_the_standards(dag):
    pools = {pool.pool_name for pool in load_airflow_settings(ROOT).pools}
    for task in dag.tasks:
        assert (task.owner, task.retries, task.retry_exponential_backoff) == ("data-platform", 3, 2)
        assert (task.retry_delay, task.execution_timeout) == (timedelta(seconds=30), timedelta(minutes=30))
        assert task.pool in pools
        assert task.trigger_rule == "all_success", "any other rule would run, and emit, after a skip"


def test_data_errors_fail_at_once_and_passing_faults_are_retried(dag):
    errors = (DataError(), OwnershipError(), ProjectError(), TransientError(), ConnectionError())
    for task in dag.tasks:
        is_final = [task.retry_policy.evaluate(each, 1, 3).action == RetryAction.FAIL for each in errors]
        assert is_final == [True, True, True, False, False]


def test_only_the_last_task_has_outlets(dag):
    [last] = [task for task in dag.tasks if task.outlets]
    assert last.task_id in ("release", "update_control_document")
    assert last.get_flat_relative_ids(upstream=True) == set(dag.task_ids) - {last.task_id, "notify"}


def test_a_consumer_wakes_on_any_asset_it_reads_and_on_a_sweep(bag, dag):
    inlets = {each.name for task in dag.tasks for each in task.inlets}
    if FOLDERS[dag.dag_id] == "ingestion":
        assert (type(dag.timetable), inlets) == (CronTriggerTimetable, set())
        return
    assert (type(dag.timetable), type(dag.timetable.asset_condition)) == (AssetOrTimeSchedule, AssetAny)
    assert dag.timetable.timetable.expression == "0 * * * *"
    assert {each.name for each in dag.timetable.asset_condition.objects} == inlets
    produced = {each.name: each.group for other in bag.dags.values() for task in other.tasks for each in task.outlets}
    assert all(produced[name] == name.partition(".")[0] for name in inlets)


def test_a_dag_its_tasks_and_its_assets_say_what_they_are(bag):
    dag = bag.dags["transform_sales_silver"]
    assert "`silver.sales`" in dag.doc_md
    assert "include/sql/sales/silver/sales.sql" in dag.get_task("sales").doc_md
    [table] = dag.get_task("release").outlets
    assert table.extra.keys() >= {"description", "owner", "key", "columns", "checks"}
    assert [each.name for each in dag.get_task("release").inlets] == ["bronze.sales"], "or Airflow's graph ends here"


def test_parsing_a_dag_loads_no_sql_parser_and_no_database():
    code = "import runpy, sys; runpy.run_path(sys.argv[1]); print({'sqlglot', 'duckdb', 'pyarrow'} & set(sys.modules))"
    file = ROOT / "dags/transform/transform_stoxx_gold.py"
    assert subprocess.check_output([sys.executable, "-c", code, file], text=True).splitlines()[-1] == "set()"


def test_requirements_cover_the_package_and_leave_airflow_unpinned():
    package = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = package["optional-dependencies"]
    needed = [*package["dependencies"], *extras["gcp"], *extras["postgres"], *extras["mssql"]]
    listed = (ROOT / "requirements.txt").read_text().splitlines()
    assert {"apache-airflow" if each.startswith("apache-airflow>") else each for each in needed} <= set(listed)


def test_a_broken_unit_keeps_its_file_and_a_deleted_one_loses_it(shop):
    own = shop.write("dags/ingestion/mine.py", "print()")
    write_dags(shop.project)
    shop.write("include/sources/shop.yaml", "[")
    rendered = write_dags(shop.project)
    assert [each for each in (*rendered.written, *rendered.deleted) if each.endswith(".py")] == []
    shop.remove("include/publications")
    shop.remove("include/sql/shop/marts")
    assert sorted(write_dags(shop.project).deleted) == ["dags/serving/serve_shop.json", "dags/serving/serve_shop.py"]
    assert len(list(shop.root.glob("dags/*/*.py"))) == 5
    assert own.exists()


def test_a_file_that_was_not_rendered_is_never_overwritten(shop):
    shop.write("dags/serving/serve_shop.py", "print()")
    with pytest.raises(UsageError, match="was not rendered"):
        write_dags(shop.project)


def test_names_and_descriptions_stay_text_in_a_dag_file(shop):
    description = 'Say "hi" \\ {x} {{ ds }} é'
    shop.edit("include/sources/shop.yaml", "Stock on the shelves.", f"'{description}'")
    shop.write("include/sql/shop/silver/import.sql", "/* key: [item] */ select item from bronze.items")
    write_dags(shop.project)
    bag = DagBag(shop.root / "dags")
    assert bag.import_errors == {}
    assert bag.dags["ingest_shop"].description == description


def test_a_source_overrides_airflows_settings_for_its_own_dag(shop):
    settings = """
timezone: Europe/Berlin
airflow:
  {pool: slow, retries: 0, task_timeout_minutes: 5, run_timeout_minutes: 9, depends_on_past: true,
   wait_for_downstream: true, catchup: true, start_date: 2026-06-01, end_date: 2027-01-31}
tables:"""
    shop.edit("include/sources/shop.yaml", "\ntables:", settings)
    write_dags(shop.project)
    dags = DagBag(shop.root / "dags").dags
    own, other = dags["ingest_shop"], dags["serve_shop"]
    assert (own.catchup, own.dagrun_timeout, other.catchup) == (True, timedelta(minutes=9), False)
    assert [str(own.start_date), str(own.end_date)[:19]] == ["2026-05-31 22:00:00+00:00", "2027-01-31 22:59:59"]
    settings = {(t.pool, t.retries, t.execution_timeout, t.depends_on_past, t.wait_for_downstream) for t in own.tasks}
    assert settings == {("slow", 0, timedelta(minutes=5), True, True)}
    assert {(task.retries, task.depends_on_past) for task in other.tasks} == {(3, False)}
