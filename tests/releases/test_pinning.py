"""crm reads sales directly and also through finance. Each customer is served as (gross, cost, tier, largest order)."""

from datetime import UTC, datetime

import pytest

import headwater
from headwater.ledger.intent import Rollback
from headwater.project.forks import waking_tables
from tests.team import (
    COST,
    CRM,
    CRM_SILVER,
    FINANCE,
    GROSS,
    LATER_SALES,
    ORDERS,
    SALES,
    SALES_SILVER,
    SERVE_BOARD,
    SERVE_CRM,
    TOO_MUCH,
)

FIRST, SECOND = {1: (100, 11, 2, 100)}, {1: (300, 31, 6, 200)}


def served(team):
    assert team.exported("gold.customers") == team.customers()
    assert team.margins() == {each: gross - cost for each, (gross, cost, *_) in team.customers().items()}
    return team.customers()


@pytest.mark.every_engine
def test_a_failed_middle_unit_keeps_its_readers_on_the_sales_that_it_was_built_from(team):
    team.order((2, 1, TOO_MUCH))
    assert "check 'cost <" in str(team.run_all_but()[FINANCE])
    assert (team.table("gold.gross"), served(team)) == ({1: (9100,)}, FIRST)
    assert team.status(SERVE_CRM).reasons == [f"for {FINANCE}, which is failed"]

    team.order((2, 1, 200))
    team.run()
    assert (served(team), set(team.states().values())) == (SECOND, {"fresh"})


@pytest.mark.long
def test_readers_go_as_far_as_the_slower_unit_has_come_and_so_never_starve(team):
    team.order((2, 1, 200))
    team.run_only(ORDERS, SALES_SILVER, CRM_SILVER, SALES, FINANCE, LATER_SALES)
    team.order((3, 1, 400))
    team.run_all_but(FINANCE)
    assert served(team) == SECOND


@pytest.mark.long
def test_two_middle_units_that_have_skipped_each_others_releases_meet_at_the_last_that_both_have(team):
    for order, dags in (((2, 1, 200), [CRM_SILVER]), ((3, 1, 400), [SALES_SILVER, SALES, FINANCE, LATER_SALES])):
        team.order(order)
        team.run_only(ORDERS, *dags)
    assert team.run_only(CRM)[CRM].message == "up to date"
    team.run()
    assert served(team) == {1: (700, 71, 14, 400)}


@pytest.mark.long
def test_a_table_that_the_slower_unit_does_not_pass_on_holds_nothing_back(team):
    team.write("include/sql/sales/gold/count.sql", "/* key: [n] */ select count(*) as n from silver.orders")
    team.write("include/sql/finance/gold/unrelated.sql", "/* key: [n] */ select n from gold.count")
    team.write("include/sql/audit/gold/audit.sql", "/* key: [n] */ select n, cost from gold.count cross join gold.cost")
    team.run()
    team.order((2, 1, 0))  # changes the count, and not the gross
    team.run_all_but(FINANCE)
    assert team.rows("select n, cost from gold.audit") == [(2, 11)]


@pytest.mark.long
def test_a_rollback_of_the_middle_unit_takes_its_readers_back_to_the_sales_of_then(team):
    team.order((2, 1, 200))
    team.run()
    team.act(FINANCE, "rollback", to_release=1)
    team.order((3, 1, 400))
    team.run()
    assert (served(team), team.status(CRM).reasons) == (FIRST, [f"for {FINANCE}, which is held"])
    team.act(FINANCE, "resume")
    assert served(team) == {1: (700, 71, 14, 400)}


@pytest.mark.long
def test_a_rollback_that_changes_no_row_still_wakes_the_readers_that_it_takes_back(team):
    team.order((2, 1, 1))  # too small to change the cost
    team.run()
    rollback = team.run_only(FINANCE, intent=Rollback(1))[FINANCE]
    assert (rollback.message.startswith("release 3: 0 of 1"), rollback.is_skipped) == (True, False)
    assert team.status(SERVE_BOARD).state == "stale"


