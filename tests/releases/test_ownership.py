"""Who owns and holds a table, when DAGs are renamed, merged and deleted."""

import json

import pytest

from headwater.errors import DataError
from tests.workspace import BAD, GOLD, GOOD, INGEST, SERVE, SILVER

every_engine = pytest.mark.every_engine
MOVED = "transform_other_silver"
PUBLICATION = "include/publications/shop.yaml"
RENAMES = {
    INGEST: (
        "ingest_other",
        [
            ("include/sources/shop.yaml", "include/sources/other.yaml"),
            (f"data/stage/{INGEST}", "data/stage/ingest_other"),
        ],
    ),
    SILVER: (MOVED, [("include/sql/shop/silver", "include/sql/other/silver")]),
    SERVE: (
        "serve_other",
        [(PUBLICATION, "include/publications/other.yaml"), ("include/sql/shop/marts", "include/sql/other/marts")],
    ),
}


@pytest.mark.long
@every_engine
@pytest.mark.parametrize("dag", RENAMES)
def test_a_hold_follows_its_tables_to_another_dag(spoiled, dag):
    spoiled.act(dag, "rollback", to_release=1)
    renamed, moves = RENAMES[dag]
    for old, new in moves:
        spoiled.move(old, new)
    for force in (False, True):
        spoiled.run(force=force)
        assert (spoiled.served_shops(), spoiled.status(renamed).state) == (GOOD, "held")
    spoiled.stock("plum,south,4", file="next.csv")
    spoiled.act(renamed, "resume")
    spoiled.run()
    assert spoiled.served_shops() == (GOOD if dag == INGEST else BAD) | {"south": {"plum": 4}}
    assert set(spoiled.states().values()) == {"fresh"}


def test_one_held_model_holds_the_dag_that_it_moves_to(spoiled):
    spoiled.act(SILVER, "rollback", to_release=1)
    spoiled.move("include/sql/shop/silver/items.sql", "include/sql/other/silver/items.sql")
    spoiled.act(SILVER, "resume")
    spoiled.run()
    assert (spoiled.status(SILVER).state, spoiled.status(MOVED).state) == ("fresh", "held")
    assert spoiled.served_shops() == GOOD


@every_engine
@pytest.mark.long
def test_a_dag_that_is_gone_keeps_no_release_of_another_from_being_pruned(stocked, wait):
    stocked.edit("headwater.yaml", "10}", "1}")
    stocked.move("include/sql/shop/silver", "include/sql/other/silver")
    for price in (4, 5, 6):
        wait(days=100)
        stocked.stock(f"apple,north,{price}")
        stocked.run()
    assert stocked.rows(f"select min(release) from metrics.releases where unit = '{INGEST}'")[0][0] > 1


@every_engine
def test_a_deleted_layer_leaves_no_view_and_comes_back_whole(stocked):
    stocked.write("include/sql/other/gold/extra.sql", "/* key: [item] */ select item from silver.items")
    stocked.run()
    stocked.move("include/sql/other", "elsewhere")
    assert stocked.status("transform_other_gold").state == "retired"
    stocked.run()
    with pytest.raises(DataError, match="extra"):
        stocked.rows("select * from gold.extra")
    assert set(stocked.states().values()) == {"fresh"}

    stocked.move("elsewhere", "include/sql/other")
    stocked.run()
    assert len(stocked.rows("select * from gold.extra")) == 3


def test_a_layer_with_a_mistake_keeps_its_views(stocked):
    stocked.edit("include/sql/shop/gold/items.sql", "select", "selec t")
    stocked.run()
    assert len(stocked.rows("select * from gold.items")) == 3


@every_engine
@pytest.mark.long
def test_the_documents_of_a_renamed_collection_are_reported_until_they_are_removed(stocked):
    snapshot = f"shops/north/snapshots/{stocked.control['snapshots']['north']}"
    stocked.edit(PUBLICATION, "collection: shops", "collection: stores")
    stocked.run()
    assert "`headwater unpublish shops`" in " ".join(stocked.status(SERVE).reasons)
    assert list(stocked.watch()) == [SERVE]

    assert stocked.command("unpublish", "stores").returncode == 2
    assert stocked.command("unpublish", "shops", "--dry-run").returncode == 0
    assert stocked.served_shops() == GOOD
    backup = {f"shops/{name}": root for name, root in stocked.store.collection("shops").items()}
    assert stocked.command("unpublish", "shops").returncode == 0
    stocked.store.write(backup)
    assert list(stocked.watch()) == [SERVE]
    assert stocked.command("unpublish", "shops").returncode == 0
    assert (stocked.served_shops(), stocked.store.collection(f"{snapshot}/items")) == ({}, {})
    assert (list(stocked.store.collection("stores")), stocked.watch()) == (["north", "south"], {})


def test_a_collection_that_gets_its_name_back_serves_no_root_of_its_past(stocked):
    stocked.edit(PUBLICATION, "collection: shops", "collection: stores")
    stocked.stock("plum,north,3")
    stocked.run()
    stocked.edit(PUBLICATION, "collection: stores", "collection: shops")
    stocked.run()
    assert stocked.served_shops() == {"north": GOOD["north"] | {"plum": 3}}


def test_a_deleted_publication_is_reported_with_the_command_that_removes_all_it_left(stocked):
    for path in (PUBLICATION, "include/sql/shop/marts"):
        stocked.remove(path)
    stocked.run()
    status = stocked.status(SERVE)
    command = status.reasons[0].split("`")[1].split()
    assert (status.state, command[:2]) == ("retired", ["headwater", "unpublish"])
    assert stocked.command(*command[1:]).returncode == 0
    assert (stocked.served_shops(), stocked.control, SERVE in stocked.states()) == ({}, None, False)
    with pytest.raises(DataError, match="marts"):
        stocked.rows("select * from marts.fronts")


def test_a_deleted_mart_is_dropped(stocked):
    stocked.write("include/sql/shop/marts/extra.sql", "/* key: [item] */ select item from gold.items")
    stocked.run()
    stocked.remove("include/sql/shop/marts/extra.sql")
    stocked.run()
    with pytest.raises(DataError, match="extra"):
        stocked.rows("select * from marts.extra")


@every_engine
def test_a_source_that_is_renamed_while_the_clock_is_behind_is_read_at_once(stocked, wait):
    wait(days=-400)
    for old, new in RENAMES[INGEST][1]:
        stocked.move(old, new)
    stocked.stock("apple,north,9", file="next.csv")
    stocked.run()
    assert stocked.served_shops()["north"]["apple"] == 9
    newest = json.loads(stocked.command("history", "--json", "--limit", "4").stdout)
    assert [each["unit"] for each in newest] == [SERVE, GOLD, SILVER, "ingest_other"]


def test_one_release_from_a_clock_that_is_behind_prunes_nothing(stocked, wait):
    stocked.edit("headwater.yaml", "10}", "1}")
    for days in (0, 0, -400, 400):
        wait(days=days)
        stocked.run(GOLD, force=True)
    assert stocked.rows(f"select count(*) from metrics.releases where unit = '{GOLD}'") == [(5,)]
