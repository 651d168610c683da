import gzip
import io
import zipfile

import pytest

from headwater.errors import DataError
from tests.ingest.values.shipped import LIMIT_MEGABYTES, read
from tests.ingest.values.tables import rows

TEXT, CSV = "id:integer v:text", b"id,v\n1,Ann"
TOO_LARGE = b"0" * (LIMIT_MEGABYTES * 2**20 + 1)


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in files.items():
            archive.writestr(name, file)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv.gz", gzip.compress(CSV)),
        ("a.JSONL.GZ", gzip.compress(b'{"id": 1, "v": "Ann"}')),
        ("a.zip", zipped(**{"out/a.csv": CSV, "README.txt": b"Hello", "__MACOSX/out/._a.csv": b"\0"})),
    ],
    ids=["csv", "jsonl", "zip"],
)
def test_an_archive_is_read_as_the_file_in_it(name, content):
    assert rows(content, TEXT, name) == [(1, "Ann")]


def test_a_column_that_defaults_to_the_files_name_takes_that_of_the_file_inside():
    prices = b"date,close\n2024-01-31,5"
    for name, content in (("SAP.DE.csv.gz", gzip.compress(prices)), ("x.zip", zipped(**{"SAP.DE.csv": prices}))):
        assert read(content, name)[0]["symbol"] == "SAP.DE"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", zipped(**{"a.csv": CSV, "b.csv": CSV}), "it holds 'a.csv', 'b.csv'"),
        ("a.zip", zipped(**{"a.csv": CSV})[:-30], "cannot be unpacked"),
        ("a.csv.gz", gzip.compress(CSV)[:-4], "cannot be unpacked"),
        ("a.zip", zipped(**{"a.zip": zipped(**{"a.csv": CSV})}), "unpacked, once"),
        ("a.tar.gz", gzip.compress(CSV), "unpacked, once"),
        ("a.zip", zipped(**{"a.csv": TOO_LARGE}), "unpacks to over 2 MB"),
        ("a.csv.gz", gzip.compress(TOO_LARGE * 2) + b"the damage is never reached", "unpacks to over 2 MB"),
    ],
    ids=["two", "cut zip", "cut gz", "nested", "tar", "large zip", "large gz"],
)
def test_one_that_is_damaged_ambiguous_or_too_large_is_refused(name, content, message):
    with pytest.raises(DataError, match=message):
        rows(content, TEXT, name)
