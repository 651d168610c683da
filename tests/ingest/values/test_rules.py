import json
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headwater.errors import AmbiguityError, DataError
from headwater.ingest.formats import grid
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.spec import parse_yaml
from tests.ingest.values.shipped import read


def table(**columns):
    listed = ", ".join(f"{json.dumps(name)}: {column}" for name, column in columns.items())
    return parse_yaml(SourceTable, f"{{apply: replace, columns: {{{listed}}}}}", "table.yaml").spec


def outcomes(column, *cells):
    rows = read("\n".join(["v", *(f'"{each}"' for each in cells)]), table=table(v=column))
    return [row["_reason"].replace("v ", "") if row["_reason"] else row["v"] for row in rows]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (
            "{type: 'decimal(6,2)', min: 10, max: 99.99}",
            {
                "10": Decimal(10),
                "$99.990": Decimal("99.99"),
                "1.5e1": Decimal(15),
                "9.99": "is below 10",
                "5.001": "has more than 2 decimals; is below 10",
                "12345": "is too large for decimal(6,2); is above 99.99",
                "1e-99999": "is not a number; is below 10",
            },
        ),
        ("'decimal(38,2)'", {"123456789012345678901234567890.12": Decimal("123456789012345678901234567890.12")}),
        (
            "integer",
            {
                "9007199254740993": 9007199254740993,
                "+2.0": 2,
                "2.6": "is not a whole number",
                "9223372036854775808": "is too large for integer",
                "two": "is not a whole number",
            },
        ),
        ("{type: double, decimals: 1}", {"0.10": 0.1, "0.15": "has more than 1 decimal"}),
        ("{type: integer, allowed: [1, 02]}", {"2": 2, "3": "is not one of 1, 02"}),
        (
            "{type: text, allowed: [NO, ON, 0700]}",
            {"NO": "NO", "ON": "ON", "0700": "0700", "448": "is not one of NO, ON, 0700"},
        ),
        ("{type: text, prefix: 'a.%'}", {"a.%b": "a.%b", "ab%": "does not start with 'a.%'"}),
        ("{type: date, min: 2024-01-01}", {"2023-12-31": "is below 2024-01-01"}),
        (
            "{type: timestamp, not_future: true}",
            {
                "2024-01-31T23:30:00.25-01:00": datetime.fromisoformat("2024-02-01 00:30:00.25"),
                "31/01/2024 5:30 PM": datetime.fromisoformat("2024-01-31 17:30"),
                "01/02/2024": datetime.fromisoformat("2024-02-01"),
                "45322.5": datetime.fromisoformat("2024-01-31 12:00"),
                "2024-01-31 25:00": "is not a time",
                "2062-01-01 00:00": "is in the future",
            },
        ),
    ],
)
def test_a_value_is_exact_or_rejected_with_every_reason(column, cells):
    assert dict(zip(cells, outcomes(column, *cells), strict=True)) == cells


def test_one_bad_cell_does_not_put_a_point_in_doubt():
    assert outcomes("double", "19.999", "invalid") == [19.999, "is not a number"]


def test_one_slip_of_a_comma_multiplies_no_other_price():
    with pytest.raises(AmbiguityError, match=r"'12\.500' in column v could be 12\.5 or 12500"):
        outcomes("double", "12.500", "19,99")
    assert outcomes("double", "12.500", "1.019,99") == [12500, 1019.99]


def test_the_last_batch_settles_how_the_first_is_read(monkeypatch):
    monkeypatch.setattr(grid, "BATCH_ROWS", 2)
    start = "date;close\n" + "01/02/2024;1.234\n" * 5
    with pytest.raises(AmbiguityError):
        read(start)
    rows = read(f"{start}13/02/2024;1,5")
    assert [(row["date"].month, row["close"], row["_line"]) for row in rows[::5]] == [(2, 1234, 2), (2, 1.5, 7)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_accent_after_megabytes_of_ascii_is_read(encoding):
    text = "v\n" + f"{'x' * 999}\n" * 2500 + "Société"
    assert read(text.encode(encoding), table=table(v="text"), encoding="cp1252")[-1]["v"] == "Société"


def test_punctuation_tells_columns_apart_only_where_it_must():
    [row] = read(
        "Change %,%,Change,N.o\n1,2,3,4", table=table(change="text", no="text", **{"change %": "text", "%": "text"})
    )
    assert [row[name] for name in ("change %", "%", "change", "no")] == ["1", "2", "3", "4"]


def test_nested_json_is_read_by_dotted_names():
    line = '{"id": 12345678901234567.5, "buyer": {"name": "Ada"}, "lines": [{"id": 1}]}'
    [row] = read(line, "a.jsonl", table(id="text", buyer_name="text", lines="text"))
    assert (row["id"], row["buyer_name"], row["lines"]) == ("12345678901234567.5", "Ada", '[{"id": 1}]')


def test_parquet_columns_that_are_not_declared_may_be_of_any_type():
    pq.write_table(pa.table({"v": [1.5], "tags": [[1, 2]]}), saved := pa.BufferOutputStream())
    assert read(saved.getvalue().to_pybytes(), "a.parquet", table(v="double"))[0]["v"] == 1.5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '[{"v":' * 17 + "1" + "}]" * 17, "nests deeper than 32"),
        ("a.jsonl", "[" * 100_000, "nests deeper than 32"),
        ("a.csv", "v" + "," * 20_000, "over 16,384 columns"),
        ("a.jsonl", "\n".join(f'{{"v{at}": 1}}' for at in range(20_000)), "over 16,384 columns"),
        ("a.csv", "v\n" + "," * 5_000_000, "a line of over 4,194,304 characters"),
    ],
    ids=range(5),
)
def test_a_file_past_a_limit_is_refused(name, content, message):
    with pytest.raises(DataError, match=message):
        read(content, name, table(v="text"))
