"""What a browser is shown by a real Airflow, which is served under a prefix."""

import re
import secrets
from urllib.parse import quote

import httpx
import jwt
import pytest

from headwater.orchestration.rendering.dag_files import write_dags
from tests.browser import browser_page
from tests.orchestration.scheduled import NEVER, Scheduled, log_in
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.airflow

SECRET = secrets.token_urlsafe(64)
SETTINGS = {
    "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer,stranger:",
    "AIRFLOW__API_AUTH__JWT_SECRET": SECRET,
}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Gold has one release, and silver's second has failed a check."""
    scene = Scheduled(tmp_path_factory.mktemp("screens")).become_shop()
    scene.edit("include/sources/shop.yaml", "0 * * * *", NEVER)
    for cron in ("0 * * * *", "*/15 * * * *"):
        scene.edit("headwater.yaml", cron, NEVER)
    rejected = (f"bad{number},north,x" for number in range(7))
    scene.edit("include/sources/shop.yaml", "key: [item]", "key: [item]\n    max_rejected_share: 1")
    scene.stock(*rejected, "apple,north,1", "secret,south,3")
    with scene.under_airflow(prefix="/team/air", settings=SETTINGS):
        scene.trigger(INGEST)
        scene.stock(*(f"gem{n},north,{1000 + n}" for n in range(8)), "=1+1,north,5000", file="gems.csv")
        scene.failed_run = scene.trigger(INGEST)[-1]
        yield scene


@pytest.fixture(scope="module")
def admins_page(scene):
    with browser_page() as page:
        log_in(page, scene)
        yield page


@pytest.fixture
def page(admins_page):
    yield admins_page
    assert admins_page.faults == []


def task_page(scene, run, task):
    return f"{scene.api.url}/dags/{run['dag_id']}/runs/{quote(run['dag_run_id'])}/tasks/{task}"


def test_a_failed_checks_log_has_its_rule_no_traceback_and_a_link_to_all_its_rows(scene, page):
    log = scene.log(scene.failed_run, "items", 1)
    assert "select item, shop, price from bronze.items" in log
    assert ("error_detail" in log, "Traceback" in log) == (False, False)

    page.goto(task_page(scene, scene.failed_run, "items"))
    page.get_by_text("The rule: price < 1000 must hold").first.wait_for()
    page.goto(page.locator("a[href*='headwater/?table=']").get_attribute("href"))
    failing = page.get_by_role("region", name="Rows that fail a check")
    failing.wait_for()
    assert failing.locator("td:nth-child(4)").all_inner_texts() == ["5000", *map(str, range(1007, 999, -1))]


def test_the_dashboard_leads_to_the_log_and_the_tasks_tab_to_the_failing_rows(scene, page):
    page.goto(f"{scene.api.url}/")
    page.get_by_role("link", name="Headwater").first.click()
    frame = page.frame_locator("iframe")
    assert frame.locator(".tile strong").first.inner_text() == "1 to look at"
    assert scene.control["publish_id"] in frame.get_by_role("region", name="Publications").inner_text()
    assert frame.get_by_role("button", name="Market").count() == 0

    frame.get_by_role("link", name="Log").click()
    page.get_by_text("failed on 9 rows").first.wait_for()
    assert page.url.startswith(f"{scene.api.url}/dags/{SILVER}/runs/")
    page.locator("a[href$='headwater_task']").click()
    with page.expect_download() as download:
        frame.get_by_role("button", name="All of them as CSV").click()
    assert download.value.path().read_text().splitlines()[1] == "price < 1000,'=1+1,north,5000.0"


def test_a_dags_tab_lists_its_releases_follows_dark_mode_and_keeps_its_view(scene, page):
    page.goto(f"{scene.api.url}/dags/{GOLD}/plugin/headwater_dag")
    frame = page.frame_locator("iframe")
    assert frame.get_by_role("region", name="Releases").locator("td:first-child").inner_text() == "1"
    assert f"{SILVER} failed" in frame.get_by_role("alert").inner_text()
    frame.get_by_role("button", name="gold.items").first.click()
    page.evaluate("localStorage.setItem('theme', 'dark')")
    page.reload()
    assert "secret" in frame.get_by_role("region", name="Sample rows").inner_text()
    assert frame.locator("body").evaluate("body => getComputedStyle(body).backgroundColor") == "rgb(15, 22, 29)"

    frame.get_by_role("alert").get_by_role("button", name=SILVER).click()
    page.evaluate("history.back()")
    frame.get_by_role("region", name="Sample rows").wait_for()
    frame.get_by_role("alert").get_by_role("button", name=SILVER).click()
    page.reload()
    assert f"A rollback of {GOLD} takes" in frame.get_by_role("region", name="Releases").inner_text()


