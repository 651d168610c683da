"""The provider's operators and Google's client, against a stand-in that compiles with Dataform's own CLI."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.providers.google.cloud.hooks.dataform import DataformHook
from airflow.sdk.exceptions import AirflowSkipException

from headwater.errors import DataError, ProjectError, TransientError
from headwater.lineage.catalog import read_catalog
from headwater.orchestration.gcp import dataform
from headwater.orchestration.rendering.dag_files import write_dags
from headwater.serve.stores import open_analytics
from tests.standins.dataform import Invocation, client_of, dataform_stand_in
from tests.workspace import GOLD, GOOD, INGEST, SERVE

pytestmark = pytest.mark.cloud

PUBLICATION = "include/publications/shop.yaml"
SETTINGS = """
dataform:
  repository: marts
  region: europe-west1
  commit: COMMIT
  tags: [daily]
  inputs: [gold.items]
  outputs:
    shelves: {key: [item], columns: {item: text, shop: text, price: double}}
"""
SHELVES = """
config { type: "table", tags: ["daily"], assertions: { rowConditions: ["price < 100"] } }
select item, shop, price from ${ref("priced")}
"""
REPOSITORY = {
    "workflow_settings.yaml": "{defaultProject: other, defaultDataset: shop, defaultAssertionDataset: checks}",
    "definitions/gold.js": """
        ["items", "shops"].forEach((name) => declare({ schema: dataform.projectConfig.vars.gold, name }));
    """,
    "definitions/priced.sqlx": 'config { type: "table" }\nselect * from ${ref("items")}',
    "definitions/shelves.sqlx": SHELVES,
    "definitions/weekly.sqlx": 'config { type: "table", tags: ["weekly"] }\nselect 1 / 0 as never',
}


class Scene:
    def __init__(self, shop, service):
        self.shop, self.service, self.commit_id, self.runs = shop, service, "COMMIT", 0

    def commit(self, files):
        for path, text in files.items():
            self.shop.write(f"dataform/{path}", text)
        git = ["git", "-C", self.shop.root / "dataform", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for arguments in (["init", "--quiet"], ["add", "."], ["commit", "-m", "Edit"], ["rev-parse", "HEAD"]):
            said = subprocess.check_output([*git, *arguments], text=True, env={"PATH": os.environ["PATH"]})
        self.shop.edit(PUBLICATION, self.commit_id, said.strip())
        self.commit_id = said.strip()

    def serve(self, until=None, **form):
        """A run of the DAG as it is rendered. Returns its tasks that were not run."""
        write_dags(self.shop.project)
        self.runs += 1
        self.run = SimpleNamespace(
            run_type="manual" if form else "asset_triggered",
            run_id=f"run {self.runs}",
            conf=form,
            triggering_user_name="",
        )
        tasks = list(DagBag(self.shop.root / "dags/serving").dags[SERVE].topological_sort())
        with suppress(AirflowSkipException):
            while tasks and tasks[0].task_id != until:
                self.execute(tasks.pop(0))
        return tasks

    def execute(self, task, try_number=1):
        context = {"task": task, "dag_run": self.run, "ti": MagicMock(try_number=try_number)}
        task.execute(context | {"outlet_events": MagicMock()})

    def deliver(self, *rows, file="items.csv"):
        self.shop.stock(*rows, file=file)
        assert "only its DAG in Airflow starts" in self.shop.run()[SERVE, "plan"].message

    def states(self):
        return [each.state for each in self.service.invocations.values()]


@pytest.fixture
def scene(shop, engine, bigquery, monkeypatch):
    shop.use(analytics=None if engine == "bigquery" else bigquery)
    client = shop.warehouse.datasets.client if engine == "bigquery" else open_analytics(shop.services).client
    shop.is_offline = False
    shop.remove("include/sql/shop/marts/shelves.sql")
    shop.edit(PUBLICATION, "\nid: shop\n", f"\nid: shop{SETTINGS}")
    monkeypatch.setenv("AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT", "google-cloud-platform://")
    monkeypatch.setattr(dataform, "POLL_SECONDS", 0.05)
    name = "projects/test/locations/europe-west1/repositories/marts"
    with dataform_stand_in(name, shop.root / "dataform", client) as service:
        monkeypatch.setattr(DataformHook, "get_dataform_client", lambda hook: client_of(service.address))
        scene = Scene(shop, service)
        scene.commit(REPOSITORY)
        scene.deliver("apple,north,1.5", "pear,north,2", "plum,south,3")
        yield scene


def outcomes(shop):
    return shop.rows("select release, outcome from metrics.checks where table_name = 'dataform' order by 1")


def test_it_publishes_only_what_passes_the_assertions_and_rolls_back_without_dataform(scene):
    shop = scene.shop
    shop.write("include/sql/shop/marts/dear.sql", "/* key: [item] */ select item from marts.shelves where price > 2")
    scene.serve()
    assert "marts.shelves" in shop.command("why", "marts.dear", "item=plum").stdout
    assert (shop.served_shops(), outcomes(shop), shop.states()[SERVE]) == (GOOD, [(1, "passed")], "fresh")
    assert read_catalog(shop.project)["marts.shelves"].inputs == ["gold.items"]
    control = shop.control
    scene.serve()
    assert scene.states() == [Invocation.SUCCEEDED]

    scene.deliver("apple,north,150", file="dear.csv")
    with pytest.raises(DataError, match=r"assertion \w+rowConditions failed: .* got 1\. Its rows are in test\.checks_"):
        scene.serve()
    assert (shop.served_shops(), shop.control, shop.states()[SERVE]) == (GOOD, control, "failed")
    assert shop.rows("select max(price) from marts.shelves") == [(3,)]
    assert outcomes(shop) == [(1, "passed"), (2, "failed")]

    scene.deliver("apple,north,15", file="mended.csv")
    scene.serve()
    assert shop.served_shops()["north"]["apple"] == 15
    shop.act(SERVE, "rollback", to_release=1)
    assert (shop.served_shops(), len(scene.states())) == (GOOD, 3)


def test_an_incremental_table_is_built_anew_from_the_form_and_after_a_rollback(scene):
    only_new = "${when(incremental(), `where item not in (select item from ${self()})`)}"
    scene.commit({"definitions/shelves.sqlx": SHELVES.replace('"table"', '"incremental"') + only_new})
    scene.serve()
    scene.deliver("apple,north,7", "typo,north,1", file="second.csv")
    scene.serve()
    assert scene.shop.served_shops()["north"] == {"apple": 1.5, "pear": 2, "typo": 1}
    scene.serve(full_refresh=True)
    assert scene.shop.served_shops()["north"] == {"apple": 7, "pear": 2, "typo": 1}
    scene.shop.act(INGEST, "rollback", to_release=1)
    scene.serve()
    assert scene.shop.served_shops() == GOOD


def test_a_stopped_task_cancels_its_invocation_and_a_retry_that_of_a_worker_that_died(scene, monkeypatch):
    scene.service.may_run.clear()
    task, *rest = scene.serve(until="dataform")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(scene.execute, task)
        while not task.stop_job and not running.done():
            time.sleep(0.05)
        task.on_kill()
        with pytest.raises(TransientError, match="it was cancelled"):
            running.result()
    assert (scene.states(), scene.shop.control) == ([Invocation.CANCELLED], None)

    with monkeypatch.context() as patch:
        patch.setattr(dataform.Repository, "wait", MagicMock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            scene.execute(task, 2)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(scene.execute, task, 3)
        while len(scene.states()) < 3 and not running.done():
            time.sleep(0.05)
        assert scene.states() == [Invocation.CANCELLED, Invocation.CANCELLED, Invocation.RUNNING]
        scene.service.may_run.set()
        running.result()
    for each in rest:
        scene.execute(each)
    assert scene.shop.served_shops() == GOOD


def test_a_unit_test_and_an_outage_stop_nothing_and_a_failed_action_of_a_new_kind_does(scene):
    scene.shop.edit(PUBLICATION, "  tags: [daily]\n", "")
    unit_test = 'config { type: "test", dataset: "shelves" }\ninput "priced" { select 1 as item }\nselect 1 as item'
    weekly = 'config { type: "table" }\nselect 1 as one'
    scene.commit({"definitions/shelves_test.sqlx": unit_test, "definitions/weekly.sqlx": weekly})
    scene.service.outages = 2
    scene.serve()
    assert (scene.shop.served_shops(), scene.states(), scene.service.outages) == (GOOD, [Invocation.SUCCEEDED], 0)

    scene.service.of_unknown_kind = [{"database": "test", "schema": "shop", "name": "newer"}]
    with pytest.raises(DataError, match="action newer failed"):
        scene.serve(action="run")

    scene.commit({"definitions/weekly.sqlx": f"{weekly} from\n${{dataform.projectConfig.vars.gold}}.shops"})
    with pytest.raises(ProjectError, match=r"weekly reads gold\.shops"):
        scene.serve()


def test_what_would_be_published_unchecked_stale_or_rounded_is_refused(scene):
    shop = scene.shop
    for old, new, error, told in (
        ("tags: [daily]", "tags: [dayly]", ProjectError, "Did you mean 'daily'"),
        ("tags: [daily]", "tags: [weekly]", ProjectError, "build 0 tables 'shelves'"),
        ("inputs: [gold.items]", "inputs: [gold.shops]", ProjectError, r"priced reads gold\.items"),
        ("price: double", "price: integer", DataError, "price is declared as integer, and is FLOAT64"),
        ("key: [item]", "key: [shop]", DataError, "the key is unique"),
    ):
        shop.edit(PUBLICATION, old, new)
        with pytest.raises(error, match=told):
            scene.serve()
        shop.edit(PUBLICATION, new, old)

    forgotten = 'config { type: "assertion" }\nselect * from ${ref("shelves")} where price < 2'
    scene.commit({"definitions/cheap.sqlx": forgotten})
    with pytest.raises(ProjectError, match="the assertion cheap has no tag"):
        scene.serve()
    scene.commit({"definitions/cheap.sqlx": 'select * from ${ref("nothing")}'})
    with pytest.raises(DataError, match=r"(?s)cannot compile .*\ndefinitions/cheap\.sqlx: .*nothing"):
        scene.serve()
    assert (shop.control, shop.states()[GOLD]) == (None, "fresh")


@pytest.mark.parametrize("engine", ["bigquery"])
def test_in_a_bigquery_warehouse_it_reads_gold_itself_and_publishes_nothing_if_that_has_moved(scene):
    rest = scene.serve(until="dataform")
    scene.deliver("fig,west,1", file="more.csv")
    with pytest.raises(AirflowSkipException):
        scene.execute(rest[0])
    assert scene.shop.control is None
    scene.serve()
    assert scene.shop.served_shops() == GOOD | {"west": {"fig": 1}}
