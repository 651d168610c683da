"""The analytics engine and the documents are copies of a release, and nobody takes them on trust."""

import pytest

from headwater.errors import TransientError
from tests.workspace import GOLD, GOOD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.long
every_engine = pytest.mark.every_engine


@pytest.fixture
def shop(shop):
    return shop.use_analytics()


TWIN = """
    description: Publishes gold as it is.
    collection: twins
    id: shop
    document: {table: marts.totals}
    subcollections: {items: {table: gold.items, id: item}}
    control: {document: twins}
"""


@every_engine
@pytest.mark.parametrize("meanwhile", ["rolls back", "moves on"])
def test_a_publication_serves_one_release_whatever_another_does_to_the_replica(stocked, meanwhile):
    stocked.write("include/publications/twin.yaml", TWIN)
    totals = "/* key: [shop] */ select shop, sum(price) as total from gold.items group by shop"
    stocked.write("include/sql/twin/marts/totals.sql", totals)
    stocked.stock("apple,north,10")
    stocked.run(INGEST)
    stocked.tasks("serve_twin", stop_before="write_documents", force=True)
    if meanwhile == "rolls back":
        stocked.act(SERVE, "rollback", to_release=1)
    else:
        stocked.stock("apple,north,20")
        for dag in (INGEST, SILVER, GOLD, SERVE):
            stocked.tasks(dag)
    for task in ("write_documents", "validate_serving", "update_control_document"):
        stocked.task("serve_twin", task)
    root = stocked.store.get("twins/north")
    assert (root["total"], stocked.store.get(f"twins/north/snapshots/{root['snapshot']}/items/apple")["price"]) == (
        12,
        10,
    )


def test_marts_that_are_restored_in_the_analytics_engine_are_copied_again(stocked):
    stocked.run()
    older = (stocked.root / "data/analytics.duckdb").read_bytes()
    stocked.stock("apple,north,10")
    stocked.run()
    stocked.write("data/analytics.duckdb", older)
    assert stocked.status(SERVE).state == "damaged"
    stocked.run()
    assert stocked.copy_of("marts.shelves")[0] == ("apple", "north", 10)


@every_engine
@pytest.mark.parametrize("fault", ["switch", "announce"])
def test_a_publication_that_went_live_is_in_the_history_though_its_run_failed(stocked, monkeypatch, fault):
    kind = type(stocked.store)
    call = getattr(kind, fault)

    def fail_after(*arguments):
        call(*arguments)
        raise TransientError("no reply")

    stocked.stock("apple,north,10")
    with monkeypatch.context() as patch:
        patch.setattr(kind, fault, fail_after)
        stocked.attempt()
    live = stocked.control["publish_id"]
    stocked.stock("apple,north,11")
    stocked.run()
    published = [each for (each,) in stocked.rows("select publish_id from metrics.publications order by release")]
    assert published[1:] == [live, stocked.control["publish_id"]]
    assert set(stocked.states().values()) == {"fresh"}


@pytest.mark.parametrize("lost", ["data/documents.sqlite", "data/analytics.duckdb"])
def test_a_lost_file_is_found_by_status_and_the_watch_and_mended_by_the_next_run(stocked, lost):
    stocked.remove(lost)
    status = stocked.status(SERVE)
    assert (status.state, status.notices, list(stocked.watch())) == ("damaged", [], [SERVE])
    stocked.run()
    assert (stocked.served_shops(), len(stocked.copy_of("marts.shelves"))) == (GOOD, 3)
    assert (stocked.status(SERVE).state, stocked.watch()) == ("fresh", {})


@every_engine
@pytest.mark.parametrize("path", ["shops/north", "shops/north/snapshots/{}/items/pear"])
def test_so_is_one_deleted_document(stocked, path):
    stocked.store.write({path.format(stocked.control["publish_id"]): None})
    assert (stocked.status(SERVE).state, list(stocked.watch())) == ("damaged", [SERVE])
    stocked.run()
    assert (stocked.served_shops(), stocked.status(SERVE).state) == (GOOD, "fresh")


def test_a_store_that_cannot_be_read_is_reported_and_hides_no_other_dag(stocked):
    for file in ("data/analytics.duckdb", "data/documents.sqlite"):
        stocked.write(file, b"no database " * 1000)
        assert [unit for unit, state in stocked.states().items() if state != "fresh"] == [SERVE]
        assert file in stocked.watch()[SERVE]
        stocked.remove(file)
        stocked.run()
    assert (stocked.served_shops(), stocked.watch()) == (GOOD, {})


def test_documents_that_are_restored_from_a_backup_are_published_again(stocked):
    older = (stocked.root / "data/documents.sqlite").read_bytes()
    stocked.stock("apple,north,10")
    stocked.run()
    stocked.write("data/documents.sqlite", older)
    assert stocked.status(SERVE).state == "damaged"
    stocked.run()
    assert (stocked.served_shops()["north"]["apple"], stocked.control["sequence"]) == (10, 3)


def test_lost_documents_of_a_held_dag_are_reported_too(spoiled):
    spoiled.act(SERVE, "rollback", to_release=1)
    spoiled.remove("data/documents.sqlite")
    assert "is gone" in " ".join(spoiled.status(SERVE).reasons)
    assert list(spoiled.watch()) == [SERVE]


def test_a_held_dag_makes_its_rollback_again_on_documents_from_before_it(spoiled):
    backup = (spoiled.root / "data/documents.sqlite").read_bytes()
    spoiled.act(SERVE, "rollback", to_release=1)
    spoiled.write("data/documents.sqlite", backup)
    assert spoiled.served_shops() != GOOD
    spoiled.run()
    assert (spoiled.served_shops(), spoiled.status(SERVE).state, spoiled.watch()) == (GOOD, "held", {})


def test_a_new_name_for_a_field_of_the_control_document_is_published(stocked):
    stocked.edit("include/publications/shop.yaml", "id: shop\n", "id: shop\ncontrol: {roots_as: stores}\n")
    stocked.run()
    assert (stocked.control["stores"], "roots" in stocked.control) == (["north", "south"], False)
