"""Parquet, ORC, Avro and JSON: a value arrives as it is, or its row is rejected."""

import gzip
import io
import json
import uuid
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

from headwater.errors import AmbiguityError, DataError
from headwater.ingest.formats import columnar
from tests.file_formats import avro, parquet, saved_as
from tests.ingest.values.tables import rows

KINDS = ["parquet", "orc", "avro", "jsonl"]
NOON = datetime.fromisoformat("2025-06-30 12:00")
LAST_DAY = datetime.fromisoformat("9999-12-31")
AN_ID = uuid.UUID("c3a1f09e-52b7-4d88-9e10-7be2d4a6f001")


def values(content, column, name="t/a.parquet"):
    """Returns each row's value of the column `v`, or the reason for which the row was rejected."""
    return [each if isinstance(each, str) else each[0] for each in rows(content, {"v": column}, name)]


@pytest.mark.parametrize(
    ("stored", "column", "expected"),
    [
        ([-(2**63), 2**63 - 1], "integer", [-(2**63), 2**63 - 1]),
        (pa.array([2**64 - 1, 1], pa.uint64()), "integer", ["v is too large for integer", 1]),
        ([2.0**60, None, 1.5], "integer", [2**60, None, "v is not a whole number"]),
        ([4001234567891.0, None, 96385074.0], "text", ["4001234567891", None, "96385074"]),
        ([2**60, 2**60 + 1], "double", [2.0**60, "v has more digits than a double holds"]),
        ([1.234, float("nan"), float("inf")], "double", [1.234, None, "v is not a number"]),
        (pa.array([0.1], pa.float32()), "double", [0.1]),
        (pa.array([123456792.0], pa.float32()), "integer", [123456792]),
        ([1e22], "text", [str(10**22)]),
        (pa.array([86400 * 10**6], pa.time64("us")), "text", ["24:00:00"]),
        (pa.array([1500], pa.duration("ms")), "text", ["PT1.500S"]),
        ([Decimal("1.50"), Decimal("1.505")], "decimal(5,2)", [Decimal("1.5"), "v has more than 2 decimals"]),
        ([Decimal("0E-8")], "text", ["0.00000000"]),
        ([" a ", "", "cafe\u0301", "a\xa0b", "NULL"], "text", [" a ", "", "cafe\u0301", "a\xa0b", "NULL"]),
        ([" a ", "", "cafe\u0301\0"], {"type": "text", "trim": True}, ["a", None, "caf\xe9"]),
        (pa.array([b"\0\0\0A", b"\0\0A\0"], pa.binary(4)), "text", ["00000041", "00004100"]),
        ([b"Oslo", b"\xff"], {"type": "text", "hex": True}, ["4f736c6f", "ff"]),
        (pa.array([AN_ID.bytes], pa.uuid()), "text", [str(AN_ID)]),
        ([["red", "sale"], []], "text", ['["red", "sale"]', "[]"]),
        ([[1.5, float("nan")], None], "json", ['[1.5,"NaN"]', None]),
        (pa.array([[(1, "a")]], pa.map_(pa.int8(), pa.string())), "json", ['{"1":"a"}']),
        (['{"a": 1.10}', "{a"], "json", ['{"a":1.10}', "v is not JSON, or nests too deeply"]),
        (pa.array([3_000_000, 0], pa.date32()), "date", ["v is not a date", date(1970, 1, 1)]),
        (pa.array([NOON], pa.timestamp("s", "Asia/Tokyo")), "timestamp", [NOON]),
        ([20454], {"type": "date", "epoch": "days"}, [date(2026, 1, 1)]),
        ([45322], {"type": "date", "epoch": "spreadsheet_days"}, [date(2024, 1, 31)]),
    ],
)
def test_a_parquet_value_is_exact_or_rejected(stored, column, expected):
    assert values(parquet({"v": stored}), column) == expected


