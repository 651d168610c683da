import json
import os

import pytest

from headwater.errors import DataError
from tests.workspace import INGEST, SILVER

pytestmark = pytest.mark.every_engine

SOURCE = "include/sources/shop.yaml"
PRICES = "select item, price from bronze.items order by item"
REJECTS = 'select "file", line, reason from quarantine.items order by 1, 2'


def test_a_later_delivery_replaces_the_rows_it_covers(shop):
    shop.stock("apple,north,1", "pear,north,2", file="z.csv")
    shop.stock("pear,north,3", file="a.csv")
    shop.run()
    assert shop.rows("select item, price, _file, _line from bronze.items order by item") == [
        ("apple", 1, "items/z.csv", 2),
        ("pear", 3, "items/a.csv", 2),
    ]


def test_the_same_file_again_is_no_delivery(stocked):
    stocked.stock("apple,north,1.5", "pear,north,2", "plum,south,3")
    assert stocked.run()[INGEST, "fetch"].is_skipped


def test_the_same_rows_in_another_file_wake_nothing_even_by_hand(stocked):
    stocked.stock("plum,south,3", file="again.csv")
    results = stocked.run(INGEST, force=True)
    assert results[INGEST, "release"].is_skipped
    assert results[SILVER, "plan"].is_skipped


@pytest.mark.long
def test_a_file_that_returns_to_an_earlier_content_is_delivered_again(shop):
    for price in (1, 2, 1):
        shop.stock(f"apple,north,{price}")
        shop.run(INGEST)
        assert shop.rows(PRICES) == [("apple", price)]


def test_identical_rows_count_once_and_conflicting_ones_are_quarantined(shop):
    shop.stock("apple,north,1", "apple,north,1", "pear,north,2", "pear,north,3")
    assert shop.run()[INGEST, "validate"].message == "1 row valid, 2 quarantined, 0 files refused"
    assert shop.rows(PRICES) == [("apple", 1)]
    conflict = (
        "another row of this file has the same item, with other values (if they are versions of one row, set newest_by)"
    )
    assert shop.rows(REJECTS) == [("items/items.csv", 4, conflict), ("items/items.csv", 5, conflict)]


def test_a_rejected_row_keeps_its_values_and_every_reason(shop):
    shop.stock("apple,north,1", "pear,,-2")
    assert shop.run()[INGEST, "notify"].message.startswith("items/items.csv: 1 row went to quarantine.items")
    [(reason, values)] = shop.rows("select reason, row_values from quarantine.items")
    assert reason == "shop is missing; price is below 0"
    assert json.loads(values) == {"item": "pear", "shop": None, "price": "-2"}
    assert shop.status(INGEST).notices == ["1 row is in quarantine.items"]


def test_a_file_of_rejects_alone_wakes_nothing(stocked):
    stocked.stock("fig,east,-1", file="bad.csv")
    assert stocked.run()[INGEST, "release"].is_skipped
    assert len(stocked.rows(REJECTS)) == 1


@pytest.mark.long
def test_a_corrected_file_row_or_rule_empties_the_quarantine(shop):
    shop.stock(",north,1", file="a.csv")
    shop.stock("pear,north,x", file="b.csv")
    shop.stock("plum,north,-3", file="c.csv")
    shop.run()
    shop.stock("apple,north,1", file="a.csv")
    shop.stock("pear,north,2", file="d.csv")
    shop.run()
    assert shop.rows(REJECTS) == [("items/c.csv", 2, "price is below 0")]
    shop.edit(SOURCE, "min: 0", "min: -5")
    shop.run()
    assert shop.rows(REJECTS) == []
    assert shop.rows(PRICES) == [("apple", 1), ("pear", 2), ("plum", -3)]


def test_an_unreadable_file_is_refused_once_and_the_others_go_on(shop):
    shop.drop("items/odd.csv", "thing,shop,price\napple,north,1")
    shop.stock("pear,north,2")
    report = shop.run()[INGEST, "notify"]
    assert report.has_refusals
    assert "items/odd.csv: it has no column 'item'" in report.message
    assert shop.rows(PRICES) == [("pear", 2)]

    assert shop.run()[INGEST, "fetch"].is_skipped
    assert "refused items/odd.csv" in shop.status(INGEST).reasons[0]

    shop.edit(SOURCE, "item: text", "item: {type: text, aliases: [thing]}")
    shop.run()
    assert shop.rows(PRICES) == [("apple", 1), ("pear", 2)]
    assert shop.status(INGEST).notices == []


def test_a_refused_file_that_was_replaced_never_comes_back(shop):
    shop.drop("items/a.csv", "thing,shop,price\ndraft,north,1")
    shop.run()
    shop.stock("apple,north,1", file="a.csv")
    shop.run()
    shop.edit(SOURCE, "item: text", "item: {type: text, aliases: [thing]}")
    shop.run()
    assert shop.rows(PRICES) == [("apple", 1)]


def test_tidying_a_file_away_does_not_undo_its_corrections(stocked):
    stocked.stock("apple,north,7", file="fix.csv")
    stocked.run()
    inbox = stocked.root / "data/inbox/items"
    (inbox / "done").mkdir()
    (inbox / "items.csv").rename(inbox / "done/january.csv")
    assert stocked.status(INGEST).state == "fresh"
    assert stocked.run()[INGEST, "fetch"].is_skipped


