"""Two small domains under a real scheduler: branches, alerts, mistakes and orders."""

import re
import sqlite3
from contextlib import closing, suppress
from urllib.parse import quote

import psutil
import pytest

from headwater.orchestration.rendering.dag_files import write_dags
from tests.browser import browser_page
from tests.orchestration.scheduled import NEVER, Scheduled, log_in, summary
from tests.standins.web import web_site
from tests.workspace import GOLD, INGEST, SERVE, SHOP, SILVER

pytestmark = pytest.mark.airflow

SALES, SALES_SILVER = "ingest_sales", "transform_sales_silver"
TILL = """
    type: sql
    description: The till.
    schedule: "0 0 * * *"
    airflow: {start_date: 2024-01-01, end_date: 2024-01-31}
    connection: till
    needs_network: false
    tables:
      till: {table: days, key: [day], cursor: {column: day}, columns: {day: date}}
"""


STAFF = f"""
    type: files
    description: Everyone who works here.
    schedule: "{NEVER}"
    tables:
      staff: {{folder: staff, apply: replace, key: [id], columns: {{id: integer}}}}
"""


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    scene = Scheduled(tmp_path_factory.mktemp("operations")).without("stoxx")
    for path, text in SHOP.items():
        scene.write(path, text.replace("0 * * * *", NEVER))
    scene.edit("include/sources/sales.yaml", "20 * * * *", NEVER)
    for cron in ("0 * * * *", "*/15 * * * *"):
        scene.edit("headwater.yaml", cron, NEVER)
    scene.edit("headwater.yaml", "retry_delay_seconds: 30", "retry_delay_seconds: 1")
    scene.write("include/sources/till.yaml", TILL)
    scene.write("include/sources/staff.yaml", STAFF)
    with closing(sqlite3.connect(scene.root / "till.db")) as till:
        till.executescript("create table days (day text)")
    scene.use(alerts={"connection": "chat"})
    with web_site() as scene.webhook:
        chat = f"connections: [{{conn_id: chat, conn_type: slackwebhook, conn_password: '{scene.webhook.url}/hook'}}"
        scene.edit(
            "airflow_settings.yaml",
            "connections: []",
            f"{chat}, {{conn_id: till, conn_type: sqlite, conn_host: till.db}}]",
        )
        with scene.under_airflow():
            yield scene


@pytest.fixture
def scene(started):
    started.webhook.requests.clear()
    return started.reset()


@pytest.fixture
def stocked_twice(scene):
    """An apple cost 1 in the first release of each of the shop's DAGs, and 2 in the second."""
    for price in (1, 2):
        scene.stock(f"apple,north,{price}")
        scene.run(INGEST)
    return scene


def alerts(scene):
    texts = scene.webhook.texts
    scene.webhook.requests.clear()
    return texts


def sell(scene, *rows):
    scene.drop("sales/today.csv", "\n".join(["product,price,quantity", *rows]))
    return scene.trigger(SALES)


def test_the_watch_notices_a_source_that_never_ran_once(scene):
    assert summary(scene.trigger("watch_freshness")) == [("watch_freshness", "manual", "success")]
    scene.edit("include/sources/sales.yaml", "optional: true", "optional: false")
    for _ in range(2):
        assert summary(scene.trigger("watch_freshness")) == [("watch_freshness", "manual", "failed")]
    assert alerts(scene) == [f"{SALES}: it has never run. Is its DAG paused?"]


def test_rejects_alone_take_the_notify_branch_and_wake_nothing(scene):
    [run] = sell(scene, "{{ 1 / 0 }} 100%s,5,1")
    assert [scene.states(run)[task] for task in ("validate", "notify", "release")] == ["success", "success", "skipped"]
    [alert] = alerts(scene)
    assert alert.startswith(f"{SALES}: sales/today.csv: 1 row went to quarantine.sales")
    assert "Alert from ingest_sales" in scene.log(run, "notify", 1)


def test_good_rows_alone_leave_notify_out_and_reach_their_own_control_document(scene):
    runs = sell(scene, "Halal {{ 1 / 0 }},10.50,2")
    notify = scene.api.tasks(runs[0])["notify"]
    assert (notify["state"], notify["try_number"]) == ("skipped", 0)
    assert [run["dag_id"] for run in runs] == [SALES, SALES_SILVER, "transform_sales_gold", "serve_sales"]
    assert scene.store.get("sales/totals")["top_products"][0]["product"] == "Halal {{ 1 / 0 }}"
    assert (scene.store.get("serving_control/sales")["sequence"], scene.control, alerts(scene)) == (1, None, [])


