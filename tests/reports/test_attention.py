"""Status, the watch, the dashboard and the colour of a run agree on what needs attention."""

import pytest

from headwater.dashboard.operations import read_operations
from headwater.errors import HeadwaterError
from headwater.ledger.intent import Build, Run
from headwater.orchestration.rendering.dag_files import render_all
from headwater.privacy.marks import marks_of
from headwater.reports.attention import with_attention
from headwater.reports.failing import read_failing
from headwater.reports.watch import watch
from headwater.running.runner import make_step, run_step
from tests.workspace import GOLD, INGEST, SERVE, SILVER, Workspace

pytestmark = pytest.mark.long


def is_red(shop, dag, run_id):
    """As Airflow would run it."""
    left_out, outcomes = set(), []
    for task in shop.project.unit(dag).tasks if dag in shop.project.units else ["fetch"]:
        if task in left_out:
            continue
        try:
            step = make_step(shop.project, shop.services, dag, task, Run(run_id, "scheduled", Build(), False, True))
            outcomes.append(outcome := with_attention(step, run_step(step)))
        except HeadwaterError:
            return True
        if outcome.is_skipped and task == step.unit.first_task:
            break
        left_out.update(outcome.skips)
    return any(each.attention for each in outcomes)


def troubled(shop):
    """By DAG its state, once all three have been seen to agree."""
    project, services = shop.project, shop.services
    shown = read_operations(project, services, is_offline=True)["units"]
    views = [
        {each.unit: each.state for each in shop.statuses() if each.needs_attention},
        {each.unit: each.state for each in watch(project, services, is_offline=True) if each.needs_attention},
        {each["unit"]: each["state"] for each in shown if each["needs_attention"]},
    ]
    assert views == [views[0]] * 3
    return views[0]


def refuse_a_file(shop):
    shop.drop("items/other.csv", "colour,size\nred,1")


def hold_a_source(shop):
    shop.act(INGEST, "rollback", to_release=1)


def hold_a_root(shop):
    shop.stock("apple,north,0", file="free.csv")
    shop.run(INGEST)


def fail_a_mart(shop):
    shop.edit("include/sql/shop/marts/shelves.sql", "key: [item]", "{key: [item], checks: [expect: price < 2]}")


def break_a_source(shop):
    shop.edit("include/sources/shop.yaml", "schedule:", "schedul:")


@pytest.mark.parametrize(
    ("spoil", "dag", "state"),
    [
        (refuse_a_file, INGEST, "refused"),
        (hold_a_source, INGEST, "held"),
        (hold_a_root, SERVE, "held"),
        (fail_a_mart, SERVE, "failed"),
        (break_a_source, INGEST, "broken"),
    ],
)
def test_a_trouble_shows_everywhere_for_as_long_as_it_lasts(stocked, spoil, dag, state):
    spoil(stocked)
    assert [is_red(stocked, dag, run_id) for run_id in ("first", "second")] == [True, True]
    assert troubled(stocked)[dag] == state
    assert stocked.status(dag).release >= 1


def test_a_refusal_ends_with_its_file_and_idle_runs_are_quiet(stocked):
    refuse_a_file(stocked)
    assert is_red(stocked, INGEST, "refused")
    stocked.stock("fig,north,4", file="good.csv")
    assert is_red(stocked, INGEST, "with a good file")
    assert stocked.rows("select price from bronze.items where item = 'fig'") == [(4,)]
    stocked.remove("data/inbox/items/other.csv")
    stocked.run()
    assert [is_red(stocked, dag, "idle") for dag in (INGEST, SILVER, GOLD, SERVE)] == [False] * 4
    assert troubled(stocked) == {}


def test_a_source_that_never_ran_is_late_once_its_file_waits(shop):
    shop.edit("include/sources/shop.yaml", "schedule:", "freshness: 1 hour\noptional: true\nschedule:")
    assert troubled(shop) == {}
    shop.stock("apple,north,1")
    assert troubled(shop) == {INGEST: "late"}


def test_examples_that_nobody_touched_raise_nothing(tmp_path, wait):
    project = Workspace(tmp_path)
    assert troubled(project) == {}
    project.run()
    wait(days=30)
    assert troubled(project) == {}


def test_a_new_source_with_a_typo_is_an_import_error(shop):
    shop.write("include/sources/till.yaml", "type: files\ndescripton: The till.")
    assert "include/sources/till.yaml" in render_all(shop.project)["monitoring/project_mistakes.py"]
    shop.remove("include/sources/till.yaml")
    assert "monitoring/project_mistakes.py" not in render_all(shop.project)


@pytest.mark.every_engine
def test_a_failed_check_gives_its_rule_its_count_and_its_worst_rows_and_keeps_them_all(stocked):
    stocked.stock(*(f"gem{n},north,{1000 + n * 7 % 10}" for n in range(10)), file="gems.csv")
    message = str(stocked.attempt()[SILVER, "items"])
    assert "failed on 10 rows.\n    The rule: price < 1000 must hold. The worst:" in message
    assert "gem7" in message.splitlines()[2]
    assert "headwater failing silver.items" in message
    with stocked.transaction() as db:
        rows = read_failing(db, stocked.project, stocked.services, "silver.items", marks_of(stocked.project))
    assert [row["price"] for row in rows] == list(range(1009, 999, -1))


@pytest.mark.every_engine
@pytest.mark.parametrize("layer", ["gold", "marts"])
@pytest.mark.parametrize("severity", ["error", "warning"])
def test_the_failing_rows_of_a_new_model_and_of_a_warning_can_be_listed(stocked, layer, severity):
    header = f"{{key: [item], checks: [{{expect: price < 2, severity: {severity}}}]}}"
    stocked.write(f"include/sql/shop/{layer}/new.sql", f"/* {header} */ select item, price from gold.items")
    stocked.attempt()
    with stocked.transaction() as db:
        rows = read_failing(db, stocked.project, stocked.services, f"{layer}.new", marks_of(stocked.project))
    assert [(row["item"], row["price"]) for row in rows] == [("plum", 3), ("pear", 2)]


def test_a_lost_warehouse_needs_attention_until_it_is_built_again(stocked):
    stocked.remove("data/warehouse.duckdb")
    assert troubled(stocked) == {INGEST: "damaged"}
    stocked.run()
    assert troubled(stocked) == {}


def test_a_failed_check_of_a_mart_is_counted_as_failed(stocked):
    fail_a_mart(stocked)
    stocked.attempt()
    checks = read_operations(stocked.project, stocked.services, is_offline=True)["checks"]
    assert [(each["table_name"], each["check_name"]) for each in checks if each["outcome"] == "failed"] == [
        ("marts.shelves", "price < 2")
    ]
    assert stocked.command("failing", "marts.shelves", "--format", "csv").stdout.splitlines()[1:] == [
        "price < 2,plum,south,3.0",
        "price < 2,pear,north,2.0",
    ]
