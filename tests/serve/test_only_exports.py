"""A publication that has exports and no documents, and one whose rows hold lists."""

import json

import pytest

from tests.workspace import INGEST

DAG = "serve_bi"


@pytest.fixture
def exporting(stocked):
    stocked.write(
        "include/publications/bi.yaml", "{description: Files., exports: {bi: {tables: [gold.items], format: csv}}}"
    )
    stocked.run()
    return stocked


def exported(shop):
    """Returns the file that readers are pointed to. The control document must name the same version."""
    current = json.loads((shop.root / "data/exports/bi/current.json").read_text())
    assert shop.store.get("serving_control/bi")["exports"] == {"exports/bi/": current["version"]}
    return (shop.root / "data/exports/bi/current/gold.items.csv").read_text()


def test_the_files_follow_gold_and_a_rollback_and_each_change_is_announced_once(exporting):
    first = exported(exporting)
    assert ('"plum","south",3' in first, exporting.on_schedule(DAG).is_idle) == (True, True)
    exporting.stock("plum,south,4", file="later.csv")
    exporting.run()
    assert '"plum","south",4' in exported(exporting)
    exporting.act(DAG, "rollback", to_release=1)
    assert (exported(exporting), exporting.store.get("serving_control/bi")["sequence"]) == (first, 3)
    exporting.act(DAG, "resume")
    assert ('"plum","south",4' in exported(exporting), set(exporting.states().values())) == (True, {"fresh"})


def test_lost_files_are_written_again_and_an_erasure_reaches_them(exporting):
    exporting.remove("data/exports")
    assert exporting.states()[DAG] == "damaged"
    exporting.run(INGEST)
    assert exporting.command("erase", "bronze.items", "item=pear", "--yes").returncode == 0
    assert "apple" in exported(exporting)
    assert not any("pear" in each.read_text() for each in exporting.root.glob("data/exports/**/*.csv"))
    assert set(exporting.states().values()) == {"fresh"}


def test_the_other_commands_work_beside_it(exporting):
    exporting.edit("include/sql/shop/gold/items.sql", "price from", "price + 1 as price from")
    published = exporting.store.get("serving_control/bi")["publish_id"]
    for command in (["preview"], ["render"], ["report"], ["history", published]):
        done = exporting.command(*command)
        assert done.returncode == 0, done.stderr


def test_documents_need_all_their_settings(shop):
    shop.write("include/publications/bi.yaml", "{description: Files., id: item, exports: {bi: {tables: [gold.items]}}}")
    assert [each.message for each in shop.project.problems] == ["'collection' is missing.", "'document' is missing."]


def test_a_document_for_each_row_can_hold_a_list(stocked):
    listed = "list({item: item, price: price} order by price desc)[:1] as dearest"
    stocked.write(
        "include/sql/shop/gold/tops.sql", f"/* key: [shop] */ select shop, {listed} from silver.items group by shop"
    )
    settings = {"collection": "tops", "id": "shop", "snapshots": False, "document": {"table": "gold.tops"}}
    stocked.write(
        "include/publications/tops.yaml", json.dumps({"description": "", "control": {"document": "tops"}, **settings})
    )
    stocked.run()
    assert stocked.store.get("tops/north")["dearest"] == [{"item": "pear", "price": 2}]
