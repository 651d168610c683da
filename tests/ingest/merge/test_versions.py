"""`keep_history`, against a history worked out by hand, however the deliveries are batched."""

from random import Random

import pytest

from tests.workspace import INGEST, SILVER

pytestmark = pytest.mark.long

SOURCE = "include/sources/shop.yaml"
HISTORY = "select item, price, _file, _delivery, _valid_from, _valid_to from bronze.items_history"


def keep_history(shop, apply="upsert"):
    shop.remove("include/publications")
    shop.remove("include/sql")
    shop.edit(SOURCE, "key: [item]", f"key: [item]\n    apply: {apply}\n    keep_history: true")
    shop.edit(SOURCE, "type: files", "type: files\nsettle: 0 seconds")


def versions(shop):
    """With the number of the delivery that ended each."""
    ended_by = dict(shop.rows("select received_at, delivery from ledger.deliveries"))
    rows = shop.rows(HISTORY)
    assert all(ended_by[began] == delivery for *_, delivery, began, _ in rows)
    return sorted((item, delivery, price, end and ended_by[end]) for item, price, _, delivery, _, end in rows)


def by_hand(deliveries, apply):
    found, current = [], {}
    for number, (file, given) in enumerate(deliveries, 1):
        scope = file if apply == "replace_file" else ""
        rows = {(scope, item): price for item, price in given.items()}
        if apply == "upsert":
            rows = {key: current[key][2] if price is None and key in current else price for key, price in rows.items()}
        for key in [key for key in current if key[0] == scope and (key in rows or apply != "upsert")]:
            if key not in rows or rows[key] != current[key][2]:
                current.pop(key)[3] = number
        for key in rows.keys() - current.keys():
            found.append(current.setdefault(key, [key[1], number, rows[key], None]))
    return sorted(map(tuple, found))


@pytest.mark.every_engine
@pytest.mark.parametrize("apply", ["upsert", "replace", "replace_file"])
def test_each_version_begins_and_ends_with_its_delivery_and_a_replay_gives_the_same(shop, apply):
    keep_history(shop, apply)
    shop.edit(SOURCE, "min: 0", "min: 0, keeps_value: true")
    chance, deliveries = Random(apply), []
    for batch in (2, 1, 4, 3):
        for _ in range(batch):
            file = chance.choice("ab")
            items = [f"{file if apply == 'replace_file' else ''}{each}" for each in chance.sample("wxyz", 3)]
            rows = {item: chance.choice([1, 1, 2, None]) for item in items}
            deliveries.append((file, rows))
            lines = [f"{item},north,{price or ''}" for item, price in rows.items()]
            shop.stock(*lines, *[""] * len(deliveries), file=f"{file}.csv")
            shop.task(INGEST, "fetch", run_id=f"killed {len(deliveries)}")
        shop.run()
        assert versions(shop) == by_hand(deliveries, apply)
    current = "select item, price from bronze.items_history where _valid_to is null order by item"
    assert shop.rows(current) == shop.rows("select item, price from bronze.items order by item")
    for days in (None, 1):
        assert "0 of 2 tables changed" in shop.act(INGEST, "replay", days=days)[INGEST, "release"].message


def test_it_starts_from_the_first_delivery_and_outlasts_pruning_and_the_warehouse(shop, wait):
    shop.use(retention={"days": 0, "releases": 1})
    for price in (1, 2):
        shop.stock(f"apple,north,{price}")
        shop.run(INGEST)
    keep_history(shop)
    shop.write("include/sql/shop/silver/past.sql", "/* key: [price] */ select price from bronze.items_history")
    shop.run()
    shop.stock("apple,north,3")
    shop.run()
    assert versions(shop) == [("apple", 1, 1, 2), ("apple", 2, 2, 3), ("apple", 3, 3, None)]
    before = sorted(shop.rows(HISTORY))
    wait(days=400)
    shop.remove("data/warehouse.duckdb")
    assert shop.run()[SILVER, "past"].message == "3 rows, 3 added"
    assert sorted(shop.rows(HISTORY)) == before


def test_a_delivery_that_is_rolled_back_leaves_no_version(shop):
    keep_history(shop)
    for price in (1, 999):
        shop.stock(f"apple,north,{price}")
        shop.run()
    shop.act(INGEST, "rollback", to_release=1)
    assert versions(shop) == [("apple", 1, 1, None)]
    shop.stock("apple,north,2")
    shop.act(INGEST, "resume")
    assert versions(shop) == [("apple", 1, 1, 3), ("apple", 3, 2, None)]
