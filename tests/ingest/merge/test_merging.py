"""Rules that look at more than one row."""

import json
import random

import pytest

from tests.ingest.inboxes import bronze, declare, deliver
from tests.workspace import GOLD, INGEST

pytestmark = pytest.mark.every_engine

SOURCE = "include/sources/shop.yaml"
ROWS = "select item, shop from bronze.items order by item"
REJECTS = 'select "file", line, reason from quarantine.items order by 1, 2'


def load(shop, *rows, file="items.csv"):
    shop.stock(*rows, file=file)
    return shop.tasks(INGEST, run_id=str(random.random()))


def test_a_unique_value_belongs_to_the_row_that_has_it_until_that_row_lets_go(shop):
    shop.edit(SOURCE, "required: true", "unique: true")
    load(shop, "a,north,1", "b,south,1", "c,east,1", "d,east,1", "e,,1", "f,,1")
    load(shop, "g,north,1", file="2.csv")
    again = "another row has the same shop"
    assert shop.rows(REJECTS) == [
        ("items/2.csv", 2, again),
        ("items/items.csv", 4, again),
        ("items/items.csv", 5, again),
    ]

    load(shop, "a,south,1", "b,north,1", file="swap.csv")
    assert shop.rows(ROWS) == [("a", "south"), ("b", "north"), ("e", None), ("f", None)]
    load(shop, "a,north,1", "e,south,1", file="chain.csv")
    assert shop.rows(ROWS) == [("a", "south"), ("b", "north"), ("e", None), ("f", None)]


@pytest.mark.long
@pytest.mark.parametrize("apply", ["upsert", "replace", "replace_file"])
def test_deliveries_one_by_one_give_what_a_replay_of_them_all_does(shop, apply):
    shop.edit(SOURCE, "required: true", "unique: true")
    shop.edit(SOURCE, "key: [item]", f"key: [item]\n    apply: {apply}\n    max_rejected_share: 0.7")
    rng = random.Random(apply)
    for at in range(8):
        rows = [f"{rng.choice('abcdef')},{rng.choice('pqrstuvwxyz')},{rng.choice([at, at, at, -1])}" for _ in range(3)]
        load(shop, *rows, file=f"{rng.randint(1, 3)}.csv")
        stored = shop.rows("select item, shop, price from bronze.items order by item")
        assert len({row[0] for row in stored}) == len({row[1] for row in stored}) == len(stored)
    shop.edit(SOURCE, "item: text", "item: {type: text, aliases: [thing]}")
    shop.run(INGEST)
    assert shop.rows("select item, shop, price from bronze.items order by item") == stored != []


def test_above_the_share_a_delivery_is_refused_until_the_rule_is_loosened(stocked):
    stocked.edit(SOURCE, "key: [item]", "key: [item]\n    max_rejected_share: 0.5")
    stocked.stock("fig,east,1", "kiwi,east,-1", file="half.csv")
    stocked.stock("lime,east,1", "date,east,-1", "nut,east,-2", file="most.csv")
    report = stocked.run()[INGEST, "notify"]
    assert report.has_refusals
    assert "items/most.csv: 2 of its 3 rows break a rule, and max_rejected_share allows 50%" in report.message
    assert ([item for item, _ in stocked.rows(ROWS)], len(stocked.rows(REJECTS))) == (
        ["apple", "fig", "pear", "plum"],
        3,
    )
    stocked.edit(SOURCE, "min: 0", "min: -1")
    stocked.run()
    assert (len(stocked.rows(ROWS)), len(stocked.rows(REJECTS))) == (7, 1)


def test_a_replacing_delivery_of_rejects_alone_keeps_the_table(stocked):
    stocked.edit(SOURCE, "key: [item]", "key: [item]\n    apply: replace")
    load(stocked, "fig,east,-1", file="next.csv")
    assert len(stocked.rows(ROWS)) == 3


def test_a_row_with_only_its_key_is_a_row(shop):
    load(shop, "fig,,")
    assert shop.rows(REJECTS) == [("items/items.csv", 2, "shop is missing")]