def test_a_task_has_its_sql_in_its_docs_and_the_watch_has_docs(scene, page):
    for path, button, words in (
        (f"{GOLD}/tasks/items", "Documentation", "from silver.items"),
        ("watch_freshness", "Dag Docs", "notices what no run"),
    ):
        page.goto(f"{scene.api.url}/dags/{path}")
        page.get_by_role("button", name=button, exact=True).click()  # Airflow's own "Docs" is there sooner
        page.get_by_role("dialog").get_by_text(words).first.wait_for()


def test_all_rejected_rows_of_a_file_can_be_seen_and_saved(scene, page):
    page.goto(f"{scene.api.url}/headwater/?dag={INGEST}")
    page.get_by_role("button", name="Show its 7 rows").first.click()
    page.get_by_text("7 of 7 rows").wait_for()
    with page.expect_download() as download:
        page.get_by_role("button", name="All of them as CSV").click()
    assert [line.partition(",")[0] for line in download.value.path().read_text().splitlines()[1:]] == list("2345678")


def test_asset_events_say_what_changed_and_why(scene):
    events = {each["name"]: each["extra"] for each in scene.api.listing("/assets/events", "asset_events")}
    told = [events["gold.items"][each] for each in ("added", "changed", "removed", "cause", "files")]
    assert told == [2, 0, 0, "asset_triggered", ["items/items.csv"]]
    assert events["serving_control/current"]["changed"] == ["north", "south"]
    assets = {each["name"]: each for each in scene.api.listing("/assets", "assets")}
    assert assets["silver.items"]["extra"]["checks"] == "price < 1000 must hold"


def test_the_form_names_its_runs_refuses_nonsense_and_a_dry_runs_answer_is_in_the_open(scene, page):
    page.goto(f"{scene.api.url}/dags/{SERVE}")
    page.get_by_test_id("trigger-dag-button").click()
    page.locator("#element_action input").first.fill("rollback")
    page.keyboard.press("Enter")
    scene.mark()
    page.get_by_test_id("trigger-dag-submit").click()
    page.get_by_role("status").get_by_text("a rollback needs 'To release'").first.wait_for()

    def refusal(visitor, dag, **form):
        request = {"data": {"logical_date": None, "conf": form}, "headers": {"Origin": scene.api.url}}
        return visitor.request.post(f"{scene.api.url}/api/v2/dags/{dag}/dagRuns", **request).json()["detail"]

    for dag, form, reason in (
        (GOLD, {"action": "rollback", "to_release": 99}, "has no release 99. It keeps 1"),
        (GOLD, {"action": "resume"}, "is not held"),
        (GOLD, {"action": "accept", "doubt": "gold.items/1"}, "is not doubted"),
        (GOLD, {"models": "gold.itmes"}, "Did you mean 'gold.items'"),
        (INGEST, {"action": "backfill", "from": "2024-02-01", "to": "2024-01-01"}, "is empty"),
        (INGEST, {"action": "withdraw", "delivery": 5}, "does not wait"),
        (INGEST, {"action": "accept"}, "needs `delivery`"),
        (INGEST, {"full_refresh": True, "table": "itmes"}, "has no table 'itmes'"),
    ):
        assert reason in refusal(page, dag, **form)
    with page.context.browser.new_page() as stranger:
        assert "release" not in refusal(stranger, GOLD, action="rollback", to_release=99)
    assert scene.new_runs() == []

    page.goto(f"{scene.api.url}/dags/{GOLD}")
    page.get_by_test_id("trigger-dag-button").click()
    page.locator("#element_models").fill("gold.items")
    page.locator("[data-scope=switch][data-part=control]").last.click()
    page.get_by_test_id("trigger-dag-submit").click()
    page.get_by_text("would rebuild gold.items").or_(page.get_by_text("dry_run_rerun_models")).first.wait_for()

    [run] = scene.trigger(GOLD, action="rollback", to_release=1, days=3, dry_run=True)
    assert (run["dag_run_id"].partition("__")[0], run["state"]) == ("dry_run_rollback_to_1", "success")
    page.goto(task_page(scene, run, "plan"))
    page.get_by_text("would go back to release 1").first.wait_for(state="visible")


