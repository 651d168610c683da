import itertools

import pytest

from headwater.errors import DataError, OwnershipError, TransientError
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.every_engine

FIRST = {"north": {"apple": 1.5, "pear": 2}, "south": {"plum": 3}}
SECOND = {"north": {"apple": 10, "pear": 2}, "south": {"plum": 30}}
SHELVES = "include/sql/shop/marts/shelves.sql"
PUBLICATION = "include/publications/shop.yaml"


def up_to_gold(workspace, *rows):
    workspace.stock(*rows)
    for dag in (INGEST, SILVER, GOLD):
        workspace.tasks(dag, run_id=str(rows))


def snapshot_of(workspace, root):
    return f"shops/{root}/snapshots/{workspace.control['snapshots'][root]}"


def test_the_control_document_says_what_is_served(stocked):
    first = stocked.control
    stocked.stock("apple,north,10")
    stocked.run()
    control = stocked.control
    assert control.pop("published_at").endswith("Z")
    assert control == {
        "publish_id": control["publish_id"],
        "previous_publish_id": first["publish_id"],
        "sequence": 2,
        "schema_version": 1,
        "pipeline": "shop",
        "publisher": SERVE,
        "database": "main",
        "roots": ["north", "south"],
        "snapshots": {"north": control["publish_id"], "south": first["publish_id"]},
        "changed": ["north"],
        "root_doc_count": 2,
        "item_doc_count": 3,
        "gold_release": 2,
    }
    assert stocked.store.get("shops/north")["as_of"] == "2024-01-31"


def test_a_root_that_did_not_change_gets_no_writes(stocked):
    stocked.stock("apple,north,10")
    stocked.run()
    assert len(stocked.store.collection("shops/north/snapshots")) == 2
    assert len(stocked.store.collection("shops/south/snapshots")) == 1


def test_a_gold_change_that_no_document_shows_is_no_event(stocked):
    before = stocked.control
    stocked.edit("include/sql/shop/gold/items.sql", "price from", "price, 1 as unused from")
    assert stocked.run()[SERVE, "update_control_document"].is_skipped
    assert stocked.control == before


@pytest.mark.long
def test_a_fault_after_any_write_leaves_readers_one_whole_publication(stocked, monkeypatch):
    up_to_gold(stocked, "apple,north,10", "plum,south,30")
    kind = type(stocked.store)
    write = kind.write
    for allowed in itertools.count():
        budget = iter(range(allowed))

        def one_at_a_time(store, changes, budget=budget):
            for path, document in changes.items():
                if next(budget, None) is None:
                    raise TransientError("the connection dropped")
                write(store, {path: document})
                assert stocked.served_shops() == FIRST

        monkeypatch.setattr(kind, "write", one_at_a_time)
        if (SERVE, "update_control_document") in stocked.attempt(SERVE):
            break
        assert (stocked.served_shops(), stocked.control["sequence"]) == (FIRST, 1)
    assert allowed == 5
    assert (stocked.served_shops(), stocked.control["sequence"]) == (SECOND, 2)


@pytest.mark.parametrize(
    ("name", "document"),
    [("items/apple", None), ("items/apple", {"item": "apple", "shop": "north", "price": 11}), ("items/ghost", {})],
    ids=["missing", "altered", "extra"],
)
def test_documents_that_differ_from_the_marts_never_reach_the_control_document(stocked, name, document):
    up_to_gold(stocked, "apple,north,10")
    stocked.tasks(SERVE, stop_before="validate_serving")
    newest = max(stocked.store.collection("shops/north/snapshots"))
    stocked.store.write({f"shops/north/snapshots/{newest}/{name}": document})

    with pytest.raises(DataError, match=f"1 document differs from the marts, such as .*{name}"):
        stocked.task(SERVE, "validate_serving")
    with pytest.raises(OwnershipError, match="validate_serving has not passed"):
        stocked.task(SERVE, "update_control_document")
    assert (stocked.served_shops(), stocked.control["sequence"]) == (FIRST, 1)


def test_documents_written_again_must_be_validated_again(stocked):
    up_to_gold(stocked, "apple,north,10")
    stocked.tasks(SERVE, stop_before="update_control_document")
    stocked.task(SERVE, "write_documents")
    with pytest.raises(OwnershipError, match="validate_serving has not passed"):
        stocked.task(SERVE, "update_control_document")


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize(
    ("path", "old", "new", "message"),
    [
        (SHELVES, "gold.items", "gold.items where 1 = 0", "marts.shelves has no rows for"),
        ("include/sql/shop/marts/fronts.sql", "gold.shops", "gold.shops where 1 = 0", "marts.fronts has 0 rows"),
        ("include/sql/shop/gold/shops.sql", "group by", "where 1 = 0 group by", "would remove every root"),
    ],
)
def test_an_empty_mart_never_wipes_what_is_served(stocked, path, old, new, message, force):
    stocked.edit(path, old, new)
    with pytest.raises(DataError, match=message):
        stocked.run(force=force)
    assert (stocked.served_shops(), stocked.control["sequence"]) == (FIRST, 1)


