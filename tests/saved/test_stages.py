"""A stage of each format, with files that today's readers would refuse or reject rows of: see save_stage.py."""

import json

import pytest

from tests.saved.test_formats import unpack

pytestmark = pytest.mark.long

ROWS = "select id, v, n, seen::text from bronze.t"
MENDED = {"barcode": ("4001234567891", None, None)}


@pytest.fixture(params=range(1, 5))
def saved(request, tmp_path):
    shop = unpack(f"stage-{request.param}", tmp_path)
    loaded = json.loads((tmp_path / "loaded.json").read_text())
    shop.loaded = {each["id"]: (each["v"], each["n"], each["seen"]) for each in loaded} | MENDED
    return shop


def rows(shop):
    return {key: tuple(rest) for key, *rest in shop.rows(ROWS)}


def test_it_replays_whole_with_its_wrong_values_mended_and_is_converted_only_once(saved, monkeypatch):
    saved.run()
    assert rows(saved) == saved.loaded
    monkeypatch.setattr(
        "headwater.ingest.stage.kept_rows._keep_if_needed", lambda *_: pytest.fail("it was converted again")
    )
    saved.remove("data/warehouse.duckdb")
    saved.run()
    assert rows(saved) == saved.loaded


def test_a_new_file_gets_no_such_leniency(saved):
    saved.drop("t/new.csv", "id,v,n\nnew,short\n")
    saved.run()
    assert rows(saved) == saved.loaded


def test_a_code_page_that_is_declared_later_mends_a_file_of_version_0_2(tmp_path):
    shop = unpack("stage-2", tmp_path)
    shop.run()
    assert rows(shop)["town"][0] == "£ódŸ"
    shop.edit("include/sources/odd.yaml", '"folder"', '"encoding": "windows-1250", "folder"')
    shop.run()
    assert rows(shop)["town"][0] == "Łódź"


def test_an_erasure_reaches_the_kept_rows_and_leaves_the_others(tmp_path):
    shop = unpack("stage-2", tmp_path)
    shop.run()
    before = rows(shop)
    assert shop.command("erase", "bronze.t", "v=short", "--yes").returncode == 0
    shop.remove("data/warehouse.duckdb")
    shop.run()
    assert rows(shop) == {key: each for key, each in before.items() if key != "b"}
    assert not any(b"short" in each.read_bytes() for each in (tmp_path / "data/stage/ingest_odd/objects").iterdir())


def test_a_key_that_an_earlier_version_tidied_does_not_stand_beside_its_new_self(tmp_path):
    shop = unpack("stage-4", tmp_path)
    shop.run()
    with shop.warehouse.transaction() as db:  # as if 0.3.0 had loaded it, and spelled that key otherwise
        [(stored,)] = db.rows("select stored_as from ledger.tables where table_name = 'bronze.t'")
        db.execute(f"update {stored} set id = 'as it was read then' where id = 'barcode'")
        db.execute("update ledger.tables set code_hash = null")
    shop.drop("t/again.jsonl", '{"id": "barcode", "v": "new"}\n')
    shop.run()
    assert (rows(shop)["barcode"][0], "as it was read then" in rows(shop)) == ("new", False)
