"""Builds that wait for a person: the check `restated`, and `row_count_change`."""

import json
import re
from datetime import timedelta

import pytest

from headwater import clock
from headwater.errors import ActionError, DataError
from headwater.releases import form
from headwater.reports.check import check_project
from tests.workspace import GOLD, INGEST, SERVE

DAG, SOURCE, MODEL = "transform_till_silver", "ingest_till", "include/sql/till/silver/days.sql"
DAYS = """
    /*
    key: [day]
    checks:
      - restated: {date: day, older_than: 10 days, max_change: 0.01}
    */
    select day, revenue, note from bronze.till where revenue >= 0
"""


@pytest.fixture
def till(shop):
    """January, with a revenue of 1 on each day but the 2nd."""
    shop.remove("include")
    shop.write(
        "include/sources/till.yaml",
        """
        {type: files, description: Sold., schedule: "0 * * * *", tables: {till: {
          folder: till, key: [day], columns: {day: date, revenue: double, note: text}}}}
        """,
    )
    shop.write(MODEL, DAYS)
    deliver(shop, *(f"2024-01-{day:02},1," for day in range(1, 32) if day != 2))
    return shop


def deliver(till, *rows):
    till.drop("till/days.csv", "\n".join(["day,revenue,note", *rows]))
    return till.run()


def doubt_from(action, *arguments, **options):
    with pytest.raises(DataError, match="headwater accept") as raised:
        action(*arguments, **options)
    return re.search(r"headwater accept (\S+)", str(raised.value))[1], str(raised.value)


def revenue_on(till, day):
    return till.rows(f"select revenue from silver.days where day = '2024-01-{day:02}'")[0][0]


@pytest.mark.every_engine
@pytest.mark.parametrize(
    "promise", ["", "incremental: {date: day, look_back: {bronze.till: 0 days}}"], ids=["full", "part"]
)
def test_a_restatement_waits_until_it_is_accepted(till, promise):
    till.edit(MODEL, "key: [day]", f"key: [day]\n{promise}")
    deliver(till, "2024-01-21,5,", "2024-01-05,1.01,")
    rows = ["2024-01-20,10,", "2024-01-02,1,", "2024-01-03,-1,", "2024-01-04,1,late"]
    name, message = doubt_from(deliver, till, *rows)
    assert "4 rows with a day before 2024-01-21 would differ (1 added, 2 changed, 1 removed)" in message
    assert "such as\n    day=2024-01-20: revenue 1 → 10\n" in message
    assert (revenue_on(till, 20), till.status(DAG).state) == (1, "doubted")
    assert doubt_from(till.run)[0] == name

    assert "day=2024-01-20" in till.act(DAG, "accept", doubt=name, is_dry_run=True)[DAG, "plan"].message
    assert "ann accepted" in till.act(DAG, "accept", doubt=f"{name}.", by="ann")[DAG, "days"].message
    assert (revenue_on(till, 20), till.status(DAG).state) == (10, "fresh")
    [kept] = json.loads(till.services.stage.read(f"{DAG}/accepted.json"))
    assert (kept["by"], "(1 added, 2 changed, 1 removed)" in kept["doubt"]["evidence"]) == ("ann", True)
    assert "1 → 10" not in kept["doubt"]["evidence"], "the stage keeps it for good, so it has no values"


def test_correcting_the_input_ends_the_doubt(till):
    name, _ = doubt_from(deliver, till, "2024-01-05,10,")
    deliver(till, "2024-01-05,1,")
    assert till.status(DAG).state == "fresh"
    with pytest.raises(ActionError, match="is not doubted, or no longer"):
        till.act(DAG, "accept", doubt=name)


def test_an_acceptance_is_for_that_change_alone_and_only_once(till):
    name, _ = doubt_from(deliver, till, "2024-01-05,10,")
    till.drop("till/days.csv", "day,revenue,note\n2024-01-05,100,")
    till.tasks(SOURCE)
    assert doubt_from(till.act, DAG, "accept", doubt=name)[0] != name
    assert revenue_on(till, 5) == 1

    deliver(till, "2024-01-05,10,", "2024-01-31,2,")
    assert revenue_on(till, 5) == 10
    till.act(DAG, "rollback", to_release=1)
    assert doubt_from(till.act, DAG, "resume")[0] == name
    assert revenue_on(till, 5) == 1