def test_a_broken_source_and_model_fail_their_own_dags_and_the_other_domain_runs(scene):
    edits = [
        ("include/sources/sales.yaml", "tables:", "tables: ["),
        ("include/sql/sales/silver/sales.sql", "from ", "form "),
    ]
    for edit in edits:
        scene.edit(*edit)
    write_dags(scene.project)
    for dag in (SALES, SALES, SALES_SILVER):
        assert summary(scene.trigger(dag)) == [(dag, "manual", "failed")]
    assert [each.partition(": include")[0] for each in alerts(scene)] == [
        f"{SALES}: fetch failed",
        f"{SALES_SILVER}: plan failed",
    ]

    scene.stock("apple,north,1")
    assert [(run["dag_id"], run["state"]) for run in scene.trigger(INGEST)] == [
        (dag, "success") for dag in (INGEST, SILVER, GOLD, SERVE)
    ]
    assert scene.served_shops() == {"north": {"apple": 1}}
    assert scene.api.listing("/importErrors", "import_errors") == []


def test_a_rollback_from_the_command_line_reaches_airflow_and_the_trigger_form_resumes(scene, stocked_twice):
    assert "Told Airflow" in scene.command("rollback", GOLD, "--to", "1").stderr
    assert set(summary(scene.settle())) == {(SERVE, "asset_triggered", "success")}
    events = {each["name"]: each["extra"] for each in scene.api.listing("/assets/events", "asset_events")}
    assert events["serving_control/current"]["publish_id"] == scene.control["publish_id"]
    [idle] = scene.trigger(GOLD)
    assert (idle["state"], "held until" in scene.log(idle, "plan", 1)) == ("failed", True)
    assert scene.served_shops() == {"north": {"apple": 1}}
    scene.trigger("watch_freshness")  # only Airflow has the webhook's connection
    assert [each.partition(",")[0] for each in alerts(scene) if GOLD in each] == [f"{GOLD}: rolled back to release 1"]

    with browser_page() as page:
        log_in(page, scene)
        page.goto(f"{scene.api.url}/dags/{GOLD}")
        page.get_by_test_id("trigger-dag-button").click()
        page.locator("#element_action input").first.fill("resume")
        page.keyboard.press("Enter")
        scene.mark()
        page.get_by_test_id("trigger-dag-submit").click()
        scene.airflow.wait_until(scene.new_runs, "the run")
    assert [run["dag_id"] for run in scene.settle()] == [GOLD, SERVE]
    assert scene.served_shops() == {"north": {"apple": 2}}


def test_the_trigger_form_does_dry_runs_and_refuses_a_wrong_order_without_an_alert(scene, stocked_twice):
    [run] = scene.trigger(INGEST, action="rollback", to_release=1, dry_run=True)
    assert "would go back to release 1" in scene.log(run, "fetch", 1)
    [run] = scene.trigger(INGEST, action="rollback", to_release=99)
    assert (run["state"], scene.api.tasks(run)["fetch"]["try_number"]) == ("failed", 1)
    assert (scene.status(INGEST).state, alerts(scene)) == ("fresh", [])


def test_airflows_own_backfill_fetches_each_runs_interval_and_nothing_else(scene):
    with closing(sqlite3.connect(scene.root / "till.db")) as till, till:
        till.executemany("insert into days values (?)", [(f"2024-01-{day:02}",) for day in range(1, 31)])
    scene.mark()
    span = {"from_date": "2024-01-11T00:00:00Z", "to_date": "2024-01-13T00:00:00Z"}
    scene.api.call("POST", "/backfills", json={"dag_id": "ingest_till", "max_active_runs": 3, **span})
    assert summary(scene.settle()) == [("ingest_till", "backfill", "success")] * 3
    assert [day.day for (day,) in scene.rows("select day from bronze.till order by day")] == [10, 11, 12]


