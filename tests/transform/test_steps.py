import pytest

from headwater.errors import DataError, OwnershipError
from headwater.ledger.opening import open_warehouse
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.every_engine

ITEMS = "include/sql/shop/silver/items.sql"
PRICES = "select item, price from silver.items order by item"
NOT_FINITE = "(?i)'no NaN or infinity' failed|divi(de|sion) by zero"
FIRST = [("apple", 1.5), ("pear", 2), ("plum", 3)]


def at_release(workspace, unit, release, table):
    with open_warehouse(workspace.services).transaction() as db:
        state = db.ledger.tables.one(unit, release, table)
        return state, sorted(db.engine.rows(state.select()))


def deliver(workspace, *rows):
    workspace.stock(*rows)
    workspace.tasks(INGEST, run_id=str(rows))


def test_only_the_difference_is_stored(stocked):
    stocked.stock("apple,north,1.5", "pear,north,", "fig,south,4")
    stocked.run()
    state, _ = at_release(stocked, SILVER, 2, "silver.items")
    assert (state.rows, state.added, state.changed, state.removed) == (4, 1, 1, 0)
    assert stocked.rows(f"select count(*) from {state.stored_as}") == [(5,)]
    assert stocked.rows(PRICES) == [("apple", 1.5), ("fig", 4), ("pear", None), ("plum", 3)]
    assert [row[2] for row in at_release(stocked, SILVER, 1, "silver.items")[1]] == [1.5, 2, 3]


def test_a_row_that_the_select_no_longer_gives_is_removed(stocked):
    stocked.edit(ITEMS, "bronze.items", "bronze.items where item <> 'pear'")
    stocked.run()
    assert stocked.rows(PRICES) == [("apple", 1.5), ("plum", 3)]


def test_float_noise_is_no_change_and_a_small_change_is(stocked):
    stocked.edit(ITEMS, "price from", "price * (1 + 1e-14) as price from")
    assert stocked.run()[SILVER, "release"].is_skipped
    stocked.edit(ITEMS, "1e-14", "1e-10")
    assert not stocked.run()[SILVER, "release"].is_skipped


def test_unchanged_inputs_leave_every_unit_idle(stocked):
    assert {key: each.is_skipped for key, each in stocked.run().items()} == {
        (INGEST, "fetch"): True,
        (SILVER, "plan"): True,
        (GOLD, "plan"): True,
        (SERVE, "plan"): True,
    }


def test_a_model_whose_inputs_did_not_change_is_not_built(stocked):
    stocked.edit("include/sql/shop/silver/shops.sql", "count(*)", "count(*) + 1")
    results = stocked.run()
    assert results[GOLD, "items"].message == "its inputs and code are unchanged"
    assert results[GOLD, "shops"].message == "2 rows, 2 changed"


def test_a_forced_run_rebuilds_every_model_and_emits_though_nothing_changed(stocked):
    results = stocked.run(SILVER, force=True)
    assert results[SILVER, "items"].message == "3 rows, unchanged"
    assert not results[SILVER, "release"].is_skipped
    assert results[GOLD, "plan"].is_skipped


def test_a_unit_waits_for_a_model_that_was_never_built(shop):
    deliver(shop, "apple,north,1")
    assert shop.task(GOLD, "plan").message == f"waiting for {SILVER}"


def test_a_source_that_never_ran_is_an_empty_table(shop):
    other = (shop.root / "include/sources/shop.yaml").read_text().replace("items", "extras")
    shop.write("include/sources/other.yaml", other)
    shop.edit(ITEMS, "bronze.items", "bronze.items union all select item, shop, price from bronze.extras")
    shop.stock("apple,north,1")
    shop.run(INGEST)
    assert shop.rows(PRICES) == [("apple", 1)]


