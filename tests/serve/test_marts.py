"""A mart is a table like any other."""

from headwater.ledger.intent import Rollback
from headwater.reports import history
from tests.workspace import SERVE

SHELVES = "include/sql/shop/marts/shelves.sql"


def test_a_mart_keeps_its_history_and_its_event_has_counts(stocked):
    stocked.stock("apple,north,10")
    event = stocked.run()[SERVE, "update_control_document"].events["marts.shelves"]
    assert (event["rows"], event["changed"]) == (3, 1)
    with stocked.transaction() as db:
        assert history.diff(db, stocked.project, "marts.shelves", 1, 2)[1] == [
            ("was", "apple", "north", 1.5),
            ("now", "apple", "north", 10),
        ]


def test_a_rollback_restores_a_mart_whose_sql_has_changed_in_the_copy_too(shop):
    shop.use_analytics().stock("apple,north,1")
    shop.run()
    shop.edit(SHELVES, "price from", "price * 100 as price, 1 as more from")
    shop.run()
    shop.run(SERVE, intent=Rollback(1))
    assert shop.rows("select * from marts.shelves") == shop.copy_of("marts.shelves") == [("apple", "north", 1)]


def test_a_mart_can_be_built_in_part_and_guard_its_old_rows(shop):
    header = "{key: [item, day], incremental: {by: [item]}, checks: [restated: {date: day, older_than: 1 day}]}"
    days = "case item when 'apple' then date '2024-01-01' else date '2024-02-01' end"
    shop.write(SHELVES, f"/* {header} */ select item, {days} as day, shop, price from gold.items")
    shop.stock("apple,north,1", "pear,north,2")
    shop.run()
    shop.stock("pear,north,3")
    assert "built 1 value of item" in shop.run()[SERVE, "build_marts"].message
    shop.stock("apple,north,5")
    shop.attempt()
    assert (shop.states()[SERVE], shop.served_shops()["north"]) == ("doubted", {"apple": 1, "pear": 3})


def test_a_held_root_gives_its_reason(shop):
    shop.edit("include/sql/shop/gold/shops.sql", "as is_held", "as is_held, s.shop || ' gives things away.' as why")
    shop.edit("include/publications/shop.yaml", "held: is_held", "held: is_held, reason: why")
    shop.stock("apple,north,0", "plum,south,3")
    assert "north gives things away." in shop.run()[SERVE, "write_documents"].message
    assert shop.status(SERVE).reasons[0].splitlines()[1:] == ["north gives things away."]
