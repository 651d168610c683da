import pytest

from headwater.errors import DataError
from headwater.serve.documents.limits import require_one_commit, require_within_limits


@pytest.mark.parametrize(
    ("path", "document", "message"),
    [
        (f"a/{'é' * 751}", {}, "an id of over 1,500 bytes"),
        ("a/b", {"text": "é" * 2**19}, "would take 1,048,6"),
        ("a/b", {"days": [1] * 40_000}, "40,002 index entries"),
        ("a/b", {"days": [{"__name__": 1}]}, "a field named __name__"),
    ],
    ids=["id", "size", "index entries", "field name"],
)
def test_a_document_that_firestore_would_refuse_is_named(path, document, message):
    require_within_limits({f"a/{'é' * 750}": {"text": "x" * 1_000_000, "days": [1] * 4000}})
    with pytest.raises(DataError, match=message):
        require_within_limits({path: document})


def test_a_switch_must_fit_one_commit_and_one_event():
    roots = {f"a/{n}": {"text": "x" * 900_000} for n in range(5)}
    with pytest.raises(DataError, match="one commit holds"):
        require_one_commit(roots, "000001-abcdefgh", [])
    require_one_commit({}, "000001-abcdefgh", [f"index_{n:04}" for n in range(1000)])
    with pytest.raises(DataError, match="too many for one control document"):
        require_one_commit({}, "000001-abcdefgh", [f"index_{n:04}" for n in range(5000)])


def test_limits_are_checked_before_anything_is_written(stocked):
    huge = "case when item = 'plum' then repeat('x', 2000000) end as essay"
    stocked.edit("include/sql/shop/marts/shelves.sql", "price from", f"price, {huge} from")
    with pytest.raises(DataError, match=r"'shops/south/snapshots/.*/items/plum' would take"):
        stocked.run()
    assert len(stocked.store.collection("shops/north/snapshots")) == 1