@pytest.mark.long
def test_a_cleared_acceptance_accepts_nothing_new(till):
    name, _ = doubt_from(deliver, till, "2024-01-05,10,")
    till.dag_run(DAG, "by_ann", "accept", doubt=name)
    doubt_from(deliver, till, "2024-01-05,1,")
    assert "does not repeat it" in till.dag_run(DAG, "by_ann", "accept", doubt=name).message
    assert revenue_on(till, 5) == 10


@pytest.mark.every_engine
def test_a_restored_warehouse_does_not_ask_again(till, backups):
    backup = backups.take()
    till.act(DAG, "accept", doubt=doubt_from(deliver, till, "2024-01-05,10,")[0])
    backups.restore(backup)
    till.run()
    assert revenue_on(till, 5) == 10


def test_a_rollback_from_upstream_passes(till):
    till.act(DAG, "accept", doubt=doubt_from(deliver, till, "2024-01-05,10,")[0])
    till.act(SOURCE, "rollback", to_release=1)
    assert revenue_on(till, 5) == 1


@pytest.mark.long
def test_rows_that_continue_the_table_are_no_restatement_and_a_future_date_ages_none(till):
    today = clock.now().date()
    deliver(till, "2024-02-01,1,", f"{today - timedelta(3)},1,", "2999-01-01,1,")
    deliver(till, f"{today - timedelta(3)},2,")
    assert till.rows("select sum(revenue) from silver.days") == [(34,)]


@pytest.mark.long
@pytest.mark.parametrize(
    ("settings", "row", "is_doubted"),
    [
        ("max_share: 0.1", "2024-01-05,1.1,", False),
        ("max_share: 0.1", "2024-01-05,1.2,", True),
        ("max_share: 0.1", "2024-01-05,1,late", True),
        ("columns: [revenue]", "2024-01-05,1,late", False),
        ("columns: [revenue]", "2024-01-05,1.000001,", True),
        ("allow_new_rows: true", "2024-01-02,1,", False),
        ("allow_new_rows: true", "2024-01-05,-1,", True),
    ],
)
def test_the_settings_say_what_counts(till, settings, row, is_doubted):
    till.edit(MODEL, "max_change: 0.01", settings)
    till.drop("till/days.csv", f"day,revenue,note\n{row}")
    assert isinstance(till.attempt()[DAG, "days"], DataError) == is_doubted


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new", "evidence"),
    [
        ("day, revenue,", "day, revenue * 10 as revenue,", "19 rows"),
        ("day, revenue,", "day, cast(revenue * 10 as bigint) as revenue, 1 as one,", "revenue 1 → 10"),
        ("day, revenue,", "day, revenue * 10 as income,", "it loses the column revenue"),
        ("day, revenue,", "day, cast(revenue as text) as revenue,", "revenue was double and is text"),
        ("key: [day]", "key: [day, revenue]", "its key changed"),
    ],
)
def test_an_edit_restates_too(till, old, new, evidence):
    till.edit(MODEL, old, new)
    assert evidence in doubt_from(till.run)[1]
    assert till.command("accept", "silver.days").returncode == 0
    assert till.status(DAG).state == "fresh"


@pytest.mark.parametrize(
    ("new", "message"), [("date: revenue", "needs a date or a timestamp"), ("date: Day", "Did you mean 'day'?")]
)
def test_a_mistake_in_it_is_found_without_data(till, new, message):
    till.edit(MODEL, "date: day", new)
    [problem] = check_project(till.project, till.project.profile("local")).problems
    assert (problem.line, message in problem.message) == (4, True)


