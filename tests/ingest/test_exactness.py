"""Random tables, saved in each typed format. Every value arrives unchanged, or its row is rejected."""

import json
import math
import random
import struct
from collections import namedtuple
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from headwater.stores.connections import EnvironmentConnections
from tests.backends import scratch_database
from tests.file_formats import avro, parquet
from tests.ingest.inboxes import declare, deliver

LETTERS = [*"ab ,;\"'\\\t\n\r%?=é€", "e\u0301", "\xa0", "\ufeff", "😀", "\u2028"]
TEXTS = ["", " ", "NULL", "NaN", "-", "007", "1.234", "Total", "v0", "45322", "\\.", "\\N"]
START = datetime.fromisoformat("0001-01-01")


def some_text(rng):
    return rng.choice(TEXTS) if rng.random() < 0.4 else "".join(rng.choices(LETTERS, k=rng.randint(1, 8)))


def some_integer(rng):
    return rng.choice([0, -(2**63), 2**63 - 1, 2**53 + 1, 45322, rng.randint(-999, 999), rng.getrandbits(62)])


def some_double(rng):
    [any_bits] = struct.unpack("d", rng.randbytes(8))
    return rng.choice(
        [1.234, 0.1 + 0.2, 4001234567891.0, 2.0**60, 5e-324, 7.0, any_bits if math.isfinite(any_bits) else 0.0]
    )


def some_decimal(rng):
    return Decimal(rng.choice([0, 25, 1234 * 10**5, 7 * 10**8, rng.randint(-(10**19), 10**19)])).scaleb(-8)


def some_time(rng):
    return START + timedelta(
        days=rng.choice([0, 3652058, rng.randrange(3652058)]), microseconds=rng.randrange(86400 * 10**6)
    )


Kind = namedtuple("Kind", "make in_arrow in_avro in_postgres declared_as")
OWN_TYPES = {some_integer: "integer", some_double: "double", some_decimal: "decimal(38,10)"}
NUMBERS = ["integer", "double", "decimal(38,10)", "decimal(9,2)"]
KINDS = [
    Kind(some_text, pa.string(), "string", "text", ["text"]),
    Kind(some_integer, pa.int64(), "long", "bigint", [*NUMBERS, "text", "json"]),
    Kind(some_double, pa.float64(), "double", "float8", [*NUMBERS, "text"]),
    Kind(
        some_decimal,
        pa.decimal128(20, 8),
        {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 8},
        "numeric",
        [*NUMBERS, "text"],
    ),
    Kind(lambda rng: rng.random() < 0.5, pa.bool_(), "boolean", "boolean", ["boolean", "json"]),
    Kind(lambda rng: some_time(rng).date(), pa.date32(), {"type": "int", "logicalType": "date"}, "date", ["date"]),
    Kind(
        some_time,
        pa.timestamp("us"),
        {"type": "long", "logicalType": "local-timestamp-micros"},
        "timestamp",
        ["timestamp"],
    ),
    Kind(
        lambda rng: some_time(rng).replace(tzinfo=UTC),
        pa.timestamp("us", "UTC"),
        {"type": "long", "logicalType": "timestamp-micros"},
        "timestamptz",
        ["timestamp"],
    ),
    Kind(
        lambda rng: [some_text(rng) for _ in range(rng.randint(0, 3))],
        pa.list_(pa.string()),
        {"type": "array", "items": "string"},
        "text[]",
        ["json"],
    ),
]


def as_json(value):
    if isinstance(value, Decimal):
        return f"{value:f}"
    return json.dumps(value.isoformat() if isinstance(value, date) else value)


def is_same(given, found, declared):
    """A double stands for the shortest number that gives it, and for its exact value."""
    if given is None or found is None:
        return given is found
    if declared == "json":
        return json.loads(found) == given
    if isinstance(given, datetime):
        return given.replace(tzinfo=None) == found
    if isinstance(given, bool | str | date):
        return given == found
    if declared == "double" and isinstance(given, Decimal):
        return float(given) == found
    one, other = ({Decimal(each), Decimal(str(each))} for each in (given, found))
    return bool(one & other)


def must_fit(declared, kind):
    """A number need not fit the type of another kind of number."""
    return declared not in NUMBERS or declared == OWN_TYPES[kind.make]


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.long)])
@pytest.mark.parametrize("saved", ["parquet", "avro", "jsonl", pytest.param("postgres", marks=pytest.mark.cloud)])
@pytest.mark.every_engine
def test_every_value_arrives_unchanged_or_its_row_is_rejected(shop, saved, seed, request, monkeypatch):
    rng = random.Random(seed)
    columns = {
        f"v{at}": each for at, each in enumerate((kind, declared) for kind in KINDS for declared in kind.declared_as)
    }
    records = []
    for number in range(400):
        filled = rng.sample(list(columns), rng.randint(0, 3))
        records.append(
            {"id": number} | {name: kind.make(rng) if name in filled else None for name, (kind, _) in columns.items()}
        )
    types = {"id": "integer"} | {name: declared for name, (_, declared) in columns.items()}

    if saved == "postgres":
        with scratch_database("postgres", request, monkeypatch) as uri:
            monkeypatch.setenv("AIRFLOW_CONN_APP", uri)
            with closing(EnvironmentConnections().database("postgres", "app").connect()) as connection:
                listed = ", ".join(f"{name} {kind.in_postgres}" for name, (kind, _) in columns.items())
                connection.execute(f"create table t (id int, {listed})")
                with connection.cursor().copy("copy t from stdin") as copy:
                    for record in records:
                        copy.write_row(list(record.values()))
                connection.commit()
            source = {"type": "sql", "description": "An app.", "schedule": "0 * * * *", "connection": "app"}
            shop.remove("include")
            shop.write(
                "include/sources/crm.yaml",
                json.dumps(source | {"tables": {"t": {"table": "t", "key": ["id"], "columns": types}}}),
            )
            shop.is_offline = False
            shop.run()
    else:
        declare(shop, types)
        assert deliver(shop, {f"a.{saved}": content_as(saved, columns, records)}) is None

    found = {row[0]: row[1:] for row in shop.rows(f"select {', '.join(types)} from bronze.t")}
    rejected = dict(shop.rows("select row_key, reason from quarantine.t"))
    assert len(found) + len(rejected) == len(records)
    assert len(found) > len(records) / 2
    for record in records:
        for at, (name, (kind, declared)) in enumerate(columns.items()):
            if record["id"] in found:
                assert is_same(record[name], found[record["id"]][at], declared), (name, declared, record[name])
            elif f"{name} " in rejected[str(record["id"])]:
                assert not must_fit(declared, kind), rejected[str(record["id"])]


def content_as(saved, columns, records):
    if saved == "parquet":
        schema = pa.schema({"id": pa.int64()} | {name: kind.in_arrow for name, (kind, _) in columns.items()})
        return parquet(pa.Table.from_pylist(records, schema))
    if saved == "avro":
        return avro({"id": "long"} | {name: kind.in_avro for name, (kind, _) in columns.items()}, records)
    lines = (", ".join(f'"{name}": {as_json(value)}' for name, value in each.items()) for each in records)
    return "".join(f"{{{line}}}\n" for line in lines).encode()
