"""What publishing needs from a document store."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from headwater.serve.store import document_id
from headwater.serve.stores import open_documents
from tests.backends import on, unique

DOCUMENT = {
    "name": "東京 🙂",
    "n": 2**62,
    "x": 0.1 + 0.2,
    "whole": 1.0,
    "no": None,
    "on": True,
    "a.b`": [{"c": ""}],
    "m": {},
}


@pytest.fixture(params=on("sqlite", "firestore"))
def store(request, shop, monkeypatch):
    if request.param == "firestore":
        if real := request.getfixturevalue("real_google"):
            monkeypatch.setenv("FIRESTORE_DATABASE", real["database"])
        else:
            request.getfixturevalue("firestore")
        shop.use(documents={"engine": "firestore"}, google={"project": real["project"] if real else "test"})
    return open_documents(shop.services)


@pytest.fixture
def top(store):
    """A collection of this test's own."""
    name = unique()
    yield name
    store.write(dict.fromkeys(f"{name}/{each}" for each in store.collection(name)))


def test_a_document_is_read_back_replaced_whole_and_deleted(store, top):
    path = f"{top}/{document_id('BRK/B é %')}"
    for document in (DOCUMENT, {"name": "other"}, None):
        store.write({path: document})
        assert store.get(path) == document


def test_whole_doubles_and_integers_stay_what_they_are(store, top):
    store.write({f"{top}/a": DOCUMENT})
    assert [type(store.get(f"{top}/a")[name]) for name in ("n", "whole", "on")] == [int, float, bool]


def test_a_collection_holds_its_own_documents_and_outlives_its_parent(store, top):
    store.write({f"{top}/a": {"n": 1}, f"{top}/a/below/b": {"n": 2}, f"{top}/A": {"n": 3}})
    assert store.collection(top) == {"a": {"n": 1}, "A": {"n": 3}}
    store.write({f"{top}/a": None})
    assert store.collection(f"{top}/a/below") == {"b": {"n": 2}}
    store.write({f"{top}/a/below/b": None})


def test_a_count_is_of_the_documents_directly_in_the_collections(store, top):
    documents = {f"{top}/a": {"n": 1}, f"{top}/b": {"n": 2}, f"{top}/a/below/c": {"n": 3}}
    store.write(documents)
    counts = [store.count(paths) for paths in ([], [f"{top}/b/below"], [top], [top, f"{top}/a/below"])]
    store.write(dict.fromkeys(documents))
    assert counts == [0, 0, 2, 3]


def test_more_documents_than_fit_one_request_are_all_written(store, top):
    small = {f"{top}/{n}": {"n": n} for n in range(600)}
    store.write(small | {f"{top}/big{n}": {"text": "x" * 900_000} for n in range(13)})
    assert len(store.collection(top)) == 613


def test_a_switch_applies_whole_and_only_on_the_expected_publication(store, top):
    control = f"{top}/control"
    first = {f"{top}/a": {"v": 1}, f"{top}/b": {"v": 1}, control: {"publish_id": "1", "old.field": 1, "m": {"x": 1}}}
    second = {f"{top}/a": {"v": 2}, f"{top}/b": None, control: {"publish_id": "2", "m": {"y.z": 2}}}
    assert not store.switch(first, control, "0")
    assert store.switch(first, control, None)
    for wrong in (None, "0"):
        assert not store.switch(second, control, wrong)
    assert store.collection(top) == {path.partition("/")[2]: each for path, each in first.items()}
    assert store.switch(second, control, "1")
    assert store.collection(top) == {"a": {"v": 2}, "control": second[control]}


@pytest.mark.parametrize("before", [None, "0"])
def test_of_racing_switches_exactly_one_wins_whole(store, top, before):
    control = f"{top}/control"
    store.write({control: {"publish_id": before} if before else None})

    def switch(name):
        return store.switch({f"{top}/{each}": {"publish_id": name} for each in ("a", "b", "control")}, control, before)

    with ThreadPoolExecutor(6) as threads:
        wins = dict(zip("uvwxyz", threads.map(switch, "uvwxyz"), strict=True))
    [winner] = [name for name, has_won in wins.items() if has_won]
    assert [each["publish_id"] for each in store.collection(top).values()] == [winner] * 3