@pytest.mark.long
@pytest.mark.every_engine
@pytest.mark.parametrize(("dag", "model"), [(GOLD, "gold/items"), (SERVE, "marts/shelves")])
def test_a_change_in_the_row_count_can_be_accepted_from_the_trigger_form(stocked, dag, model):
    stocked.edit(
        f"include/sql/shop/{model}.sql", "key: [item]", "{key: [item], checks: [row_count_change: {max_rise: 0.1}]}"
    )
    stocked.run()
    stocked.stock("fig,north,4", file="more.csv")
    name, message = doubt_from(stocked.run, INGEST)
    assert ("3 rows became 4" in message, "fig" in stocked.served_shops()["north"]) == (True, False)
    stocked.run(dag, intent=form.intent_of({"action": "accept", "doubt": name}, is_by_hand=True, user="ann"))
    assert stocked.served_shops()["north"]["fig"] == 4


@pytest.mark.long
def test_a_rollback_lets_through_nothing_but_what_it_takes_back(till):
    deliver(till, "2024-01-31,2,")
    till.edit(MODEL, "day, revenue,", "day, revenue * 10 as revenue,")
    doubt_from(till.run)
    doubt_from(till.act, SOURCE, "rollback", to_release=1)
    assert revenue_on(till, 5) == 1


@pytest.mark.long
@pytest.mark.parametrize("its_layer_stays", [False, True])
def test_a_table_that_moves_to_another_domain_is_still_compared(till, its_layer_stays):
    doubt_from(deliver, till, "2024-01-05,10,")
    till.move("include/sql/till", "include/sql/works")
    if its_layer_stays:  # and releases first, without the table
        till.write("include/sql/till/silver/other.sql", "/* key: [day] */ select day from bronze.till")
    doubt_from(till.run)
    assert revenue_on(till, 5) == 1
    till.move("include/sql/works/silver/days.sql", MODEL)
    doubt_from(till.run)
    assert revenue_on(till, 5) == 1


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new"),
    [("revenue, note", "revenue, note as remark"), (">= 0", ">= 0 and day > date '2024-01-25'")],
    ids=["a renamed column", "a row count"],
)
def test_a_doubt_that_lists_no_rows_still_stands_for_them(till, old, new):
    till.edit(MODEL, "max_change: 0.01}", "max_change: 0.01}\n    severity: warning" if "day" in new else "}")
    till.edit(MODEL, "checks:", "checks:\n  - row_count_change: {max_drop: 0.5}")
    till.edit(MODEL, old, new)
    name, _ = doubt_from(till.run)
    till.drop("till/days.csv", "day,revenue,note\n2024-01-30,999,")
    till.tasks(SOURCE)
    assert doubt_from(till.act, DAG, "accept", doubt=name)[0] != name


@pytest.mark.long
def test_a_restore_revives_no_acceptance_that_a_later_one_has_replaced(till, backups):
    backup = backups.take()
    for revenue in (10, 1):
        till.act(DAG, "accept", doubt=doubt_from(deliver, till, f"2024-01-05,{revenue},")[0])
    doubt_from(deliver, till, "2024-01-05,10,")
    backups.restore(backup)
    doubt_from(till.run)


@pytest.mark.long
def test_two_doubts_in_a_layer_are_accepted_in_turn(till):
    till.write(MODEL.replace("days", "copy"), DAYS)
    till.run()
    doubt_from(deliver, till, "2024-01-05,10,")
    assert till.command("accept", "silver.days").returncode == 1
    status = till.status(DAG)
    assert (status.state, [each.partition(":")[0] for each in status.reasons]) == ("doubted", ["copy"])
    assert (till.command("accept", "silver.copy").returncode, revenue_on(till, 5)) == (0, 10)


@pytest.mark.long
def test_an_acceptance_is_spent_also_where_the_numbers_of_releases_start_again(till, backups):
    for revenue in (2, 3, 4):
        deliver(till, f"{clock.now().date()},{revenue},")
    till.act(DAG, "accept", doubt=doubt_from(deliver, till, "2024-01-05,10,")[0])
    till.act(SOURCE, "rollback", to_release=4)
    backups.lose()
    till.run()
    till.act(SOURCE, "resume")
    doubt_from(deliver, till, "2024-01-05,10,\n")