def test_gold_reads_one_silver_release_while_the_next_is_built_and_committed(stocked):
    deliver(stocked, "apple,north,10")
    stocked.tasks(SILVER, run_id="second")
    stocked.task(GOLD, "plan")

    deliver(stocked, "apple,north,20", "fig,north,100")
    stocked.tasks(SILVER, run_id="third", stop_before="release")
    stocked.task(GOLD, "items")
    stocked.task(SILVER, "release", "third")
    stocked.task(GOLD, "shops")
    stocked.task(GOLD, "release")

    assert stocked.rows("select sum(price) from silver.items where shop = 'north'") == [(122,)]
    assert stocked.rows("select sum(price) from gold.items where shop = 'north'") == [(12,)]
    assert stocked.rows("select item_count, total from gold.shops where shop = 'north'") == [(2, 12)]
    assert stocked.status(GOLD).reasons == ["silver.items, silver.shops changed"]


def test_readers_see_nothing_of_a_release_until_it_is_committed(stocked):
    deliver(stocked, "apple,north,10", "fig,east,4")
    stocked.tasks(SILVER, stop_before="release")
    assert stocked.rows(PRICES) == FIRST
    assert stocked.rows("select count(*) from silver.shops") == [(2,)]


def test_a_failed_check_hides_the_whole_layer_and_keeps_the_rows_for_inspection(stocked):
    before = stocked.control
    stocked.stock("fig,east,5000")
    results = stocked.attempt()

    assert f"{ITEMS}:4: check 'price < 1000' failed" in str(results[SILVER, "items"])
    assert "item=fig" in stocked.status(SILVER).reasons[0]
    assert stocked.rows("select price from pending.silver_items where item = 'fig'") == [(5000,)]
    assert stocked.rows(PRICES) == FIRST
    assert stocked.rows("select count(*) from silver.shops") == [(2,)]
    assert stocked.control == before

    stocked.stock("fig,east,50")
    stocked.run()
    assert stocked.served_shops()["east"] == {"fig": 50}
    assert stocked.status(SILVER).state == "fresh"


@pytest.mark.parametrize(
    ("select", "check"),
    [
        ("select 'a' as item, shop, price", "'the key is unique' failed"),
        ("select nullif(item, 'pear') as item, shop, price", "'the key has no nulls' failed"),
        ("select item, shop, price, -1 / (price - price) as ratio", NOT_FINITE),
        ("select item, shop, price, 0 / (price - price) as ratio", NOT_FINITE),
    ],
)
def test_every_model_has_checks_that_nobody_declared(stocked, select, check):
    stocked.edit(ITEMS, "select item, shop, price", select)
    with pytest.raises(DataError, match=check):
        stocked.run()
    assert stocked.rows(PRICES) == FIRST


def test_a_check_in_sql_can_read_other_tables(stocked):
    orphans = "select * from silver.items as i where not exists (select 1 from silver.shops as s where s.shop = i.shop)"
    stocked.edit(ITEMS, "expect: price < 1000", f"{{name: has a shop, sql: '{orphans}'}}")
    stocked.run()
    stocked.edit("include/sql/shop/silver/shops.sql", "group by", "where shop = 'north' group by")
    with pytest.raises(DataError, match=r"(?s)'has a shop' failed.*item=plum"):
        stocked.run()


def test_release_refuses_while_a_model_has_not_passed(stocked):
    deliver(stocked, "fig,east,4")
    stocked.tasks(SILVER, stop_before="shops")
    with pytest.raises(OwnershipError, match="shops has not passed"):
        stocked.task(SILVER, "release")


def test_a_retried_task_gives_the_same_release(stocked):
    deliver(stocked, "apple,north,10", "fig,east,4")
    stocked.tasks(SILVER, stop_before="release")
    assert stocked.task(SILVER, "items").message == "4 rows, 1 added, 1 changed"
    assert stocked.rows(PRICES) == FIRST
    stocked.task(SILVER, "release")
    assert stocked.rows(PRICES) == [("apple", 10), ("fig", 4), ("pear", 2), ("plum", 3)]


