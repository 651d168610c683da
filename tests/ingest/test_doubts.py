"""A delivery that would remove most of a table waits for a person."""

import getpass
import json

import pytest

from headwater.errors import ActionError
from headwater.ingest.stage.manifests import checksum
from headwater.ledger.intent import Accept
from headwater.releases.form import intent_of
from tests.workspace import INGEST

pytestmark = pytest.mark.long

SOURCE = "include/sources/shop.yaml"


def stock(shop, numbers, file="items.csv"):
    shop.stock(*(f"item{number},north,1" for number in numbers), file=file)
    return shop.run()


def count(shop):
    return shop.rows("select count(*) from bronze.items")[0][0]


@pytest.fixture
def full(shop):
    for part in ("sql", "publications"):
        shop.remove(f"include/{part}")
    shop.edit(SOURCE, "key: [item]", "key: [item]\n    apply: replace")
    stock(shop, range(100))
    return shop


@pytest.mark.every_engine
def test_readers_keep_the_rows_until_someone_accepts_it_and_that_outlasts_the_warehouse(full, backups):
    notify = stock(full, range(49))[INGEST, "notify"]
    assert (notify.has_refusals, count(full), full.status(INGEST).state) == (True, 100, "doubted")
    for part in ("remove 51 of the table's 100 rows", "headwater accept items/items.csv", "and the delivery 2"):
        assert part in notify.message
    full.act(INGEST, "replay")
    assert full.command("accept", "items/items.csv", "--dry-run").returncode == 0
    assert count(full) == 100

    assert full.command("accept", "data/inbox/items/items.csv").returncode == 0
    assert (count(full), full.status(INGEST).state) == (49, "fresh")
    assert json.loads(full.command("history", INGEST, "--json").stdout)[0]["accepted_by"] == getpass.getuser()
    backups.lose()
    full.run()
    assert (count(full), full.status(INGEST).state) == (49, "fresh")


@pytest.mark.parametrize(
    ("numbers", "state"),
    [(range(50), "fresh"), (range(60, 200), "doubted"), ([], "doubted")],
    ids=["half", "other keys", "header alone"],
)
def test_it_is_the_rows_that_go_which_count(full, numbers, state):
    stock(full, numbers)
    assert full.status(INGEST).state == state


def test_a_small_table_and_one_that_allows_it_are_not_guarded(full):
    stock(full, range(99))
    stock(full, range(1))
    assert count(full) == 1
    full.edit(SOURCE, "apply: replace", "apply: replace\n    max_removed_share: 1")
    for numbers in (range(100), range(2)):
        stock(full, numbers)
    assert count(full) == 2


def test_a_correction_ends_the_doubt_and_the_older_file_can_no_longer_be_accepted(full):
    stock(full, range(3), file="cut.csv")
    stock(full, range(101), file="whole.csv")
    assert (count(full), full.status(INGEST).state) == (101, "fresh")
    with pytest.raises(ActionError, match=r"delivery 2 is not doubted\. Waiting in ingest_shop: none"):
        full.act(INGEST, "accept", delivery=2)


def test_the_trigger_form_accepts_exactly_one_delivery_and_only_once(full):
    assert intent_of({"action": "accept", "delivery": 2}, is_by_hand=True, user="ada") == Accept(2, "ada")
    stock(full, range(3))
    with pytest.raises(ActionError, match=r"needs `delivery`. Waiting in ingest_shop: 2 \(items/items.csv\)"):
        full.act(INGEST, "accept")
    full.dag_run(INGEST, "accepting", "accept", delivery=2)
    full.act(INGEST, "rollback", to_release=2)
    full.act(INGEST, "resume")
    assert "does not repeat" in full.dag_run(INGEST, "accepting", "accept", delivery=2).message
    assert count(full) == 100


def test_a_file_that_is_listed_in_accepted_yaml_stays_accepted(full):
    stock(full, range(3))
    entry = {"path": "items/items.csv", "checksum": checksum(full.root / "data/inbox/items/items.csv")}
    full.write("include/accepted.yaml", json.dumps({"files": [entry]}))
    full.run()
    assert (count(full), full.run()[INGEST, "fetch"].is_skipped) == (3, True)


def test_a_replacement_that_lacks_a_filled_column_is_doubted_too(full):
    full.drop("items/items.csv", "item,shop,cost\n" + "\n".join(f"item{number},north,1" for number in range(100)))
    assert "it has no column 'price'" in full.run()[INGEST, "notify"].message
    assert full.rows("select count(price) from bronze.items") == [(100,)]


def test_an_update_with_one_header_in_the_place_of_another_waits_and_one_that_merely_lacks_it_loads(stocked):
    stocked.drop("items/renamed.csv", "item,shop,cost\napple,north,9\n")
    assert "it has no column 'price'" in stocked.run()[INGEST, "notify"].message
    assert stocked.rows("select price from bronze.items where item = 'apple'") == [(1.5,)]
    stocked.drop("items/short.csv", "item,shop\nfig,north\n")
    stocked.attempt()
    assert stocked.rows("select price from bronze.items where item = 'fig'") == [(None,)]


def test_an_ambiguous_file_of_a_table_with_a_personal_column_is_refused_in_words(shop):
    shop.edit(SOURCE, "shop: {type: text,", "day: date\n      shop: {personal: true, type: text,")
    shop.drop("items/a.csv", "item,shop,price,day\napple,north,1,01/02/2024\n")
    assert "it can be read in more than one way. Set date_order" in shop.run()[INGEST, "notify"].message


IN_CENTS = """
    import pyarrow.compute as pc
    from headwater.ingest.correcting import Corrected

    def correct(rows, layout):
        if "cents" not in layout.header:
            return Corrected()
        in_euros = rows.set_column(rows.schema.get_field_index("price"), "price", pc.divide(rows["price"], 100))
        return Corrected(in_euros, "its cents have decimals." if "." in layout.first_row["price"] else None)
"""


def test_a_table_can_correct_a_files_rows_and_doubt_them_also_when_the_stage_is_read_again(shop):
    shop.write("include/in_cents.py", IN_CENTS)
    shop.edit(SOURCE, "key: [item]", "key: [item]\n    correct: include.in_cents:correct")
    shop.edit(SOURCE, "min: 0", "min: 0, aliases: [cents]")
    shop.stock("apple,north,1.5")
    shop.drop("items/till.csv", "item,shop,cents\npear,north,250")
    shop.drop("items/odd.csv", "item,shop,cents\nfig,north,2.5")
    shop.attempt()
    assert shop.served_shops() == {"north": {"apple": 1.5, "pear": 2.5}}
    assert "items/odd.csv: its cents have decimals." in shop.status(INGEST).reasons[0]
    shop.act(INGEST, "accept", delivery=3, by="ada")
    shop.act(INGEST, "replay")
    assert shop.served_shops() == {"north": {"apple": 1.5, "pear": 2.5, "fig": 0.025}}