def test_a_new_column_is_reported_once_and_loads_once_it_is_declared(stocked):
    for price, is_reported in ((1, True), (2, False)):
        stocked.drop("items/a.csv", f"item,shop,price,colour\nfig,east,{price},green")
        report = stocked.run().get((INGEST, "notify"))
        assert bool(report and "1 column that bronze.items leaves out: 'colour'" in report.message) == is_reported
    stocked.edit(SOURCE, "item: text", "item: text\n      colour: text")
    stocked.run()
    assert stocked.rows("select colour from bronze.items where item = 'fig'") == [("green",)]


def test_odd_names_and_values_stay_text_from_the_file_to_the_documents(shop, engine):
    if engine == "bigquery":
        pytest.skip("it refuses such a name for a column")
    name = "a\"b'; drop table x; -- 100% %s ? {{ ds }}"
    values = ["=1+1", "'); drop table bronze.items; --", '100% "%s" ? {{ 1 + 1 }} \\']
    quoted = '"' + name.replace('"', '""') + '"'
    rules = f"{{type: text, unique: true, keeps_value: true, allowed: {json.dumps(values)}}}"
    shop.edit(SOURCE, "item: text", f"item: text\n      {json.dumps(name)}: {rules}")
    for model in ("silver/items", "gold/items", "marts/shelves"):
        shop.edit(f"include/sql/shop/{model}.sql", "price from", f"price, {quoted} from")
    check = json.dumps({"allowed": {"column": name, "values": values}})
    shop.edit("include/sql/shop/silver/items.sql", "checks:", f"checks:\n  - {check}")
    for rows in (values[:1], [*values, "other"]):
        records = [{"item": f"i{at}", "shop": "north", "price": 1, name: value} for at, value in enumerate(rows)]
        shop.drop("items/a.json", json.dumps(records))
        assert not shop.run()[GOLD, "release"].is_skipped
    documents = shop.store.collection(f"shops/north/snapshots/{shop.control['snapshots']['north']}/items")
    assert [each[name] for each in documents.values()] == values
    [(rejected,)] = shop.rows("select row_values from quarantine.items")
    assert json.loads(rejected)[name] == "other"


def test_a_row_that_moves_to_another_file_is_loaded_once_its_old_file_lets_go(shop):
    shop.edit(SOURCE, "key: [item]", "key: [item]\n    apply: replace_file")
    load(shop, "a,north,1", "b,north,1", file="old.csv")
    load(shop, "a,south,1", "c,south,1", file="new.csv")
    assert (shop.rows(ROWS), len(shop.rows(REJECTS))) == ([("a", "north"), ("b", "north"), ("c", "south")], 1)
    load(shop, "b,north,1", file="old.csv")
    assert (shop.rows(ROWS), shop.rows(REJECTS)) == ([("a", "south"), ("b", "north"), ("c", "south")], [])


def test_only_a_row_with_the_same_key_releases_a_reject(shop):
    shop.edit(SOURCE, "key: [item]", "key: [item, shop]")
    load(shop, "New York,City,x", f"{'a' * 150},1,x")
    load(shop, "New,York City,1", f"{'a' * 150},2,1", file="later.csv")
    assert len(shop.rows(REJECTS)) == 2
    load(shop, "New York,City,1", f"{'a' * 150},1,1", file="last.csv")
    assert shop.rows(REJECTS) == []


def test_a_new_file_may_say_what_one_that_is_gone_said(shop):
    for day, place in (("mon", "north"), ("tue", "south"), ("wed", "north")):
        shop.remove("data/inbox")
        load(shop, f"a,{place},1", file=f"{day}.csv")
    assert shop.rows(ROWS) == [("a", "north")]


@pytest.mark.parametrize("files", [["1,ada", "1,", "2,ada"], ["1,ada", "1,\n2,ada"]])
def test_a_unique_value_that_a_row_keeps_is_still_taken(shop, files):
    declare(shop, {"id": "integer", "login": {"type": "text", "unique": True, "keeps_value": True}})
    deliver(shop, {f"{at}.csv": f"id,login\n{rows}\n" for at, rows in enumerate(files)})
    assert bronze(shop, "id, login") == [(1, "ada")]
