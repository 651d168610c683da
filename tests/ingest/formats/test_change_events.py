"""The files of Debezium and of Datastream, made up after the formats that their makers document."""

import base64
import gzip
import io
import json
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.ingest.inboxes import SOURCE, bronze, declare, deliver
from tests.traces import files_with

pytestmark = pytest.mark.long

UNAVAILABLE = "__debezium_unavailable_value"
COLUMNS = {"id": "integer", "total": "decimal(12,2)", "due": "date", "at": "timestamp", "body": "text"}
LISTED = 'id, total, due, "at", body'
EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - a time without a zone
FIELDS = [
    {"field": "id", "type": "int32"},
    {"field": "total", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    {"field": "due", "type": "int32", "name": "io.debezium.time.Date"},
    {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    {"field": "body", "type": "string"},
]


def event(op, lsn, after=None, before=None, **source):
    about = {"connector": "postgresql", "schema": "public", "table": "t", "ts_ms": 1, "lsn": lsn} | source
    return {"before": before, "after": after, "source": about, "op": op, "ts_ms": 2}


def lines(*records):
    return "".join(json.dumps(each, default=str) + "\n" for each in records)


def as_debezium(place, op, row, is_body_unchanged, *, with_schema):
    cents = base64.b64encode(int(row["total"] * 100).to_bytes(4, signed=True)).decode()
    sent = row | {
        "total": cents if with_schema else str(row["total"]),
        "due": (row["due"] - EPOCH.date()).days,
        "at": (row["at"] - EPOCH) // timedelta(microseconds=1),
        "body": UNAVAILABLE if is_body_unchanged else row["body"],
    }
    own = event(op, place, before=dict.fromkeys(row) | {"id": row["id"]}) if op == "d" else event(op, place, sent)
    schema = {"type": "struct", "fields": [{"field": "before", "fields": FIELDS}, {"field": "after", "fields": FIELDS}]}
    return [{"schema": schema, "payload": own} if with_schema else own, *[None] * (op == "d")]


def as_datastream(place, op, row):
    about = {"schema": "public", "table": "t", "is_deleted": op == "d"}
    keys = [1_700_000_000_000 + place // 1000, f"{place >> 8:X}/{place & 255:X}"]
    return {"sort_keys": keys, "source_metadata": about, "payload": row | {"at": row["at"].replace(tzinfo=UTC)}}


def record_of(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": each, "type": kind} for each, kind in fields.items()]}


def avro(schema, records):
    fastavro.writer(file := io.BytesIO(), schema, records)
    return file.getvalue()


DATASTREAM_SCHEMA = record_of(
    "event",
    sort_keys={"type": "array", "items": ["string", "long"]},
    source_metadata=record_of("about", schema="string", table="string", is_deleted=["null", "boolean"]),
    payload=record_of(
        "payload",
        id="int",
        total=["null", {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}],
        due=["null", {"type": "int", "logicalType": "date"}],
        at=["null", {"type": "long", "logicalType": "timestamp-micros"}],
        body=["null", "string"],
    ),
)


def file_of(kind, changes):
    if kind.startswith("debezium"):
        sent = (record for each in changes for record in as_debezium(*each, with_schema=kind.endswith("schema")))
        return "json", lines(*sent)
    records = [as_datastream(*each[:3]) for each in changes]
    if kind.endswith("parquet"):
        as_texts = [each | {"sort_keys": list(map(str, each["sort_keys"]))} for each in records]
        pq.write_table(pa.Table.from_pylist(as_texts), file := io.BytesIO())
        return "parquet", file.getvalue()
    if kind.endswith("avro"):
        return "avro", avro(DATASTREAM_SCHEMA, records)
    return "jsonl.gz", gzip.compress(lines(*records).encode())


def life_of_a_table(rng):
    """Returns the changes in their true order, and the rows that they leave."""
    table, changes, place = {}, [], 0
    for _ in range(120):
        place, key = place + rng.choice([1, 7, 300]), rng.randrange(12)
        op = rng.choice("uuud") if key in table else "c"
        is_body_unchanged = op == "u" and rng.random() < 0.7
        row = {
            "id": key,
            "total": Decimal(rng.randint(-9999, 9999)) / 100,
            "due": date(1960, 1, 1) + timedelta(rng.randrange(30000)),
            "at": EPOCH + timedelta(days=20000, microseconds=rng.randrange(10**12)),
            "body": table[key]["body"] if is_body_unchanged else rng.choice([None, f"text {place}"]),
        }
        changes.append((place, op, row, is_body_unchanged))
        table = {other: each for other, each in table.items() if other != key} | ({} if op == "d" else {key: row})
    return changes, sorted((tuple(each.values()) for each in table.values()), key=repr)


@pytest.mark.every_engine
@pytest.mark.parametrize(
    "kind", ["debezium", "debezium with schema", "datastream json", "datastream avro", "datastream parquet"]
)
def test_shuffled_and_repeated_files_give_the_table_that_their_order_gives(shop, kind):
    rng = random.Random(kind)
    changes, expected = life_of_a_table(rng)
    changes += rng.sample(changes, 40)
    rng.shuffle(changes)
    declare(shop, COLUMNS, changes=kind.split()[0], keep_history=True)
    for at in range(8):
        suffix, content = file_of(kind, changes[at::8])
        shop.drop(f"t/2026/01/{rng.randint(10, 28)}/{at}.{suffix}", content)
        if at % 3 != 0:
            shop.run()
    status = shop.status(SOURCE)
    assert (sorted(bronze(shop, LISTED)), status.state, status.notices) == (sorted(expected), "fresh", [])
    history = bronze(shop, f"{LISTED}, _valid_from, _valid_to", "t_history")
    assert sorted(each[:5] for each in history if each[-1] is None) == sorted(expected)
    shop.act(SOURCE, "replay")
    assert sorted(bronze(shop, LISTED)) == sorted(expected)
    assert bronze(shop, f"{LISTED}, _valid_from, _valid_to", "t_history") == history


def test_a_truncation_removes_what_came_before_it_also_if_that_arrives_later(shop):
    declare(shop, "id:integer", changes="debezium", keep_history=True)
    deliver(shop, {"a.jsonl": lines(event("c", 1, {"id": 1}), event("c", 9, {"id": 9}))})
    deliver(shop, {"b.jsonl": lines(event("t", 5))})
    assert not deliver(
        shop, {"c.jsonl": lines(event("c", 2, {"id": 2}), event("c", 6, {"id": 6})), "d.jsonl": "null\n"}
    )
    for _ in range(2):
        assert bronze(shop, "id, _valid_to is null", "t_history") == [(1, False), (6, True), (9, True)]
        assert bronze(shop) == [(6,), (9,)]
        shop.act(SOURCE, "replay")


def test_a_large_value_that_no_event_has_brought_is_a_null_with_a_notice(shop):
    declare(shop, {"id": "integer", "doc": {"type": "json", "required": True}}, changes="debezium")
    deliver(shop, {"b.jsonl": lines(event("u", 2, {"id": 1, "doc": UNAVAILABLE}))})
    assert (bronze(shop), "a large value that no event has brought" in shop.status(SOURCE).notices[0]) == (
        [(1, None)],
        True,
    )
    deliver(shop, {"a.jsonl": lines(event("r", 1, {"id": 1, "doc": '{"a": 1.10}'}))})
    assert (bronze(shop), shop.status(SOURCE).notices) == ([(1, '{"a":1.10}')], [])


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ({"file": "bin.000009", "pos": 900, "row": 0}, {"file": "bin.000010", "pos": 4, "row": 0}),
        ({"file": "bin.000009", "pos": 900, "row": 9}, {"file": "bin.000009", "pos": 900, "row": 10}),
        ({"commit_lsn": "00000027:00000758:0005"}, {"commit_lsn": "00000027:00000ac0:0002"}),
        ({"scn": "999"}, {"scn": "1000"}),
        ({"lsn": 50, "sequence": '[null,"50"]'}, {"lsn": 40, "sequence": '["60","40"]'}),
    ],
)
def test_each_database_has_its_own_place_in_its_log(shop, older, newer):
    declare(shop, "id:integer v:text", changes="debezium")
    for name, source in (("new", newer), ("old", older)):
        deliver(
            shop, {f"{name}.json": json.dumps({"op": "u", "after": {"id": 1, "v": name}, "source": source}, indent=2)}
        )
    assert bronze(shop, "v") == [("new",)]


def test_a_declared_key_that_an_update_changes_leaves_no_row_behind(shop):
    declare(shop, "id:integer", changes="debezium")
    deliver(
        shop, {"a.jsonl": lines({"key": 1, "value": event("c", 1, {"id": 1})}, event("u", 2, {"id": 2}, {"id": 1}))}
    )
    assert bronze(shop) == [(2,)]


def test_avro_from_debezium_has_its_types_in_notes(shop):
    row = record_of("row", id="int", at=["null", {"type": "long", "connect.name": "io.debezium.time.Timestamp"}])
    schema = record_of(
        "envelope", before=["null", row], after=["null", "row"], source=record_of("s", lsn="long"), op="string"
    )
    declare(shop, "id:integer at:timestamp", changes="debezium")
    deliver(shop, {"a.avro": avro(schema, [event("c", 1, {"id": 1, "at": -1000})])})
    assert bronze(shop) == [(1, EPOCH - timedelta(seconds=1))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(event("c", 1, {"id": 1, "total": "B1s="})), "decimal.handling.mode=string"),
        (lines(event("c", 1, {"id": 1}), event("c", 2, {"id": 1}, table="other")), "Set changes_of"),
        (lines({"id": 1, "__deleted": "false"}), "set `newest_by` and `deleted_when`"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_the_cause(shop, content, message):
    declare(shop, COLUMNS, changes="debezium")
    assert message in deliver(shop, {"a.jsonl": content})


def test_a_time_whose_unit_is_unclear_is_rejected_until_the_column_says(shop):
    born = lines(event("c", 1, {"id": 1, "at": 86_400_000_000}), event("c", 2, {"id": 2}, table="other"))
    for column, expected in (({}, []), ({"epoch": "microseconds"}, [(1, EPOCH + timedelta(1))])):
        declare(
            shop, {"id": "integer", "at": {"type": "timestamp", **column}}, changes="debezium", changes_of="public.t"
        )
        deliver(shop, {"a.jsonl": born})
        assert bronze(shop) == expected


def test_an_erasure_goes_by_the_newest_version_and_reaches_the_before_of_an_event(shop):
    declare(shop, "id:integer email:text", changes="debezium")
    ada, other = ({"id": key, "email": "ada@example.org"} for key in (1, 2))
    deliver(shop, {"a.jsonl": lines(event("u", 5, ada)), "b.jsonl": lines(event("c", 1, {"id": 1, "email": "old"}))})
    deliver(shop, {"c.jsonl": lines(event("u", 7, {"id": 2, "email": "bo@example.org"}, other))})
    assert shop.command("erase", "bronze.t", "email=ada@example.org", "--yes").returncode == 0
    assert bronze(shop) == [(2, "bo@example.org")]
    assert not [
        each for each in (shop.root / "data/stage").rglob("*") if each.is_file() and b"ada@" in each.read_bytes()
    ]


def test_the_truncation_of_a_partition_removes_only_its_own_rows(shop):
    declare(shop, "id:integer", changes="debezium", changes_of="shop.public.t_*")
    old, live = ({"db": "shop", "table": name} for name in ("t_2025", "t_2026"))
    created = [event("c", number, {"id": number}, **place) for number, place in enumerate([old, live, old])]
    deliver(shop, {"a.jsonl": lines(*created)})
    deliver(shop, {"b.jsonl": lines(event("t", 9, **old))})
    deliver(shop, {"late.jsonl": lines(event("c", 5, {"id": 2}, **live), event("c", 6, {"id": 3}, **old))})
    for _ in range(2):
        assert bronze(shop) == [(1,), (2,)]
        shop.act(SOURCE, "replay")


def test_the_files_of_two_tables_are_never_mixed_and_a_name_that_matches_neither_is_told(shop):
    declare(shop, "id:integer", changes="debezium")
    deliver(shop, {"a.jsonl": lines(event("c", 1, {"id": 1}))})
    found = deliver(shop, {"b.jsonl": lines(event("d", 2, before={"id": 1}, table="other"))})
    assert ("earlier files had those of public.t. Set changes_of" in found, bronze(shop)) == (True, [(1,)])
    declare(shop, "id:integer", changes="debezium", changes_of="topic.t")
    assert "The files have those of public.other, public.t." in deliver(shop, {})
    declare(shop, "id:integer", changes="debezium", changes_of="t")
    assert (deliver(shop, {}), bronze(shop)) == (None, [(1,)])


def test_a_deletion_that_lacks_the_declared_key_needs_attention(shop):
    declare(shop, "id:integer pk:integer", changes="debezium")
    deliver(shop, {"a.jsonl": lines(event("c", 1, {"id": 1, "pk": 7}))})
    assert "old values of 1 row" in deliver(shop, {"b.jsonl": lines(event("d", 2, before={"id": None, "pk": 7}))})


def test_a_large_value_that_only_a_rejected_update_has_brought_needs_attention_until_a_newer_one_comes(shop):
    declare(shop, {"id": "integer", "v": {"type": "integer", "min": 0}, "body": "text"}, changes="debezium")
    changes = [(1, "old"), (-1, "new"), (2, UNAVAILABLE), (3, "newer"), (-1, UNAVAILABLE), (4, UNAVAILABLE)]
    found = [
        bool(deliver(shop, {f"{at}.jsonl": lines(event("u", at, {"id": 1, "v": v, "body": body}))}))
        for at, (v, body) in enumerate(changes)
    ]
    assert (found, bronze(shop)) == ([False, True, True, False, True, False], [(1, 4, "newer")])


def test_counts_of_time_that_seem_to_have_two_units_are_refused(shop):
    declare(shop, "id:integer at:timestamp", changes="debezium")
    times = (event("c", at, {"id": at, "at": count}) for at, count in enumerate([1_700 * 10**12, 2_678_400 * 10**6]))
    assert "Set that column's epoch" in deliver(shop, {"a.jsonl": lines(*times)})


@pytest.mark.parametrize("is_stream", [True, False])
def test_a_wider_key_brings_back_no_version_that_a_later_one_had_replaced(shop, is_stream):
    settings = {"changes": "debezium"} if is_stream else {"deleted_when": "gone = 1"}

    def send(name, *changes):
        rows = [{"id": key, "region": region, "gone": int(op == "d")} for op, key, region in changes]
        events = [
            event(op, int(name) * 10 + at, row, row if op == "d" else None)
            for at, ((op, *_), row) in enumerate(zip(changes, rows, strict=True))
        ]
        assert not deliver(shop, {f"{name}.jsonl": lines(*events if is_stream else rows)})

    declare(shop, "id:integer region:text gone:integer", keep_history=True, **settings)
    send("1", ("c", 1, "us"), ("c", 2, "us"))
    send("2", ("u", 1, "eu"), ("u", 2, "eu"))
    send("3", ("d", 2, "eu"))
    history = bronze(shop, "id, region, _valid_from, _valid_to", "t_history")
    declare(shop, "id:integer region:text gone:integer", keep_history=True, key=["id", "region"], **settings)
    shop.run()
    assert bronze(shop, "id, region, _valid_from, _valid_to", "t_history") == history
    send("4", ("c", 1, "asia"))
    for _ in range(2):
        assert bronze(shop, "id, region") == [(1, "asia"), (1, "eu")]
        shop.act(SOURCE, "replay")


def test_an_erasure_keeps_the_events_of_other_tables_and_a_new_table_does_not_bring_hers_back(shop):
    declare(shop, "id:integer email:text", changes="debezium", changes_of="t_a")
    rows = {"t_a": "ada@example.org", "t_b": "bo@example.org", "orders": None}
    events = (event("c", at, {"id": at, "email": email}, table=name) for at, (name, email) in enumerate(rows.items()))
    deliver(shop, {"a.jsonl": lines(*events)})
    assert shop.command("erase", "bronze.t", "email=ada@example.org", "--yes").returncode == 0
    orders = {"folder": "t", "key": ["id"], "changes": "debezium", "changes_of": "orders", "columns": {"id": "integer"}}
    declare(shop, "id:integer email:text", changes="debezium", changes_of="t_*")
    shop.edit("include/sources/crm.yaml", '"tables": {', f'"tables": {{"orders": {json.dumps(orders)}, ')
    assert not deliver(shop, {})
    assert (bronze(shop), bronze(shop, table="orders")) == ([(1, "bo@example.org")], [(2,)])
    assert files_with(shop.root, ["ada@"]) == []
