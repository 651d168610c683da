"""An edit is released only if what reads it can follow, and only after the edits that it may count on."""

import pytest

from headwater.errors import ProjectError
from tests.workspace import GOLD, GOOD, INGEST, SERVE, SILVER

SQL = "include/sql/shop"


@pytest.mark.parametrize(
    ("path", "old", "new", "dag", "messages"),
    [
        (
            f"{SQL}/silver/items.sql",
            "item, shop, price from",
            "item, shop as store, price from",
            SILVER,
            ["silver.items loses the column shop", 'gold/shops.sql:8: gold.shops: i has no column "shop"'],
        ),
        (f"{SQL}/silver/items.sql", "shop, price from", "shop, price, 1 as item_count from", None, []),
        (
            f"{SQL}/gold/shops.sql",
            "sum(i.price) as total",
            "sum(i.price) as worth",
            GOLD,
            ["gold.shops loses the column total", "marts.fronts: "],
        ),
        (f"{SQL}/gold/shops.sql", "as is_held", "as is_shut", GOLD, ["publications/shop.yaml", "'is_held'"]),
        (
            "include/sources/shop.yaml",
            "price:",
            "cost:",
            INGEST,
            ["bronze.items loses the column price", "silver.items: "],
        ),
    ],
    ids=["a model's column", "harmless", "a mart's", "a publication's", "a source's"],
)
def test_an_edit_that_takes_a_needed_column_is_not_released(stocked, path, old, new, dag, messages):
    stocked.edit(path, old, new)
    errors = {name: str(each) for (name, _), each in stocked.attempt().items() if isinstance(each, ProjectError)}
    assert list(errors) == ([dag] if dag else [])
    assert all(message in errors[dag] for message in messages)
    assert dag is None or (stocked.layers(), stocked.status(dag).release) == (stocked.good, 1)


def test_a_table_that_is_still_read_is_not_dropped(stocked):
    stocked.remove(f"{SQL}/silver/shops.sql")
    message = str(stocked.attempt()[SILVER, "plan"])
    assert ("silver.shops is gone" in message, "gold.shops reads silver.shops" in message) == (True, True)
    assert stocked.layers() == stocked.good


def test_a_column_that_breaks_a_model_further_down_is_found(stocked):
    stocked.edit(f"{SQL}/gold/items.sql", "item, shop, price", "*")
    stocked.edit(f"{SQL}/silver/items.sql", "shop, price from", "shop, price, 1 as size from")
    stocked.edit(f"{SQL}/marts/shelves.sql", "price from", "price * size as price from")
    stocked.run()
    stocked.edit(f"{SQL}/silver/items.sql", "1 as size", "'big' as size")
    message = str(stocked.attempt()[SILVER, "plan"])
    assert ("retypes size from integer to text" in message, "marts.shelves: " in message) == (True, True)


def test_a_mistake_that_is_there_anyway_holds_up_no_edit(stocked):
    stocked.edit(f"{SQL}/gold/items.sql", "price", "prize")
    stocked.edit(f"{SQL}/silver/items.sql", "shop, price from", "shop, price, 1 as size from")
    assert [dag for (dag, _), each in stocked.attempt().items() if isinstance(each, ProjectError)] == [GOLD]


@pytest.mark.parametrize("reader", ["gold/items", "marts/shelves"])
def test_an_edit_waits_for_the_one_upstream_that_it_counts_on(stocked, reader):
    stocked.edit(f"{SQL}/silver/items.sql", "price from", "price * 100 as price from")
    stocked.edit(f"{SQL}/{reader}.sql", "price from", "price / 100 as price from")
    assert "waiting for" in stocked.task(GOLD if "gold" in reader else SERVE, "plan").message
    stocked.tasks(SILVER)
    stocked.run(SERVE)
    assert stocked.served_shops() == GOOD
    stocked.run()
    assert (stocked.served_shops(), set(stocked.states().values())) == (GOOD, {"fresh"})


def test_an_edit_does_not_wait_for_bad_data_upstream(stocked):
    stocked.stock("gold bar,north,5000", file="more.csv")
    stocked.edit(f"{SQL}/gold/items.sql", "price from", "price * 2 as price from")
    stocked.attempt()
    assert stocked.served_shops()["south"] == {"plum": 6}


@pytest.mark.long
def test_an_edit_still_waits_once_the_one_upstream_is_held_back_by_a_rollback(spoiled):
    spoiled.edit(f"{SQL}/silver/items.sql", "price from", "price * 2 as price from")
    spoiled.edit(f"{SQL}/gold/items.sql", "price from", "price / 2 as price from")
    assert "waiting for" in spoiled.act(SILVER, "rollback", to_release=1)[GOLD, "plan"].message
    spoiled.act(SILVER, "resume")
    assert spoiled.served_shops()["south"] == {"plum": 3}


@pytest.mark.long
def test_an_edit_waits_for_a_source_whose_edit_cannot_be_read(stocked):
    stocked.edit("include/sources/shop.yaml", "min: 0", "minimum: 2")
    stocked.edit(f"{SQL}/gold/items.sql", "price from", "price / 2 as price from")
    assert stocked.run()[GOLD, "plan"].message == f"waiting for {INGEST}"


@pytest.mark.long
@pytest.mark.parametrize("meanwhile", ["a reader cannot be parsed", "the layer moves"])
def test_a_needed_column_is_kept_whatever_else_changes(stocked, meanwhile):
    stocked.edit(f"{SQL}/silver/shops.sql", "item_count", "size")
    if "moves" in meanwhile:
        stocked.move(f"{SQL}/silver", "include/sql/store/silver")
    else:
        stocked.edit(f"{SQL}/gold/shops.sql", "group by", "gruop by")
    assert any("loses the column item_count" in str(each) for each in stocked.attempt().values())
    assert stocked.layers() == stocked.good