def test_rows_need_the_right_to_edit_and_no_route_answers_without_a_login(scene, page):
    from headwater.orchestration.dashboard import app

    asked = "?kind=table&name=silver.items&table=silver.items"
    addresses = {route.path: f"{scene.api.url}/headwater{route.path}{asked}" for route in app.routes}
    for address in addresses.values():
        assert httpx.get(address, headers={"Authorization": "Bearer wrong"}, trust_env=False).status_code in (401, 403)

    def answers(visitor):
        return [visitor.request.get(address).status for address in addresses.values()]

    assert list(addresses) == ["/", "/plotly.js", "/contents", "/failing.csv", "/rejected.csv"]
    with page.context.browser.new_page() as visitor:
        assert answers(visitor) == [401] * 5
        log_in(visitor, scene, "viewer")
        assert answers(visitor) == [200, 200, 403, 403, 403]
        visitor.goto(f"{scene.api.url}/headwater/?table=gold.items")
        visitor.get_by_text("Your login may not see this.").wait_for()
        assert ("from silver.items" in visitor.inner_text("main"), "secret" in visitor.content()) == (True, False)
    with page.context.browser.new_page() as visitor:
        token = visitor.request.post(f"{scene.api.url}/auth/token", data=scene.login_of("stranger")).json()
        visitor.set_extra_http_headers({"Authorization": f"Bearer {token['access_token']}"})
        assert [visitor.goto(each).status for each in addresses.values()] == [403] * 5
        assert "Your login may not see this." in visitor.inner_text("body")


def test_an_expired_login_is_told_so_in_words(scene, page):
    [cookie] = [each for each in page.context.cookies() if each["name"] == "_token"]
    claims = jwt.decode(cookie["value"], options={"verify_signature": False})
    expired = jwt.encode(claims | {"exp": claims["iat"] - 3600}, SECRET, "HS512")
    with page.context.browser.new_page() as visitor:
        visitor.context.add_cookies([cookie | {"value": expired}])
        visitor.goto(f"{scene.api.url}/headwater/")
        assert visitor.inner_text("body").startswith("You are not logged in, or your login has expired.")


def test_a_new_source_with_a_typo_is_an_import_error(scene):
    scene.write("include/sources/till.yaml", "type: files\ndescripton: The till.")
    write_dags(scene.project)

    def errors():
        return [each["stack_trace"] for each in scene.api.listing("/importErrors", "import_errors")]

    scene.airflow.wait_until(errors, "the import error")
    assert re.search(r"include/sources/till.yaml:2: .*'description'", errors()[0])


def test_the_events_and_logs_of_a_rollback_and_a_resume_say_what_went_and_came(scene, page):
    def event_of(run):
        events = scene.api.listing("/assets/events", "asset_events")
        return next(each["extra"] for each in events if each["source_run_id"] == run["dag_run_id"])

    scene.remove("include/sources/till.yaml")
    rollback = scene.trigger(INGEST, action="rollback", to_release=1)[0]
    assert [event_of(rollback)[each] for each in ("to_release", "withdrawn_files")] == [1, ["items/gems.csv"]]
    held = scene.trigger(INGEST)[0]
    page.goto(task_page(scene, held, "fetch"))
    page.get_by_text("or the action resume in its trigger form").first.wait_for()

    scene.stock("fig,north,4", file="figs.csv")
    resume = scene.trigger(INGEST, action="resume")[0]
    assert event_of(resume)["files"] == ["items/figs.csv"]
    marts = [
        each["extra"] for each in scene.api.listing("/assets/events", "asset_events") if each["name"] == "marts.shelves"
    ]
    assert sorted((each["rows"], each["added"]) for each in marts) == [(2, 2), (3, 1)]
