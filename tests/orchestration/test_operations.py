"""Two small domains under a real scheduler: branches, alerts, and a mistake in one of them."""

import pytest

from headwater.orchestration.rendering import write_dags
from tests.orchestration.scheduled import NEVER, Scheduled, summary
from tests.standins.web import web_site
from tests.workspace import GOLD, INGEST, SERVE, SHOP, SILVER

pytestmark = pytest.mark.airflow

SALES, SALES_SILVER = "ingest_sales", "transform_sales_silver"


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    scene = Scheduled(tmp_path_factory.mktemp("operations")).without("stoxx")
    for path, text in SHOP.items():
        scene.write(path, text.replace("0 * * * *", NEVER))
    scene.edit("include/sources/sales.yaml", "20 * * * *", NEVER)
    for cron in ("0 * * * *", "*/15 * * * *"):
        scene.edit("headwater.yaml", cron, NEVER)
    scene.edit("headwater.yaml", "retry_delay_seconds: 30", "retry_delay_seconds: 1")
    scene.use(alerts={"connection": "chat"})
    with web_site() as scene.webhook:
        chat = f"connections: [{{conn_id: chat, conn_type: slackwebhook, conn_password: '{scene.webhook.url}/hook'}}]"
        scene.edit("airflow_settings.yaml", "connections: []", chat)
        with scene.under_airflow():
            yield scene


def alerts(scene):
    texts = scene.webhook.texts
    scene.webhook.requests.clear()
    return texts


def sell(scene, *rows):
    scene.drop("sales/today.csv", "\n".join(["product,price,quantity", *rows]))
    return scene.trigger(SALES)


def test_the_watch_notices_a_source_that_never_ran_once(scene):
    for _ in range(2):
        assert summary(scene.trigger("watch_freshness")) == [("watch_freshness", "manual", "success")]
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
    for path, old, new in edits:
        scene.edit(path, new, old)