def test_nothing_is_newly_built_from_a_release_that_was_rolled_back(team):
    team.order((2, 1, 200))
    team.run_all_but(CRM, SERVE_CRM, SERVE_BOARD)
    team.run_only(ORDERS, intent=Rollback(1))
    results = team.run_all_but(FINANCE)
    assert (results[SERVE_BOARD].message, served(team)) == (f"waiting for {FINANCE}", FIRST)


def test_an_edit_that_counts_on_an_edit_upstream_is_never_built_from_the_code_before_that(team):
    team.edit(GROSS, "sum(amount) + 0", "sum(amount) * 100")
    team.edit(COST, "g.gross // 10", "g.gross // 1000")
    team.edit("include/sql/board/marts/margins.sql", "g.gross - c.cost", "g.gross // 100 - c.cost")
    team.run()
    results = team.act(FINANCE, "rollback", to_release=1)
    assert (results[SERVE_BOARD, "plan"].message, team.margins()) == (f"waiting for {FINANCE}", {1: 89})


@pytest.mark.long
def test_the_slower_unit_wakes_its_readers_though_its_rows_did_not_change_and_only_if_they_wait(team):
    team.order((1, 1, 101))
    team.run_all_but(FINANCE)
    caught_up = team.run_only(FINANCE)[FINANCE]
    assert (caught_up.is_skipped, caught_up.events["gold.cost"]["is_changed"]) == (False, False)
    team.run()
    assert served(team) == {1: (101, 11, 2, 101)}

    team.edit(COST, "10 * 1", "10 * 1 * 1")
    assert team.run_only(FINANCE)[FINANCE].is_skipped


def test_a_dag_is_woken_by_the_units_that_can_hold_it_back_however_far_upstream(new_team):
    new_team.write("include/sql/audit/gold/audit.sql", "/* key: [tier] */ from gold.tiers natural join gold.gross")
    project = new_team.project
    assert waking_tables(project, project.units["transform_audit_gold"]) == ["gold.gross", "gold.tiers", "gold.cost"]
    assert waking_tables(project, project.units[SALES]) == ["silver.orders"]


@pytest.mark.long
def test_two_units_that_read_the_day_are_joined_on_one_day(team, wait):
    for domain in ("east", "west"):
        team.write(
            f"include/sql/{domain}/silver/{domain}.sql", f"/* key: [{domain}] */ select current_date as {domain}"
        )
    team.write(
        "include/sql/both/gold/gap.sql", "/* key: [gap] */ select east - west as gap from silver.east, silver.west"
    )
    team.run()
    wait(days=1)
    team.run_all_but("transform_west_silver")
    assert team.rows("select gap from gold.gap") == [(0,)]


@pytest.mark.long
def test_a_preview_pins_as_the_run_would(team):
    team.order((2, 1, 200))
    team.run_only(ORDERS, SALES_SILVER, CRM_SILVER, SALES, FINANCE, LATER_SALES)
    team.order((3, 1, TOO_MUCH))
    team.run_only(ORDERS, SALES_SILVER, CRM_SILVER, SALES)
    previewed = team.command("preview", CRM, "--sql", "select gross, cost from gold.customers", "--format", "csv")
    assert previewed.stdout.split() == ["gross,cost", "300,31"]


@pytest.mark.long
def test_an_edit_is_not_kept_waiting_by_one_of_a_table_that_it_does_not_depend_on(team):
    team.order((2, 1, TOO_MUCH))
    team.write("include/sql/sales/gold/unread.sql", "/* key: [id] */ select 1 as id")
    team.run_all_but()
    team.edit("include/sql/board/marts/margins.sql", "g.gross - c.cost", "g.gross - c.cost + 1000")
    team.run_all_but()
    assert team.margins() == {1: 1089}


