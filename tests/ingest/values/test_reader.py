import io
import json
from datetime import date, datetime

import openpyxl
import pandas as pd
import pytest

from headwater.errors import AmbiguityError, DataError
from tests.ingest.values.shipped import read

CLEAN = [("SAP.DE", date(2024, 1, 31), 1234.5, 2_500_000), ("SAP.DE", date(2024, 2, 1), 99.25, None)]


def bars(*arguments, **options):
    rows = read(*arguments, **options)
    assert [row["_reason"] for row in rows] == [None] * len(rows)
    return [(row["symbol"], row["date"], row["close"], row["volume"]) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "date,close,volume\n2024-01-31,1234.5,2500000\n2024-02-01,99.25,\n",
        " DATE , Close* ,Vol.\r\n2024-01-31 , 1234.5 ,2.5M\r\n\r\n2024-02-01,99.25,-\r\n,,\r\n",
        "Datum;Schlusskurs;Stuecke\n31.01.2024;1.234,5 €;2.500.000\n01.02.24;99,25;\n",
        'Date,Close/Last,Volume\n01/31/2024,"$1,234.50","2,500,000"\n02/01/2024,$99.25,N/A',
        "date\tclose\tvolume\n31/01/2024\t1 234,5\t2 500 000\n1/2/2024\t99,25\t\n",
        'date|close|volume\n"Jan 31, 2024"|1\'234.5|2.5e6\n1-Feb-24|99.25|null\n',
        "Prices of SAP,,\nDate,today,\n\ndate,close,volume\n20240131,1234.5,2500K\n20240201,99.25,\nSource: us,,\n",
        "date,close,volume\n2024-01-31 00:00:00+09:00,1234.5,2500000\n2024-02-01T17:30:00+01:00,99.25,\n2024-02-02,,",
        "Price,Close,Volume\nTicker,SAP.DE,SAP.DE\nDate,,\n2024-01-31,1234.5,2500000\n2024-02-01,99.25,\n",
        "date,close,volume\n45322,1234.5,2500000\n45323,99.25,\n",
        "Ticker,date,close,volume,note\nsap.de,2024/01/31,1234.5,2500000,x\nSAP.DE,2024/2/1,99.25,,\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_people_save_it_gives_the_rows_of_a_clean_one(text, encoding):
    assert bars(text.encode(encoding)) == CLEAN


def test_workbooks_json_and_parquet_give_the_same_rows():
    records = [{"Date": day, "Close": close, "Volume": volume} for _, day, close, volume in CLEAN]
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["About this file"])
    sheet = book.create_sheet()
    for row in (["SAP"], [], list(records[0]), *(list(each.values()) for each in records)):
        sheet.append(row)
    book.save(saved)
    assert bars(saved.getvalue(), "SAP.DE.xlsx") == CLEAN
    assert bars(json.dumps({"data": records}, default=str), "SAP.DE.json") == CLEAN
    assert bars("\n".join(json.dumps(each, default=str) for each in records), "SAP.DE.jsonl") == CLEAN
    frame = pd.DataFrame(records).assign(Date=lambda f: pd.to_datetime(f["Date"]).dt.tz_localize("Asia/Tokyo"))
    assert bars(frame.set_index("Date").to_parquet(), "SAP.DE (1).parquet") == CLEAN


@pytest.mark.parametrize(
    ("text", "message", "setting", "choice", "settled"),
    [
        ("date,close\n01/02/2024,5", "2 January 2024 or 1 February 2024", "date_order", "day_first", "2024-02-01 5.0"),
        ("date,close\n24/01/15,5", "24 January 2015 or 15 January 2024", "date_order", "year_first", "2024-01-15 5.0"),
        ("date;close\n2024-01-02;1.234", "could be 1.234 or 1234", "decimal_mark", "comma", "2024-01-02 1234.0"),
        ('date,close\n2024-01-02,"1,234"', "could be 1234 or 1.234", "decimal_mark", "point", "2024-01-02 1234.0"),
    ],
)
def test_an_ambiguous_file_is_refused_until_a_setting_settles_it(text, message, setting, choice, settled):
    with pytest.raises(AmbiguityError, match=message) as refusal:
        read(text)
    choices = {"date_order": "day_first, month_first or year_first", "decimal_mark": "point or comma"}
    assert refusal.value.setting == f"{setting} to {choices[setting]}"
    [(_, day, close, _)] = bars(text, **{setting: choice})
    assert f"{day} {close}" == settled