def test_a_task_cleared_after_the_commit_says_to_rerun_the_dag(stocked):
    deliver(stocked, "apple,north,10")
    first = stocked.tasks(SILVER)
    deliver(stocked, "apple,north,20")
    with pytest.raises(OwnershipError, match=r"release 2 of .* is committed.*Rerun the whole DAG"):
        stocked.task(SILVER, "items")
    assert stocked.task(SILVER, "release") == first
    assert stocked.rows(PRICES)[0] == ("apple", 10)


def test_a_replaced_try_and_a_replaced_run_cannot_write(stocked):
    deliver(stocked, "apple,north,10")
    stocked.task(SILVER, "plan", "old", 2)
    stocked.task(SILVER, "items", "old", 2)
    for task in ("plan", "items"):
        with pytest.raises(OwnershipError, match="was replaced by try 2"):
            stocked.task(SILVER, task, "old", 1)
    stocked.task(SILVER, "plan", "new")
    with pytest.raises(OwnershipError, match="another run has taken over, 'new'"):
        stocked.task(SILVER, "shops", "old")


def test_a_try_that_is_replaced_while_it_works_cannot_write(stocked, monkeypatch):
    from headwater.ingest import load_task

    stocked.stock("apple,north,10")
    stocked.task(INGEST, "fetch")
    read = load_task.merge_deliveries

    def overtaken(*arguments):
        monkeypatch.setattr(load_task, "merge_deliveries", read)
        stocked.task(INGEST, "load", try_number=2)
        return read(*arguments)

    monkeypatch.setattr(load_task, "merge_deliveries", overtaken)
    with pytest.raises(OwnershipError, match="try 1 of load was replaced"):
        stocked.task(INGEST, "load", try_number=1)


def test_the_next_run_discards_what_a_failed_run_left(stocked):
    deliver(stocked, "apple,north,10")
    stocked.tasks(SILVER, stop_before="release", run_id="died")
    stocked.stock("apple,north,1.5")
    assert stocked.run()[SILVER, "release"].is_skipped
    state, rows = at_release(stocked, SILVER, 2, "silver.items")
    assert stocked.rows(f"select count(*) from {state.stored_as}") == [(len(rows),)] == [(3,)]


def test_code_that_changes_during_a_run_stops_it(stocked):
    stocked.task(SILVER, "plan", force=True)
    stocked.edit(ITEMS, "price < 1000", "price < 2000")
    with pytest.raises(OwnershipError, match="changed during this run"):
        stocked.task(SILVER, "items")


@pytest.mark.parametrize(
    ("columns", "apple"),
    [
        ("item, shop, price, price * 2 as doubled", ("apple", "north", 1.5, 3)),
        ("item, price", ("apple", 1.5)),
        ("item, shop, cast(floor(price) as bigint) as price", ("apple", "north", 1)),
    ],
    ids=["gain", "lose", "retype"],
)
def test_a_model_can_change_its_columns_and_old_releases_keep_theirs(stocked, columns, apple):
    stocked.edit(ITEMS, "item, shop, price", columns)
    for readers in ("sql/shop/gold", "sql/shop/marts", "publications"):
        stocked.remove(f"include/{readers}")
    query = "select * from silver.items where item = 'apple'"
    stocked.tasks(SILVER, stop_before="release")
    assert stocked.rows(query) == [("apple", "north", 1.5)]
    assert not stocked.task(SILVER, "release").is_skipped
    assert stocked.rows(query) == [apple]
    assert at_release(stocked, SILVER, 1, "silver.items")[1][0] == ("apple", "north", 1.5)


def test_a_deleted_model_leaves_no_view(stocked):
    stocked.write("include/sql/shop/silver/extra.sql", "/* key: [item] */ select item from bronze.items")
    stocked.run()
    assert len(stocked.rows("select * from silver.extra")) == 3
    stocked.remove("include/sql/shop/silver/extra.sql")
    stocked.run()
    with pytest.raises(DataError, match="extra"):
        stocked.rows("select * from silver.extra")
