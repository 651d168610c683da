import pytest

from headwater.errors import DataError
from headwater.reports.check import check_project
from tests.workspace import SERVE, SILVER

pytestmark = pytest.mark.every_engine

ITEMS = "include/sql/shop/silver/items.sql"


def add_checks(shop, path, *checks):
    text = (shop.root / path).read_text()
    shop.write(
        path, "\n".join(["/*", "key: [item]", "checks:", *(f"  - {each}" for each in checks), text[text.index("*/") :]])
    )


CHECKS = {
    "not_null: [price]": "fig,north,",
    "unique: [shop, price]": "fig,north,2",
    "range: {column: price, min: 1.5, max: 4}": "fig,north,4.01",
    "allowed: {column: shop, values: [north, south, NO, 0700]}": "fig,700,4",
    "allowed: {column: price, values: [1.5, 2, 3, 4]}": "fig,north,2.5",
    "relationship: {columns: [shop], to: silver.known, to_columns: [name]}": "fig,0700,4",
    "row_count_change: {max_rise: 0.5}": "fig,north,4\nkiwi,south,4",
    "sql: select item from silver.items where item = 'nut'": "nut,north,4",
}


def test_each_kind_of_check_passes_good_rows_and_names_its_own_bad_ones(shop):
    add_checks(shop, ITEMS, *CHECKS)
    shop.write("include/sql/shop/silver/known.sql", "/* key: [name] */ select 'north' as name union all select 'south'")
    assert check_project(shop.project, shop.project.profile("local")).problems == []
    shop.edit("include/sources/shop.yaml", "key: [item]", "key: [item]\n    apply: replace")
    good = ["apple,north,1.5", "pear,north,2", "plum,south,3"]
    shop.stock(*good)
    shop.run()
    for line, bad in enumerate(CHECKS.values(), 4):
        shop.stock(*good, bad)
        assert f"{ITEMS}:{line}: check" in str(shop.attempt()[SILVER, "items"])
        assert len(shop.rows("select * from silver.items")) == 3


def test_a_warning_publishes_and_shows_until_the_check_passes(stocked):
    add_checks(stocked, ITEMS, "{range: {column: price, max: 2}, severity: warning}")
    assert stocked.run()[SILVER, "items"].is_warning
    assert (stocked.status(SILVER).state, len(stocked.status(SILVER).notices)) == ("fresh", 1)
    stocked.stock("plum,south,1")
    stocked.run()
    assert stocked.status(SILVER).notices == []


def test_a_marts_row_count_is_held_against_its_last_release(stocked):
    add_checks(stocked, "include/sql/shop/marts/shelves.sql", "row_count_change: {max_drop: 0.2}")
    stocked.run()
    stocked.edit("include/sql/shop/gold/items.sql", "from silver.items", "from silver.items where item <> 'pear'")
    with pytest.raises(DataError, match="3 rows became 2"):
        stocked.run()
    assert stocked.status(SERVE).state == "doubted"