@pytest.mark.parametrize(("stored", "setting"), [([b"Oslo", b"\xff\0"], "hex: true"), (["Oslo", "a\0b"], "trim: true")])
def test_what_no_text_column_can_hold_is_rejected_with_the_setting_that_loads_it(stored, setting):
    loaded, reason = values(parquet({"v": stored}), "text")
    assert (loaded, setting in reason) == ("Oslo", True)


def test_what_duckdb_and_pandas_store_in_their_own_ways_keeps_its_meaning(tmp_path):
    duckdb.sql("select interval '1 month 2 days 3 seconds' as v").write_parquet(str(tmp_path / "a"))
    assert values((tmp_path / "a").read_bytes(), "text") == ["P1M2DT3.000000000S"]
    frame = pd.DataFrame({"v": pd.period_range("2024-01", periods=2, freq="M")}, pd.RangeIndex(5, 7, name="id"))
    assert rows(frame.to_parquet(), "id:integer v:text") == [(5, "2024-01"), (6, "2024-02")]
    assert rows(frame.to_parquet(), "id:integer") == [(5,), (6,)]


def test_in_avro_a_float_gains_no_digits_and_a_far_date_rejects_only_its_row():
    fields = {"v": "float", "day": {"type": "int", "logicalType": "date"}}
    content = avro(fields, [{"v": 0.1, "day": 0}, {"v": None, "day": 3_000_000}])
    assert rows(content, "v:double day:date") == [(0.1, date(1970, 1, 1)), "day is not a date"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2025-06-30 13:00:00 UTC+1", NOON),
        ("2025-06-30 07:00:00 GMT-05:00", NOON),
        ("Mon Jun 30 2025 14:00:00 GMT+0200 (Central European Summer Time)", NOON),
        ("Mon Jun 30 12:00:00 +0000 2025", NOON),
        ("Jun 30, 2025 12 PM", NOON),
        ("Mon Jun 30 12:00:00 CST 2025", "v is not a time"),
    ],
)
def test_no_way_of_writing_a_time_of_day_makes_it_midnight(text, expected):
    assert values(json.dumps({"v": text}), "timestamp", "t/a.jsonl") == [expected]