def test_odd_names_and_characters_stop_no_other_file(shop):
    shop.stock("apple\0\0,north,1", f"{'x' * 500},north,1", file=os.fsdecode(b"Soci\xe9t\xe9.csv"))
    shop.drop("items/half.json", r'[{"item": "pear \ud83d\ude00 \ud83d", "shop": "north", "price": 2, "\ud83d": 1}]')
    shop.run()
    assert shop.rows(PRICES) == [("apple", 1), ("pear \U0001f600 \ufffd", 2)]
    assert shop.rows("select reason from quarantine.items") == [("item is over 200 bytes long",)]


@pytest.mark.parametrize("runs_between", [False, True])
def test_a_column_that_keeps_its_value_survives_a_delivery_without_one(shop, runs_between):
    shop.edit(SOURCE, "min: 0", "keeps_value: true")
    shop.stock("apple,north,1", "pear,north,2", file="a.csv")
    if runs_between:
        shop.run()
    shop.stock("apple,south,", "pear,south,0", file="b.csv")
    shop.run()
    assert shop.rows("select shop, price from bronze.items order by item") == [("south", 1), ("south", 0)]


def test_a_renamed_source_must_bring_its_stage_along(stocked):
    def rename(folder, old, new):
        (stocked.root / folder / old).rename(stocked.root / folder / new)

    stocked.remove("data/inbox")
    for old, new, price in (("shop", "store", 8), ("store", "shop", 9)):
        before = stocked.served_shops()
        stocked.stock(f"apple,north,{price}", file=f"{price}.csv")
        rename("include/sources", f"{old}.yaml", f"{new}.yaml")
        assert f"rename data/stage/ingest_{old} to" in str(stocked.attempt()[f"ingest_{new}", "fetch"])
        assert stocked.served_shops() == before
        rename("data/stage", f"ingest_{old}", f"ingest_{new}")
        stocked.run()
        assert stocked.rows(PRICES) == [("apple", price), ("pear", 2), ("plum", 3)]


def test_an_edit_that_would_lose_loaded_rows_fails_the_run(stocked):
    stocked.edit(SOURCE, "item: text", "item: text\n      colour: {type: text, required: true}")
    with pytest.raises(DataError, match="now refuses a file that it loaded"):
        stocked.run()
    assert len(stocked.rows(PRICES)) == 3


def test_a_file_over_the_limit_is_refused_unread(shop):
    shop.edit(SOURCE, "type: files", "type: files\nmax_file_megabytes: 1")
    shop.stock(*["apple,north,1"] * 100_000)
    assert "it is over 1 MB" in shop.run()[INGEST, "notify"].message
    assert not (shop.root / "data/stage/ingest_shop/objects").exists()
    shop.edit(SOURCE, "megabytes: 1", "megabytes: 2")
    shop.run()
    assert shop.rows(PRICES) == [("apple", 1)]


def test_a_replacing_table_holds_only_its_last_delivery(stocked):
    stocked.edit(SOURCE, "key: [item]", "key: [item]\n    apply: replace")
    stocked.stock("fig,north,4", file="next.csv")
    stocked.run()
    assert stocked.rows(PRICES) == [("fig", 4)]


def test_the_stage_keeps_each_file_with_its_manifest(shop):
    content = b"item,shop,price\r\napple,north,1\r\npear,north,x\r\n"
    shop.drop("items/a.csv", content)
    shop.run()
    stage = shop.root / "data/stage/ingest_shop"
    manifest = json.loads((stage / "manifests/00000001.json").read_text())
    assert (stage / "objects" / manifest["checksum"]).read_bytes() == content
    assert manifest["path"] == "items/a.csv"
    assert manifest["load"] == {
        "delivery": 1,
        "valid_count": 1,
        "invalid_count": 1,
        "error": None,
        "is_doubted": False,
        "time_offsets": None,
        "declared": '{"apply":"upsert","key":["item"],"rules":null,"event_tables":null}',
        "error_parts": None,
        "truncated_at": None,
    }


def test_a_lost_warehouse_is_rebuilt_from_the_stage_alone(stocked):
    stocked.stock("apple,north,7")
    stocked.run()
    before = stocked.control
    stocked.use(warehouse={"engine": "duckdb", "path": "data/new.duckdb"}, ledger=None)
    stocked.remove("data/inbox")
    stocked.run()
    assert stocked.rows(PRICES) == [("apple", 7), ("pear", 2), ("plum", 3)]
    assert stocked.control == before


def test_a_damaged_stage_fails_a_replay_and_loses_no_row(stocked):
    [kept] = (stocked.root / "data/stage/ingest_shop/objects").iterdir()
    kept.write_text("item,shop,price\n")
    stocked.edit(SOURCE, "min: 0", "min: 1")
    with pytest.raises(DataError, match="missing or damaged"):
        stocked.run()
    assert len(stocked.rows(PRICES)) == 3


def test_status_names_waiting_and_misplaced_files_and_ignores_unfinished_ones(stocked):
    stocked.stock("fig,north,4", file="new.csv")
    stocked.stock("fig,north,4", file="download.csv.part")
    stocked.drop("item/typo.csv", "x")
    status = stocked.status(INGEST)
    assert (status.state, status.reasons) == ("stale", ["1 file waits in the inbox, such as items/new.csv"])
    assert status.notices == ["item/typo.csv is in no folder that a source reads, such as items/"]


def test_a_resume_does_not_count_a_refused_file_that_has_since_been_delivered_anew(stocked):
    stocked.drop("items/more.csv", "nothing,like,it\n1,2,3")
    stocked.attempt()
    stocked.stock("fig,north,4", file="more.csv")
    stocked.run()
    stocked.act(INGEST, "rollback", to_release=3)
    assert stocked.act(INGEST, "resume")[INGEST, "validate"].message.endswith("0 files refused, in 3 deliveries")
