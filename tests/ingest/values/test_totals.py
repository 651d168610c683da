import pytest

from headwater.ingest.formats import grid
from tests.ingest.values.tables import rows

COLUMNS, HEADER = "product:text price:double quantity:integer", "product,price,quantity\n"
SALES = "Tea,12.50,3\nRice,20.00,1\n"


def totals_in(text, columns=COLUMNS, **settings):
    """The places of the rows that are taken for totals."""
    return [at for at, row in enumerate(rows(text, columns, **settings)) if "total_rows" in str(row)]


@pytest.mark.parametrize(
    "footer",
    [
        "Total,32.50,4",
        "TOTAL:,,4",
        "Grand Total,16.25,4",
        "Summe,32.5,4",
        "合計,32.5,4",
        "Total sales (EUR),32.50,4",
        "Total,32.51,",
        ",32.50,4",
    ],
)
def test_a_last_row_that_adds_up_the_others_is_rejected(footer):
    assert totals_in(HEADER + SALES + footer) == [2]


def test_so_are_subtotals_and_a_total_on_top_in_any_batch(monkeypatch):
    monkeypatch.setattr(grid, "BATCH_ROWS", 2)
    text = f"{HEADER}Total,37.5,6\n{SALES}North Total,32.5,4\nJam,5,2\nSubtotal,5,2\nGrand total,37.5,6"
    assert totals_in(text) == [0, 3, 5, 6]


@pytest.mark.parametrize("row", ["Total,1.80,40", "Colgate Total,3,4", "Totally Nuts,32.50,4", ",7,", "SUM,20.00,9"])
def test_a_name_alone_is_no_evidence(row):
    assert totals_in(HEADER + SALES + row) == totals_in(f"{HEADER}Tea,12.50,3\n{row}\nRice,20.00,1") == []


def test_a_setting_skips_them_or_keeps_them():
    text = f"{HEADER}{SALES}Total,32.50,4"
    assert rows(text, COLUMNS, total_rows="skip") == [("Tea", 12.5, 3), ("Rice", 20, 1)]
    assert rows(text, COLUMNS, total_rows="keep")[2] == ("Total", 32.5, 4)


def test_they_are_skipped_where_the_label_is_in_a_column_of_another_type():
    assert rows("id,n\n1,5\n2,6\nTotal,11", "id:integer n:integer", total_rows="skip") == [(1, 5), (2, 6)]


def test_a_total_under_a_column_for_each_year_is_found_in_each():
    wide = {"unpivot": {"headers": r"\d+", "name": "year", "value": "n"}, "key": ["city", "year"]}
    text = "city,2023,2024\nOslo,1,2\nRome,3,4\nTotal,4,6"
    assert totals_in(text, "city:text year:integer n:integer", **wide) == [2, 5]


@pytest.mark.parametrize(
    ("lines", "totals"),
    [
        ("Aquafresh,1/Colgate Total,5/Oral-B,7/Total,13", [3]),
        ("a,33.3/b,33.3/c,33.3/Total,100.0", [3]),
        (
            "a,1/b,2/A total,3/c,4/d,5/B total,9/Europe total,12/e,10/f,20/C total,30/Asia total,30/Total,42",
            [2, 5, 6, 9, 10, 11],
        ),
        ("a,1/b,2/All,3", [2]),
        ("a,1/b,2/N Ergebnis,3/Gesamtergebnis,3", [2, 3]),
        ("a,1/b,2/,3/c,4/d,5/,9/Printed by Bob,", [2, 5]),
    ],
)
def test_totals_of_totals_and_rounded_ones_are_found_beside_names_that_have_the_word(lines, totals):
    assert totals_in("name,n\n" + lines.replace("/", "\n"), "name:text n:double") == totals


def test_a_name_that_adds_up_by_chance_is_never_skipped_unseen():
    text = "name,n\nAquafresh,1\nColgate Max,1\nColgate Total,2\nOral-B,7\nTotal,11"
    *_, doubted, last = rows(text, "name:text n:integer", total_rows="skip")
    assert ("total_rows" in doubted, last) == (True, ("Oral-B", 7))


@pytest.mark.parametrize(
    ("lines", "totals"),
    [
        ("a,1/a,1/,2/b,5/b,7", []),
        ("a,1/a,1/,2/b,5/b,7/,3/c,1/c,1/d,4", []),
        ("a,1/a,1/,2/b,5/b,7/,12", [2, 5]),
        ("a,1/a,1/,2/b,5/b,7/,3/c,1/c,1/c,1/,22", [9]),
    ],
)
def test_a_row_without_a_label_in_the_middle_is_data_unless_all_such_rows_are_subtotals(lines, totals):
    assert totals_in("name,n\n" + lines.replace("/", "\n"), "name:text n:integer") == totals
