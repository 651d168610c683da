"""The quick ways of reading text must give just what the careful ones do."""

import random

import pytest

from headwater.errors import DataError
from headwater.ingest.formats import delimited, text
from headwater.ingest.values import numbers
from tests.ingest.values.shipped import read
from tests.ingest.values.tables import table_of

pytestmark = pytest.mark.long

USUAL = ["a", "é", "", '"a"', '"a, b"', '"say ""x"""', '""', "1"]
ODD = ['5" disk', ' "a"', '"a" ', '"two\nlines"', '"open', "a,b", "a;b", " a", "\0", "\ufeffa", "c", "a\rb"]
NUMBERS = [
    "0",
    "-0",
    "007",
    "1.",
    ".5",
    "-",
    "1.50",
    "1.505",
    "--1",
    "1-",
    "1/2",
    "1.2.3",
    "-.",
    "9" * 19,
    "9" * 40,
    "9" * 400,
]
NUMBERS += [str(2**63), str(-(2**63)), "123.45", "1234.5", "0.000", "-999.99", "1" + "0" * 37]


def outcome(content, table):
    try:
        return read(content, "t/a.csv", table)
    except DataError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(4))
def test_arrow_splits_as_the_careful_reader_does(seed, monkeypatch):
    rng, quick_blocks, split = random.Random(seed), [], delimited.split_if_regular
    for _ in range(40):
        table = table_of("a:text b:text c:text", **rng.choice([{}, {}, {"quoted": False}, {"quoted": True}]))
        separator, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])
        surplus = separator * (rng.random() < 0.2)
        lines = [
            separator.join(
                rng.choice(ODD if rng.random() < 0.03 else USUAL) for _ in range(rng.choice([3] * 20 + [0, 2, 4]))
            )
            + surplus
            for _ in range(25)
        ]
        content = end.join([*["A title"] * rng.randint(0, 1), separator.join("abc"), *lines])
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "split_if_regular", lambda *_: None)
            careful = outcome(content, table)
            patch.setattr(text, "BLOCK_LENGTH", rng.randint(1, 60))
            patch.setattr(
                delimited, "split_if_regular", lambda *given: quick_blocks.append(split(*given)) or quick_blocks[-1]
            )
            assert outcome(content, table) == careful, content
    assert sum(each is not None for each in quick_blocks) > 100


@pytest.mark.parametrize("kind", ["integer", "double", "decimal(5,2)", "decimal(38,10)"])
def test_arrow_casts_a_plain_number_as_the_careful_reader_does(kind, monkeypatch):
    table = table_of({"id": "integer", "v": kind}, decimal_mark="point")
    quick = [outcome(f"id,v\n1,{each}", table) for each in NUMBERS]
    monkeypatch.setattr(numbers, "cast_if_plain", lambda *_: None)
    assert quick == [outcome(f"id,v\n1,{each}", table) for each in NUMBERS]