def test_a_setting_never_overrules_what_a_file_shows():
    text = "date,close\n01/31/2024,1.5\n02/01/2024,1.234"
    assert bars(text, date_order="day_first", decimal_mark="comma")[1][1:3] == (date(2024, 2, 1), 1.234)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "it is empty"),
        ("a.csv", "date,adj close\n2024-01-02,5", "no column 'close'"),
        ("a.csv", "date,close,Close\n2024-01-02,5,6", "2 columns named 'close'"),
        ("a.csv", 'date,close\n2024-01-02,"5\n2024-01-03,6', "line 2 cannot be read"),
        ("a.csv", "date,close\n13/01/2024,5\n01/14/2024,6", "different orders"),
        ("a.csv", "date,close\n2024-01-03T15:00:00Z,5", "is in UTC"),
        ("a.csv", bytes(range(256)), "damaged, or no text"),
        ("a.csv.7z", "x", "Unpack it"),
        ("a.xlsx", "PK\3\4", "not a workbook"),
        ("a.json", "[1, 2]", "list of objects"),
        ("a.json", "{", "not valid JSON"),
        ("a.parquet", "date,close", "cannot be read as Parquet"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(name, content, message):
    with pytest.raises(DataError, match=message):
        read(content, name)


def test_a_bad_row_has_its_line_and_reason():
    text = 'date,close,note\n2024-01-02,5,"two\nlines"\n2024-02-30,5,\n2024-01-04,inf,\n2024-01-05,1,234.5,x\nMay,5,'
    assert [(row["_line"], row["_reason"]) for row in read(text)] == [
        (2, None),
        (4, "date is not a date"),
        (5, "close is not a number"),
        (6, "more cells than the header"),
        (7, "date is not a date"),
    ]


def test_dotted_dates_are_day_first_unless_the_file_shows_otherwise():
    assert bars("date,close\n01.05.2024,1")[0][1] == date(2024, 5, 1)
    assert bars("date,close\n01.05.2024,1\n01.13.2024,1")[0][1] == date(2024, 1, 5)


def test_a_snapshot_from_the_future_is_rejected():
    [row] = read("symbol,date,beta\nA,2062-01-05,1", table="file_fundamentals")
    assert row["_reason"] == "date is in the future"


def test_a_header_alone_is_no_rows():
    assert read("date,close\n") == []


def test_tickers_stay_text():
    text = "symbol,date,close\nNA,2024-01-02,1\n0700,2024-01-02,1\nNULL,2024-01-02,1"
    assert [row[0] for row in bars(text)] == ["NA", "0700", "NULL"]


def test_text_that_looks_alike_is_alike_and_a_minus_may_trail():
    text = "symbol,date,sector,beta\nA,2024-01-02,Sant\u00e9 A,0.5-\nB,2024-01-02,Sante\u0301\u00a0A,(0.5)"
    assert {(row["sector"], row["beta"]) for row in read(text, table="file_fundamentals")} == {("Sant\u00e9 A", -0.5)}


def test_a_column_for_each_currency_becomes_a_row_for_each():
    rows = read("Date,USD,CYP,JPY,\n2024-01-02,1.0956,N/A,155.68,\n", table="file_fx")
    assert [(row["currency"], row["per_eur"], row["_line"]) for row in rows] == [("USD", 1.0956, 2), ("JPY", 155.68, 2)]


def test_a_bar_saved_before_its_session_closed_is_rejected():
    text = "symbol,date,close\n7203.T,2026-03-03,1\nSAP.DE,2026-03-03,1\nSAP.DE,2026-03-02,1\nSAP.DE,2026-04-01,1"
    rows = read(text, saved_at=datetime.fromisoformat("2026-03-03 12:00"))
    assert [bool(row["_reason"]) for row in rows] == [False, True, False, True]


def test_a_file_whose_time_an_archive_reset_is_judged_by_its_arrival():
    assert len(bars("date,close\n2024-01-02,5", saved_at=datetime.fromisoformat("1980-01-01"))) == 1