def test_sparks_times_do_not_wrap_around():
    content = parquet({"v": [LAST_DAY, NOON]}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert values(content, "timestamp") == [LAST_DAY, NOON]


@pytest.mark.parametrize("saved", ["parquet", "int96", "csv"])
def test_nanoseconds_are_dropped_only_if_the_column_says_so(saved):
    times = pa.array([pd.Timestamp(NOON), pd.Timestamp(NOON) + pd.Timedelta(100, "ns")], pa.timestamp("ns"))
    content = parquet({"v": times}, use_deprecated_int96_timestamps=saved == "int96")
    content = "\n".join(["v", *times.cast(pa.string()).to_pylist()]) if saved == "csv" else content
    whole, reason = values(content, "timestamp", "t/a")
    assert (whole, "drop_nanoseconds" in reason) == (NOON, True)
    assert values(content, {"type": "timestamp", "drop_nanoseconds": True}, "t/a") == [NOON, NOON]


def test_a_number_of_days_is_no_date_until_its_column_says_from_when():
    with pytest.raises(AmbiguityError, match="'20454' in column v could count days since 1970"):
        values('{"v": 20454}', "date", "t/a.jsonl")
    assert values('[{"v": "2026-01-01"}, {"v": 20454}]', "date", "t/a.json") == [date(2026, 1, 1), "v is not a date"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_row_is_data_even_if_it_is_empty_or_like_a_header_or_a_total(kind):
    records = [{"a": "x", "b": "1"}, {"a": None, "b": None}, {"a": "a", "b": "b"}, {"a": "Total", "b": "1"}]
    assert rows(saved_as(kind, records), "a:text b:text", f"t/a.{kind}") == [tuple(each.values()) for each in records]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["t/000000_0", "t/a.csv", "t/a.snappy.gzip"])
def test_a_format_is_known_by_its_content(kind, name):
    content = saved_as(kind, [{"id": 1, "v": 0.5}])
    assert (
        rows(content, "id:integer v:double", name)
        == rows(gzip.compress(content), "id:integer v:double", name)
        == [(1, 0.5)]
    )


@pytest.mark.parametrize("kind", ["parquet", "orc", "jsonl"])
def test_the_fields_of_a_struct_fill_columns_and_so_does_the_whole(kind):
    content = saved_as(kind, [{"id": 1, "buyer": {"name": "Ines", "age": 7}}, {"id": 2, "buyer": None}])
    found = rows(content, "id:integer buyer_name:text buyer:json", f"t/a.{kind}")
    assert found == [(1, "Ines", '{"name":"Ines","age":7}'), (2, None, None)]


@pytest.mark.parametrize("kind", [*KINDS, "csv"])
def test_folders_fill_the_columns_that_a_file_lacks(kind):
    content, name = (
        saved_as(kind, [{"id": 1, "v": "own"}]),
        "t/Region=S%C3%BCd/day=2026-03-02/v=other/n=__HIVE_DEFAULT_PARTITION__/a",
    )
    found = rows(content, "id:integer region:text day:date v:text n:integer", name, key=["id", "region"])
    assert found == [(1, "Süd", date(2026, 3, 2), "own", None)]


def test_a_column_that_is_not_declared_is_not_read():
    content = parquet({"id": [1], "odd": pa.array([b"\xff"]).view(pa.string())})
    assert rows(content, "id:integer") == [(1,)]
    with pytest.raises(DataError, match="its column 'odd' cannot be read"):
        rows(content, "id:integer odd:text")


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_avros_logical_types_arrive(codec):
    fields = {
        "day": {"type": "int", "logicalType": "date"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "stamp": "bytes",
    }
    content = avro(fields, [{"day": date(2026, 1, 1), "price": Decimal("1.50"), "stamp": b"\0A"}], codec=codec)
    assert rows(content, "day:date price:decimal(9,2) stamp:text") == [(date(2026, 1, 1), Decimal("1.5"), "0041")]
    with pytest.raises(DataError, match="cannot be read as Avro"):
        rows(content[:-20], "day:date")


@pytest.mark.parametrize(
    "content",
    [
        '{"id":"1","user_name":"ana"}\n{"id":"2","user_name":"ben"}\n',
        '[{"id": 1, "UserName": "ana"}, {"id": 2, "Username": "ben"}]',
        pd.DataFrame({"id": [1, 2], "user_name": ["ana", "ben"]}).to_json(),
    ],
)
def test_json_is_read_as_programs_write_it(content):
    assert rows(content, "id:integer user_name:text", "t/a.json") == [(1, "ana"), (2, "ben")]


def test_a_field_may_change_to_an_alias_within_a_file_but_no_record_may_have_two_spellings():
    column = {"type": "text", "aliases": ["zip"]}
    assert values('{"zip": "1011"}\n{"v": "2022"}', column, "t/a.jsonl") == ["1011", "2022"]
    with pytest.raises(DataError, match="2 columns named"):
        rows('{"id": 1, "user_name": "a", "User_Name": "b"}', "id:integer user_name:text", "t/a.jsonl")


@pytest.mark.parametrize("content", ["[]", '{"data": []}'])
def test_an_empty_list_has_no_rows(content):
    assert rows(content, "id:integer", "t/a.json") == []


@pytest.mark.parametrize("value", ["text", "[1]", "", 5, True, [], {"a": [None, 1.5]}])
def test_any_json_value_fits_a_json_column(value):
    assert list(map(json.loads, values(json.dumps({"v": value}), "json", "t/a.jsonl"))) == [value]


def test_long_texts_come_in_small_batches(monkeypatch):
    monkeypatch.setattr(columnar, "BATCH_BYTES", 10_000)
    content = parquet({"v": [f"{at:1000}" for at in range(100)]})
    assert columnar.rows_in_a_parquet_batch(pa.parquet.ParquetFile(io.BytesIO(content))) < 11
    assert len(values(content, "text")) == 100
