import csv
import io
import random
from decimal import Decimal

import pytest

from headwater.errors import AmbiguityError, DataError
from tests.ingest.values.tables import rows

TEXT, PEOPLE = "id:integer v:text", "id:integer name:text city:text n:integer"


def test_a_short_or_cut_off_row_is_rejected_unless_the_table_allows_it():
    text = "id,name,city,n\n1,Ann,Oslo,5\n\n2,Rome,7\n3,Bo,Par"
    first, *short = rows(text, PEOPLE)
    assert (first, ["fewer cells than the header" in each for each in short]) == ((1, "Ann", "Oslo", 5), [True, True])
    assert rows(text, PEOPLE, allow_short_rows=True)[2] == (3, "Bo", "Par", None)


def test_a_row_that_is_short_only_of_undeclared_columns_may_be_shifted_too():
    assert "fewer cells" in rows("id,v,note\n1,a note", TEXT)[0]


def test_a_separator_at_the_end_of_the_header_makes_no_row_short():
    assert rows("id,v,\n1,a\n2,b,", TEXT) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_cell_may_be_as_long_as_a_line(quote):
    assert rows(f"id,v\n1,{quote}{'x' * 1_000_000}{quote}", TEXT) == [(1, "x" * 1_000_000)]


@pytest.mark.parametrize("padding", ["\t", "  "])
def test_spaces_may_follow_a_closing_quote(padding):
    text = f'id,amount,v\n1,"-1,250.40"{padding},HKD\n2, "5"{padding},"say ""hi"" ,\nthen go"{padding}\n3,1,x'
    expected = [(1, Decimal("-1250.40"), "HKD"), (2, 5, 'say "hi" ,\nthen go'), (3, 1, "x")]
    assert rows(text, "id:integer amount:decimal(10,2) v:text") == expected


@pytest.mark.parametrize("separator", ["\t", "|"])
@pytest.mark.parametrize(
    "values",
    [
        ['"Heroes', "plain", 'single 12"', "last"],
        ['"Heroes" album', "plain"],
        ["plain", '"never closed'],
        ['"one', '"two', '"three'],
    ],
)
def test_a_quote_in_an_export_that_quotes_nothing_is_a_character(separator, values):
    text = f"id{separator}v\n" + "".join(f"{number}{separator}{value}\n" for number, value in enumerate(values, 1))
    assert rows(text, TEXT) == list(enumerate(values, 1))


def test_between_commas_it_rejects_the_row_that_swallowed_others_until_a_setting_says_which():
    text = 'id,v\n1,"Heroes\n2,plain\n3,single 12"\n4,last'
    swallowing, last = rows(text, TEXT)
    assert ("set quoted" in swallowing, last) == (True, (4, "last"))
    assert [len(rows(text, TEXT, quoted=each)) for each in (True, False)] == [2, 4]
    with pytest.raises(AmbiguityError, match="line 2 cannot be read"):
        rows('id,v\n1,"Heroes" album\n2,plain', TEXT)


@pytest.mark.parametrize("separator", ",;\t|")
def test_whatever_a_csv_writer_quotes_is_read_back(separator):
    rng, file = random.Random(separator), io.StringIO()
    pieces = ['"', '""', "\n", "\r\n", " ", "12 Main St", "Springfield", ", "]
    written = [(at, "a" + "".join(rng.choices(pieces, k=4)) + "z", '"x" ' + "y") for at in range(300)]
    csv.writer(file, delimiter=separator).writerows([("id", "v", "w"), *written])
    assert rows(file.getvalue(), f"{TEXT} w:text") == written


@pytest.mark.parametrize("text", ["1;x;Ann\n2;y;Bo, Jr", "ID\tskip\tv\n1\tx\tAnn\n2\ty\tBo, Jr"])
def test_a_table_can_name_the_columns_of_files_that_have_no_header(text):
    assert rows(text, TEXT, header=["id", "skip", "v"]) == [(1, "Ann"), (2, "Bo, Jr")]


def test_without_that_the_refusal_names_the_setting():
    with pytest.raises(DataError, match="If the file has no header, set `header`"):
        rows("1,Ann\n2,Bo", TEXT)


def test_text_that_is_named_like_a_workbook_is_read_and_a_web_page_is_named():
    assert rows("id\tv\n1\tAnn", TEXT, "export.xls") == [(1, "Ann")]
    with pytest.raises(DataError, match="web page or XML"):
        rows("\n<html><table><tr><td>id</td></tr></table>", TEXT, "export.xls")


def test_a_number_in_nested_json_keeps_its_type_and_its_digits():
    nested = '{"p": 1.10, "q": 2.5, "r": [12345678901234567.89, 1e400, "1.10"], "s": 123456789012345678901234567890}'
    assert rows(f'[{{"id": 1, "v": {nested}}}]', TEXT, "a.json") == [(1, nested)]


def test_a_row_that_is_shifted_onto_its_empty_last_cell_is_rejected_unless_all_rows_end_so():
    columns, text = "id:integer name:text city:text", "id,name,city\n1,Ann,{0}\n2,Smith, John,\n3,Bo,Oslo{0}"
    assert "more cells than the header" in rows(text.format(""), columns)[1]
    assert rows(text.format(","), columns)[1] == (2, "Smith", "John")


@pytest.mark.parametrize(
    "text",
    ['1,"Bolt,3\n2,Nut, small,4\n3,Pipe 5",5', '1,"Bolt,3\n\n2,Nut,4\n3,Pipe 5",5', 'a,"Bolt,3\n2,b\nc,Pipe 5",5'],
)
def test_swallowed_rows_need_not_be_regular(text):
    assert "set quoted" in rows(f"code,v,n\n{text}", "code:text v:text n:integer")[0]


def test_a_quoted_note_may_hold_a_tab():
    assert rows('id\tv\n1\t"steps:\n\tdo this"\n2\tok', TEXT) == [(1, "steps:\n\tdo this"), (2, "ok")]


def test_the_header_and_the_mark_of_a_file_that_was_joined_on_are_no_data():
    assert rows("\ufeffa,b\n1,x\n\ufeffa,b\n2,y", "a:text b:text") == [("1", "x"), ("2", "y")]
    assert rows("b,a\nx,1", "a:text b:text", header=["a", "b"]) == [("1", "x")]


def test_a_letter_that_may_be_a_unit_is_no_magnitude():
    *units, million = rows("n\n5 m\n2t\n512 B\n2.5M", "n:double")
    assert (["may be a unit" in each for each in units], million) == ([True] * 3, (2_500_000,))


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("d;n\n01/02/2024;\n03/04/2024;\n01/13/2024;", {"date_order": "day_first"}),
        ("d;n\n;1.234\n;2.500\n;1.5", {"decimal_mark": "comma"}),
    ],
)
def test_one_stray_value_does_not_overturn_a_setting(text, setting):
    with pytest.raises(DataError, match=r"only '(01/13/2024|1\.5)' goes against"):
        rows(text, "d:date n:double", **setting)


def test_the_rows_of_a_json_object_are_the_one_part_that_has_the_columns():
    assert rows('{"data": [{"id": 1, "v": "a"}], "errors": [], "links": [{"rel": "x"}]}', TEXT, "a.json") == [(1, "a")]
    assert rows('{"id": 1, "v": "order", "lines": [{"n": 7}]}', TEXT, "a.json") == [(1, "order")]
    with pytest.raises(DataError, match="'lines' and the object itself could each be the rows"):
        rows('{"id": 1, "v": "order", "lines": [{"id": 7, "v": "bolt"}]}', TEXT, "a.json")