def test_clearing_a_rollback_does_not_make_it_again(scene, stocked_twice):
    rollback, *_ = scene.trigger(INGEST, action="rollback", to_release=1)
    assert scene.served_shops() == {"north": {"apple": 1}}
    assert scene.states(rollback)["notify"] == "skipped"
    scene.stock("apple,north,2", file="good.csv")
    scene.trigger(INGEST, action="resume")
    scene.api.call("POST", f"/dags/{INGEST}/dagRuns/{quote(rollback['dag_run_id'])}/clear", json={"dry_run": False})
    scene.settle()
    assert "does not repeat it" in scene.log(rollback, "fetch", 2)
    assert (scene.served_shops(), scene.status(INGEST).state) == ({"north": {"apple": 2}}, "fresh")


def test_the_backfill_tab_starts_nothing_that_would_ignore_its_dry_run(scene):
    scene.mark()
    with browser_page() as page:
        log_in(page, scene)
        page.goto(f"{scene.api.url}/dags/ingest_till")
        page.get_by_test_id("trigger-dag-button").click()
        page.get_by_text("Backfill", exact=True).click()
        for day in ("2024/01/21", "2024/01/22"):
            page.get_by_text("Select date and time").first.click()
            field = page.locator("input[placeholder='YYYY/MM/DD']:visible")
            field.fill(day)
            page.get_by_text("Date Range").click()
            field.wait_for(state="hidden")
        page.locator("[id='switch:element_dry_run']").click()
        page.get_by_role("button", name="Run Backfill").click()
        page.get_by_text("Nothing was started").wait_for()
        assert scene.new_runs() == []
        page.get_by_text("Override parameters on existing runs", exact=True).click()
        page.get_by_role("button", name="Run Backfill").click()
        scene.airflow.wait_until(lambda: len(scene.new_runs()) == 2, "the backfill")
    assert ["would fetch" in scene.log(run, "fetch", 1) for run in scene.settle()] == [True, True]
    assert scene.status("ingest_till").release == 0


def test_a_doubted_delivery_is_accepted_in_the_name_of_whoever_triggers_it(scene):
    for count in (100, 3):
        scene.drop("staff/all.csv", "\n".join(["id", *map(str, range(count))]))
        [run] = scene.trigger("ingest_staff")
    assert (run["state"], scene.states(run)["notify"]) == ("failed", "failed")
    assert "with the action 'accept' and the delivery 2" in alerts(scene)[0]
    assert scene.rows("select count(*) from bronze.staff") == [(100,)]
    assert summary(scene.trigger("ingest_staff", action="accept", delivery=2)) == [
        ("ingest_staff", "manual", "success")
    ]
    assert scene.rows("select count(*) from bronze.staff") == [(3,)]
    assert f"accepted by {scene.api.username}" in scene.command("history", "ingest_staff").stdout


def test_a_doubted_build_is_a_failed_run_until_the_trigger_form_accepts_it(scene, stocked_twice):
    model, check = "include/sql/shop/gold/items.sql", "{key: [item], checks: [row_count_change: {max_rise: 0}]}"
    scene.edit(model, "key: [item]", check)
    scene.stock("fig,north,4", file="figs.csv")
    assert summary(scene.trigger(INGEST))[-1] == (GOLD, "asset_triggered", "failed")
    [doubt] = re.findall(r"the action 'accept' and the doubt (\S+)\.$", alerts(scene)[0])
    assert [run["dag_id"] for run in scene.trigger(GOLD, action="accept", doubt=doubt)] == [GOLD, SERVE]
    assert scene.served_shops()["north"]["fig"] == 4


def test_a_scheduler_that_is_killed_in_mid_run_finishes_it_after_a_restart(scene, stocked_twice):
    scene.stock("apple,north,3")
    before, processes = scene.control, scene.airflow.processes
    scene.mark()
    scene.api.trigger(INGEST)
    scene.airflow.wait_until(lambda: scene.status(SILVER).state == "building", "silver to start")
    scheduler = psutil.Process(processes._running["scheduler"].pid)
    for process in [scheduler, *scheduler.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    processes._running["scheduler"].wait()
    assert "If that run died, the next one starts over" in scene.status(SILVER).reasons[0]
    assert scene.served_shops() == {"north": {"apple": 2}}

    processes.start("scheduler", "-m", "headwater.orchestration.local.scheduler")
    assert {run["state"] for run in scene.settle()} == {"success"}
    assert (scene.served_shops(), scene.control["sequence"]) == (
        {"north": {"apple": 3}},
        before["sequence"] + 1,
    )
