import pytest

from headwater.errors import AmbiguityError, DataError
from tests.ingest.values.tables import rows

COLUMNS = "id:integer v:text"
WORDS = {
    "windows-1250": "Łódź, Plzeň",
    "windows-1251": "РІВНЕ, Рёв",  # noqa: RUF001
    "windows-1252": "JOSÉ’S „Fuß“",  # noqa: RUF001
    "shift_jis": "東京、表示",
    "gbk": "联通 1路 北京市",
}


def file_of(*values):
    return "id;v\n" + "".join(f"{number};{value}\n" for number, value in enumerate(values, 1))


@pytest.mark.parametrize("page", WORDS)
def test_a_declared_code_page_is_for_the_files_that_are_not_unicode(page):
    for encoding in (page, "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"):
        assert rows(file_of(WORDS[page]).encode(encoding), COLUMNS, encoding=page) == [(1, WORDS[page])]


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", file_of("Oslo", "Łódź")), ("a.jsonl", '{"id": 1}\n\n{"id": 2, "v": "Łódź"}')]
)
def test_without_one_such_a_file_is_refused_with_the_line_and_how_it_would_read(name, text):
    message = "line 3 is not UTF-8. It would read '£ódŸ' in windows-1252, and 'Łódź' in windows-1250"
    with pytest.raises(AmbiguityError, match=message) as raised:
        rows(text.encode("windows-1250"), COLUMNS, name)
    assert raised.value.setting == "encoding"


@pytest.mark.parametrize("encoding", [None, "windows-1252"])
@pytest.mark.parametrize(("padding", "strays"), [(0, 1), (0, 50), (30_000, 1)], ids=["one", "most", "late"])
def test_a_file_in_two_encodings_is_refused_whatever_is_declared(encoding, padding, strays):
    content = file_of("München", "Zürich", *["x" * 50] * padding).encode() + b"0;Gen\xe8ve\n" * strays
    with pytest.raises(DataError, match=f"line {4 + padding} is not UTF-8.*'Genève'.*line 2 is UTF-8.*'München'"):
        rows(content, COLUMNS, encoding=encoding)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id;v\n1;\x81", "line 2 is not windows-1252"),
        (b"\xef\xbb\xbfid;v\n1;\xe8", "starts like UTF-8, but line 2 is not"),
    ],
)
def test_no_byte_is_replaced(content, message):
    with pytest.raises(DataError, match=message):
        rows(content, COLUMNS, encoding="windows-1252")