@pytest.mark.long
def test_a_rollback_to_before_an_edit_does_not_reach_a_model_that_was_edited_to_match(team):
    team.edit(GROSS, "+ 0 as", "* 100 as")
    team.edit(COST, "g.gross // 10 * 1", "g.gross // 1000")
    team.run()
    in_cents = served(team)
    team.run(SALES, intent=Rollback(1))
    assert (team.table("gold.cost"), served(team)) == ({1: (11,)}, in_cents)
    assert "gold.gross went back to before an edit" in team.status(FINANCE).reasons[1]

    team.run(FINANCE, intent=Rollback(1))
    assert served(team) == FIRST


@pytest.mark.long
def test_it_does_reach_a_layer_in_which_only_another_model_was_edited(team):
    team.write("include/sql/finance/gold/fees.sql", "/* key: [id] */ select id, fee from bronze.fees")
    team.edit(GROSS, "+ 0 as", "+ 50 as")
    team.run()
    team.run(SALES, intent=Rollback(1))
    assert served(team) == FIRST


@pytest.mark.long
def test_a_mart_that_was_edited_to_match_does_not_follow_gold_back_behind_the_edit(team):
    mart = "include/sql/board/marts/margins.sql"
    team.write(mart, "/* key: [customer] */ select customer, gross as margin from gold.customers")
    team.run()
    team.edit(GROSS, "+ 0 as", "* 100 as")
    team.edit(mart, "gross as", "gross // 100 as")
    team.edit("include/publications/crm.yaml", "gold.customers, gold.cost]", "gold.customers]")
    team.edit(COST, "cost < 900", "cost < 90000")
    team.run()
    team.run(FINANCE, intent=Rollback(1))
    assert (team.margins(), team.status(SERVE_BOARD).state) == ({1: 100}, "waiting")
    assert team.customers() == FIRST, "a publication with no SQL of its own goes back"


@pytest.mark.long
def test_a_new_model_that_reads_a_failed_unit_does_not_take_its_layer_back_in_time(team):
    team.write("include/sql/audit/gold/sold.sql", "/* key: [customer] */ select customer, gross from gold.gross")
    team.order((2, 1, TOO_MUCH))
    team.run_all_but()
    team.write("include/sql/audit/gold/spent.sql", "/* key: [customer] */ select customer, cost from gold.cost")
    team.run_all_but()
    assert (team.table("gold.sold"), team.status("transform_audit_gold").state) == ({1: (9100,)}, "waiting")


@pytest.mark.long
def test_a_moved_model_is_served_and_read_in_the_past_from_the_unit_that_has_it_now(team):
    team.write("include/sql/crm/gold/ids.sql", "/* key: [id] */ select id from bronze.orders")
    team.edit("include/publications/crm.yaml", "gold.customers, gold.cost]", "gold.customers, gold.ids]")
    team.run()
    moved = (team.root / "include/sql/crm/gold/customers.sql").read_text().replace("g.gross,", "g.gross * 2 as gross,")
    team.remove("include/sql/crm/gold/customers.sql")
    team.write("include/sql/audit/gold/customers.sql", moved)
    team.run_only("transform_audit_gold", SERVE_CRM)
    assert team.customers() == team.exported("gold.customers") == {1: (200, 11, 2, 100)}

    team.run()
    now = datetime.now(UTC)
    assert headwater.query("select gross from gold.customers", project=team.root, as_of=now).to_pylist() == [
        {"gross": 200}
    ]


@pytest.mark.long
def test_a_query_reads_the_newest_gold_beside_a_mart_that_is_behind(team):
    sql = "select gross from marts.margins join gold.gross using (customer)"
    team.order((2, 1, 200))
    team.run_all_but(SERVE_BOARD, SERVE_CRM)
    assert headwater.query(sql, project=team.root).to_pylist() == [{"gross": 300}]