def test_a_root_may_lose_its_few_documents_and_its_many_only_if_the_publication_says_so(stocked):
    stocked.stock(*(f"nail{n},west,1" for n in range(20)), file="nails.csv")
    stocked.edit(SHELVES, "gold.items", "gold.items where shop <> 'south'")
    stocked.run()
    assert (stocked.served_shops()["south"], len(stocked.served_shops()["west"])) == ({}, 20)

    stocked.edit(SHELVES, "<> 'south'", "= 'north'")
    with pytest.raises(DataError, match=r"no rows for 'west', which is served with 20.*`may_be_empty: true`"):
        stocked.run()
    stocked.edit(PUBLICATION, "count_as: item", "count_as: item, may_be_empty: true")
    stocked.run()
    assert stocked.served_shops() == FIRST | {"south": {}, "west": {}}


@pytest.mark.long
def test_the_rows_of_a_held_root_show_that_a_subcollection_is_not_empty_for_all(stocked):
    stocked.edit(SHELVES, "gold.items", "gold.items where price < 100")
    stocked.stock("apple,north,0", "plum,south,100")
    stocked.run()
    assert stocked.served_shops() == FIRST | {"south": {}}


@pytest.mark.long
def test_a_rollback_may_take_back_all_of_a_roots_many_documents(stocked):
    stocked.edit(SHELVES, "gold.items", "gold.items where item <> 'plum'")
    stocked.run()
    stocked.stock(*(f"nail{n},south,1" for n in range(20)), file="nails.csv")
    stocked.run()
    stocked.act(INGEST, "rollback", to_release=1)
    stocked.run()
    assert stocked.served_shops() == FIRST | {"south": {}}


@pytest.mark.long
def test_a_rollback_to_a_release_that_was_refused_is_refused_too(stocked):
    stocked.edit(SHELVES, "gold.items", "gold.items where price < 100")
    stocked.run()
    for name, rows in (("bad", ["apple,north,100", "pear,north,100", "plum,south,100"]), ("next", ["fig,north,200"])):
        stocked.stock(*rows, file=f"{name}.csv")
        with pytest.raises(DataError, match="no rows for 'north', 'south', which are served with 3"):
            stocked.run()
    with pytest.raises(DataError, match="may_be_empty"):
        stocked.act(INGEST, "rollback", to_release=2)
    assert stocked.served_shops() == FIRST


def test_a_mart_that_fails_a_check_replaces_no_mart(stocked):
    stocked.edit(SHELVES, "/* key: [item] */", "/* {key: [item], checks: [expect: price < 5]} */")
    stocked.stock("apple,north,10")
    with pytest.raises(DataError, match="check 'price < 5' failed"):
        stocked.run()
    assert stocked.rows("select total from marts.fronts where shop = 'north'") == [(3.5,)]
    assert stocked.rows("select max(price) from pending.marts_shelves") == [(10,)]


def test_a_held_root_is_left_as_it_is_while_the_others_move_on(stocked):
    stocked.stock("apple,north,0", "plum,south,30")
    stocked.run()
    assert stocked.served_shops() == {"north": FIRST["north"], "south": {"plum": 30}}
    assert stocked.control["item_doc_count"] == 3
    assert (stocked.status(SERVE).state, stocked.status(SERVE).reasons[0][:5]) == ("held", "north")


@pytest.mark.long
def test_a_held_root_shows_why_on_top_of_its_snapshot_until_it_is_released_or_rolled_back(stocked):
    stocked.edit("include/publications/shop.yaml", "held: is_held", "held: is_held, while_held: [is_held]")
    before = stocked.store.get("shops/north")
    stocked.stock("apple,north,0")
    stocked.run()
    assert (stocked.store.get("shops/north"), stocked.control["changed"]) == (before | {"is_held": True}, ["north"])
    assert all(each.is_skipped for each in stocked.run().values())
    stocked.act(SERVE, "rollback", to_release=1)
    assert stocked.store.get("shops/north") == before
    stocked.stock("apple,north,1.5")
    stocked.run()
    stocked.act(SERVE, "rollback", to_release=2)
    assert stocked.store.get("shops/north")["is_held"]
    stocked.act(SERVE, "resume")
    assert stocked.store.get("shops/north") == before


