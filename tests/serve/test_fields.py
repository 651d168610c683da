"""A `json` column, from a file through models in SQL and Python to documents and exports."""

import json

import pytest

from headwater.errors import DataError
from tests.ingest.inboxes import declare, deliver

pytestmark = pytest.mark.long

DETAILS = {"tags": ["red", "sale"], "size": {"cm": 1.5, "is_big": False}, "path": [[1, 2]], "code": 10**30}
SERVED = DETAILS | {"path": [{"items": [1, 2]}], "code": str(10**30)}
MODELS = {
    "silver/items.sql": "/* key: [id] */ select id, details from bronze.t where details is not null",
    "gold/items.sql": """
        /* key: [id] */
        select id, details, details -> 'size' as size, details ->> '$.tags[0]' as tag, [id, 7] as pair,
            {'id': id, 'day': date '2026-01-01'} as wrapped
        from silver.items""",
    "marts/items.sql": "/* key: [id] */ select id, details, size, tag, pair, wrapped from gold.items",
}
PUBLICATION = {"description": "Items.", "collection": "items", "id": "id"}


def publish(shop, *, snapshots):
    declare(shop, "id:integer details:json")
    for path, text in MODELS.items():
        if snapshots or "marts" not in path:
            shop.write(f"include/sql/shop/{path}", text)
    document = {"snapshots": snapshots, "document": {"table": "marts.items" if snapshots else "gold.items"}}
    shop.write("include/publications/shop.yaml", json.dumps(PUBLICATION | document))


def send(shop, details):
    deliver(shop, {"a.jsonl": json.dumps({"id": 1, "details": details})})
    return shop.store.get("items/1")


@pytest.mark.every_engine
@pytest.mark.parametrize("snapshots", [True, False])
def test_documents_get_nested_values(shop, snapshots):
    publish(shop, snapshots=snapshots)
    document = send(shop, DETAILS)
    assert (document["details"], document["size"], document["tag"]) == (SERVED, DETAILS["size"], "red")
    assert (document["pair"], document["wrapped"]) == ([1, 7], {"id": 1, "day": "2026-01-01"})
    for size in ([1], [True], "text", None):
        assert repr(send(shop, {"size": size})["size"]) == repr(size)


@pytest.mark.parametrize(
    ("details", "message"),
    [({"a": {"": 1}}, "an empty name"), (json.loads('{"a":' * 21 + "1" + "}" * 21), "21 levels")],
)
def test_json_that_firestore_would_refuse_is_not_published(shop, details, message):
    publish(shop, snapshots=False)
    with pytest.raises(DataError, match=message):
        send(shop, details)
    assert shop.store.collection("items") == {}


def test_a_csv_export_writes_every_digit_of_a_decimal(shop):
    declare(shop, "id:integer balance:decimal(18,8)")
    shop.write("include/sql/shop/gold/items.sql", "/* key: [id] */ select id, balance from bronze.t")
    exports = {"document": {"table": "gold.items"}, "exports": {"bi": {"tables": ["gold.items"], "format": "csv"}}}
    shop.write("include/publications/shop.yaml", json.dumps(PUBLICATION | exports))
    deliver(shop, {"a.csv": "id,balance\n1,0\n2,-0.00000025\n"})
    written = (shop.root / "data/exports/bi/current/gold.items.csv").read_text().replace('"', "")
    assert written.split() == ["id,balance", "1,0.00000000", "2,-0.00000025"]
