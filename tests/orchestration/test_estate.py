"""Headwater among a team's own tasks and DAGs, under a real scheduler."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from tests.orchestration.scheduled import NEVER, Scheduled, summary
from tests.workspace import INGEST, SERVE

pytestmark = pytest.mark.airflow

SOURCE = f"""
type: files
description: Stock.
schedule: "{NEVER}"
settle: 0 seconds
before:
  export:
    operator: airflow.providers.standard.operators.bash.BashOperator
    arguments: {{cwd: ROOT, retries: 0, bash_command: cp export.csv data/inbox/items/items.csv}}
tables:
  items: {{folder: items, key: [item], columns: {{item: text, price: double}}}}
"""
PUBLICATION = """
description: Items.
collection: items
id: item
snapshots: false
document: {table: gold.items}
before:
  warn:
    operator: airflow.providers.standard.operators.bash.BashOperator
    arguments: {bash_command: echo warn >> ROOT/told}
after:
  tell:
    operator: airflow.providers.standard.operators.python.PythonOperator
    arguments:
      python_callable: include.team:tell
      op_kwargs: {publish_id: "{{ ti.xcom_pull('update_control_document', key='publish_id') }}", is_loud: false}
      retries: 0
  elsewhere:
    operator: airflow.providers.standard.operators.bash.BashOperator
    arguments: {bash_command: exit 1}
    needs: [tell]
    profiles: [gcp]
"""
TEAM = """
from pathlib import Path

def tell(publish_id, is_loud):
    assert not Path("ROOT/down").exists(), "the other side is down"
    with open("ROOT/told", "a") as told:
        print(publish_id.upper() if is_loud else publish_id, file=told)
"""
CHAIN = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG

with DAG("extract", default_args={"retries": 1, "retry_delay": 1}):
    BashOperator(task_id="pull", bash_command="test {{ ti.try_number }} = 2 && sleep 6")
with DAG("report"):
    wait = ExternalTaskSensor(task_id="wait", external_dag_id="extract", poke_interval=1)
    wait >> BashOperator(task_id="draw", bash_command="sleep 3")
with DAG("alone"):
    BashOperator(task_id="fail", bash_command="exit 1")
"""


def from_the_docs():
    page = (Path(__file__).parents[2] / "docs/own-tasks.md").read_text()
    return re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    scene = Scheduled(tmp_path_factory.mktemp("estate"))
    scene.remove("include")
    files = {
        "include/sources/shop.yaml": SOURCE,
        "include/sql/shop/silver/items.sql": "/* key: [item] */ select item, price from bronze.items",
        "include/sql/shop/gold/items.sql": "/* key: [item] */ select item, price from silver.items",
        "include/publications/shop.yaml": PUBLICATION,
        "include/team.py": TEAM,
        "dags/team/chain.py": CHAIN,
        "dags/team/woken.py": from_the_docs(),
        "export.csv": "item,price\napple,1",
        "data/inbox/items/.keep": "",
    }
    for path, text in files.items():
        scene.write(path, text.replace("ROOT", str(scene.root)))
    for cron in ("0 * * * *", "*/15 * * * *"):
        scene.edit("headwater.yaml", cron, NEVER)
    with scene.under_airflow():
        scene.airflow.wait_until(lambda: {"alone", "mail_prices"} <= scene.api.dags().keys(), "the team's DAGs")
        yield scene


def told(scene):
    lines = (scene.root / "told").read_text().split()
    scene.write("told", b"")
    return lines


def test_the_inventory_has_the_figures_of_a_sensor_chain_that_ran(scene):
    scene.mark()
    for dag in ("report", "extract", "alone"):
        scene.api.call("POST", f"/dags/{dag}/dagRuns", json={"logical_date": "2024-01-01T00:00:00Z"})
    assert [each[::2] for each in summary(scene.settle())] == [
        ("report", "success"),
        ("extract", "success"),
        ("alone", "failed"),
    ]
    login = dict(
        zip(("HEADWATER_INVENTORY_USER", "HEADWATER_INVENTORY_PASSWORD"), scene.login_of("admin").values(), strict=True)
    )
    asked = ["inventory", "dags/team", "--airflow", scene.api.url, "--days", "1"]
    history = json.loads(scene.command(*asked, "--format", "json", **login).stdout)["history"]

    with closing(sqlite3.connect(scene.root / "data/airflow/local/airflow.db")) as airflow:
        times = "select task_id, start_date, end_date from task_instance"
        minutes = {
            task: (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds() / 60
            for task, start, end in airflow.execute(f"{times} where dag_id in ('report', 'extract')")
        }
    dags = history["dags"]
    assert [
        (dags[name]["failed_run_count"], dags[name]["retried_run_count"]) for name in ("alone", "extract", "report")
    ] == [
        (1, 0),
        (0, 1),
        (0, 0),
    ]
    assert dags["report"]["sensor_minutes"] == round(minutes["wait"], 2) > minutes["pull"] > 0.1
    assert dags["report"]["work_minutes"] == round(minutes["draw"], 2) >= 0.05
    assert history["domains"][0]["dags"] == ["extract", "report"]
    assert history["critical_path"] == ["extract", "report"]
    assert history["critical_path_minutes"] == pytest.approx(minutes["pull"] + minutes["draw"], abs=0.02)
    assert "Move first: extract, report." in scene.command(*asked, **login).stdout


def test_before_and_after_run_when_they_are_due_and_a_failure_stands_until_it_is_mended(scene):
    runs = {each["dag_id"]: each for each in scene.trigger(INGEST)}
    assert ({each["state"] for each in runs.values()}, len(runs)) == ({"success"}, 5)
    assert told(scene) == ["warn", scene.control["publish_id"]]
    assert scene.states(runs[SERVE])["after.elsewhere"] == "skipped"
    assert "Release 1 has 1 rows" in scene.log(runs["mail_prices"], "send", 1)

    [idle] = scene.trigger(SERVE, force=False)
    assert (set(scene.states(idle).values()), told(scene)) == ({"skipped"}, [])

    # Neither a dry run nor a rollback prepares anything. What a rollback publishes stays, though `after` fails.
    scene.remove("export.csv")
    [dry] = scene.trigger(INGEST, dry_run=True)
    assert (dry["state"], scene.states(dry)["before.export"]) == ("success", "skipped")
    scene.drop("items/more.csv", "item,price\napple,2")
    scene.run()
    scene.mark()
    scene.api.trigger(INGEST, "file_drop__1")
    assert [scene.states(each)["before.export"] for each in scene.settle()] == ["skipped"]
    scene.write("down", b"")
    back, reminder = scene.trigger(SERVE, action="rollback", to_release=1)
    assert (reminder["dag_run_id"].startswith("needs_attention"), reminder["state"]) == (True, "failed")
    states = scene.states(back)
    assert (back["state"], states["before.warn"], states["after.tell"]) == ("failed", "skipped", "failed")
    assert scene.store.get("items/apple")["price"] == 1
    scene.run(SERVE)
    assert "after.tell failed in the run" in scene.status(SERVE).reasons[-1]
    scene.remove("down")
    scene.clear(back, "after.tell")
    assert (told(scene), scene.status(SERVE).state) == ([scene.control["publish_id"]], "held")

    [failed] = scene.trigger(INGEST)
    assert (scene.states(failed)["fetch"], scene.status(INGEST).state) == ("upstream_failed", "failed")