def test_a_root_that_is_no_longer_declared_is_removed(stocked):
    stocked.stock("plum,north,3")
    stocked.run()
    assert list(stocked.served_shops()) == ["north"]
    assert (stocked.control["roots"], stocked.control["changed"]) == (["north"], ["north", "south"])


@pytest.mark.parametrize("part", ["root", "snapshot", "item"])
def test_a_manual_run_restores_a_deleted_document(stocked, part):
    snapshot = snapshot_of(stocked, "north")
    path = {"root": "shops/north", "snapshot": snapshot, "item": f"{snapshot}/items/pear"}[part]
    stocked.store.write({path: None})
    stocked.run(SERVE, force=True)
    assert stocked.served_shops() == FIRST
    assert (stocked.control["sequence"], stocked.control["changed"]) == (2, ["north"])


def test_a_manual_run_with_nothing_to_repair_writes_only_the_control_document(stocked):
    before = stocked.control
    stocked.run(SERVE, force=True)
    assert (stocked.control["sequence"], stocked.control["changed"]) == (2, [])
    assert stocked.control["snapshots"] == before["snapshots"]


def test_a_manual_run_reports_a_held_root_that_it_cannot_repair(stocked):
    stocked.stock("apple,north,0")
    stocked.run()
    stocked.store.write({f"{snapshot_of(stocked, 'north')}/items/pear": None})
    outcome = stocked.run(SERVE, force=True)[SERVE, "write_documents"]
    assert outcome.is_warning
    assert "north: documents are missing or altered" in outcome.message


def test_a_held_root_that_is_gone_leaves_the_control_document(stocked):
    stocked.stock("apple,north,0")
    stocked.run()
    stocked.store.write(dict.fromkeys(["serving_control/current", "shops/north", snapshot_of(stocked, "north")]))
    stocked.run()
    assert stocked.control["roots"] == list(stocked.served_shops()) == ["south"]


def test_the_sweep_restores_a_deleted_control_document_with_a_higher_sequence(stocked):
    stocked.store.write({"serving_control/current": None})
    stocked.run()
    assert (stocked.served_shops(), stocked.control["sequence"]) == (FIRST, 2)


def test_a_retry_that_finds_its_own_publication_has_succeeded(stocked, monkeypatch):
    up_to_gold(stocked, "apple,north,10", "plum,south,30")
    stocked.tasks(SERVE, stop_before="update_control_document")
    kind = type(stocked.store)
    switch = kind.switch

    def reply_lost(*arguments):
        switch(*arguments)
        raise TransientError("the reply was lost")

    with monkeypatch.context() as patch:
        patch.setattr(kind, "switch", reply_lost)
        with pytest.raises(TransientError):
            stocked.task(SERVE, "update_control_document")
    published = stocked.control
    assert not stocked.task(SERVE, "update_control_document").is_skipped
    assert (stocked.served_shops(), stocked.control) == (SECOND, published)


def test_a_publisher_that_was_overtaken_switches_nothing(stocked):
    up_to_gold(stocked, "apple,north,10", "plum,south,30")
    stocked.tasks(SERVE, stop_before="update_control_document")
    stocked.store.write({"serving_control/current": stocked.control | {"publish_id": "theirs", "sequence": 7}})
    with pytest.raises(DataError, match="another publisher"):
        stocked.task(SERVE, "update_control_document")
    assert stocked.served_shops() == FIRST
    stocked.run()
    assert (stocked.served_shops(), stocked.control["sequence"]) == (SECOND, 8)


def test_a_replaced_snapshot_is_deleted_only_after_its_grace_period(stocked):
    first = snapshot_of(stocked, "north")
    for price in (10, 11):
        stocked.stock(f"apple,north,{price}")
        stocked.run()
    assert len(stocked.store.collection(f"{first}/items")) == 2
    stocked.edit(PUBLICATION, "id: shop", "id: shop\ngrace_hours: 0")
    stocked.run()
    assert stocked.store.collection(f"{first}/items") == {}
    assert list(stocked.store.collection("shops/north/snapshots")) == [stocked.control["snapshots"]["north"]]


def test_the_environment_moves_the_control_document(shop, monkeypatch):
    for name, value in (("DATABASE", "eu"), ("CONTROL_COLLECTION", "signals"), ("CONTROL_DOCUMENT", "shop")):
        monkeypatch.setenv(f"FIRESTORE_{name}", value)
    shop.stock("apple,north,1")
    shop.run()
    assert shop.store.get("signals/shop")["database"] == "eu"
    assert shop.control is None


def test_values_that_look_like_paths_or_sql_stay_text(shop):
    shop.stock("a/b,o'neil; drop table x,1", "..,o'neil; drop table x,2")
    shop.run()
    assert shop.served_shops() == {"o'neil; drop table x": {"a%2Fb": 1, "%2E.": 2}}
