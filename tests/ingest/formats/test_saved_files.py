"""Each input, saved as real sites and spreadsheets save it."""

import csv
import io
import random
from datetime import date

import pandas as pd
import pytest

from headwater.errors import AmbiguityError
from tests.ingest.values.shipped import read

pytestmark = pytest.mark.long

# The columns of the date and the close, and how pandas is told to read the file.
SAVED = {
    "german_ariva_gold_wkn_965515.csv": ("Datum", "Schlusskurs", {"sep": ";", "decimal": ",", "thousands": "."}),
    "investing_EuroStoxx50.csv": ("Date", "Price", {"thousands": ","}),
    "mislabelled_open_column_ASML.AS.csv": ("Date", "Close", {}),
    "nasdaq_com_AMZN.csv": ("Date", "Close/Last", {"converters": {"Close/Last": lambda each: float(each[1:])}}),
    "stooq_aapl_us_d.csv": ("Date", "Close", {}),
    "yahoo_download_ABI.BR.csv": ("Date", "Close", {}),
    "yfinance_multiheader_7203.T.csv": ("Price", "Close", {"skiprows": [1, 2]}),
}


def test_every_saved_file_is_covered(market_data):
    assert sorted(each.name for each in (market_data / "saved-files").iterdir()) == list(SAVED)


@pytest.mark.parametrize("name", SAVED)
def test_a_file_from_a_real_site_gives_its_dates_and_closes(market_data, name):
    file, (day, close, options) = market_data / "saved-files" / name, SAVED[name]
    frame = pd.read_csv(file, **options).dropna(subset=close)
    rows = read(file.read_bytes())
    assert {row["_reason"] for row in rows} == {None}
    expected = dict(zip(pd.to_datetime(frame[day]).dt.date, frame[close], strict=True))
    assert {row["date"]: row["close"] for row in rows} == pytest.approx(expected, rel=1e-14)


CLEAN = {
    "file_prices": [
        {"symbol": "MÜL.DE", "date": date(2024, 1, 2), "close": 1234.5, "volume": 2500000},
        {"symbol": "0700.HK", "date": date(2024, 2, 1), "close": 1.234, "volume": 900},
        {"symbol": "NA", "date": date(2024, 3, 13), "close": 12.125, "volume": 1000},
        {"symbol": "NA", "date": date(2024, 12, 31), "close": 7, "volume": 12345},
    ],
    "file_fundamentals": [
        {"symbol": "MC.PA", "date": date(2024, 1, 2), "long name": 'Moët, "LVMH"; SE',
         "market cap": 270026653696, "beta": -0.864},
        {"symbol": "ON", "date": date(2024, 5, 6), "long name": "On | Off", "market cap": 1500, "beta": 1.25},
        {"symbol": "NO", "date": date(2024, 5, 16), "long name": "None", "market cap": 20, "beta": 2},
    ],
    "file_fx": [
        {"date": date(2024, 1, 2), "USD": 1.095, "JPY": 155.68, "IDR": 17002},
        {"date": date(2024, 1, 3), "USD": 1.091, "JPY": 156.125, "IDR": 16994},
        {"date": date(2024, 1, 15), "USD": 1.0945, "JPY": 159, "IDR": 17031.5},
    ],
}  # fmt: skip
DATES = [
    "%Y-%m-%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%m/%d/%y",
    "%d/%m/%y",
    "%y-%m-%d",
    "%d-%b-%y",
    "%B %d, %Y",
    "%Y%m%d",
]


def saved(rng, rows):
    day, (decimal, group) = (
        rng.choice(DATES),
        rng.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'")]),
    )
    sign, separator = rng.choice(["{}", "${}", "{} €"]), rng.choice(",;\t|")
    if separator == "," and group == ".":
        group = ""  # no program writes 1.234 for a thousand between commas

    def cell(value):
        if isinstance(value, str | date):
            return value if isinstance(value, str) else value.strftime(day)
        return sign.format(f"{value:,}".translate({ord(","): group, ord("."): decimal}))

    names = rng.sample(list(rows[0]), len(rows[0]))
    format_value = rng.choice([str, str.upper, str.title, " {} ".format])
    lines = [*rng.choice([[], [["Export of 2024"], []]]), [format_value(each) for each in names]]
    for row in rng.sample(rows, len(rows)):
        lines += [[cell(row[each]) for each in names], *rng.choice([[], [[]], [[""] * len(names)]])]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"])).writerows(lines)
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def content(file, table):
    return sorted(
        repr({name: each for name, each in row.items() if name != "_line"}) for row in read(file, table=table)
    )


@pytest.mark.parametrize("table", CLEAN)
def test_a_sample_saved_in_any_way_gives_the_clean_rows_or_is_refused_as_ambiguous(table):
    rng, refused = random.Random(table), 0
    for _ in range(150):
        rows = rng.sample(CLEAN[table], rng.randint(1, len(CLEAN[table])))
        file = saved(rng, rows)
        try:
            assert content(file, table) == content(pd.DataFrame(rows).to_csv(index=False), table), file
        except AmbiguityError:
            refused += 1
    assert 0 < refused < 100, "one or two rows often leave a file ambiguous, but many must be read"
