"""Where `headwater report` writes, and what it reads."""

from pathlib import Path

import pytest

from headwater.dashboard.contents import Contents
from headwater.dashboard.operations import read_operations
from headwater.dashboard.report import write_report
from headwater.errors import UsageError

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    "name", ["data/inbox/items/items.csv", "data/inbox/new.html", "data/stage/a.html", "headwater.yaml"]
)
def test_it_overwrites_nothing_but_a_report_and_writes_nowhere_that_is_read(stocked, name):
    file = stocked.root / name
    before = file.exists() and file.read_bytes()
    with pytest.raises(UsageError, match="Choose another"):
        write_report(stocked.project, stocked.services, "local", Path(name))
    assert (file.exists() and file.read_bytes()) == before


def test_it_replaces_an_earlier_report(stocked):
    for _ in range(2):
        assert write_report(stocked.project, stocked.services, "local", Path("mine.html")) == (Path("mine.html"), [])
    assert stocked.control["publish_id"] in (stocked.root / "mine.html").read_text()


@pytest.mark.every_engine
def test_one_file_of_many_bad_rows_hides_no_other(stocked):
    stocked.stock("fig,north,x", file="one.csv")
    stocked.run()
    stocked.stock(*(f"nut{n},north,x" for n in range(60)), file="many.csv")
    stocked.run()
    [found] = read_operations(stocked.project, stocked.services, is_offline=True)["quarantine"]
    assert [(row["file"], row["file_count"], row["line"]) for row in found["rows"]] == [
        *(("items/many.csv", 60, line) for line in range(2, 7)),
        ("items/one.csv", 1, 2),
    ]


@pytest.mark.every_engine
def test_the_catalog_reads_rows_differences_and_documents(spoiled):
    with spoiled.transaction() as db:
        piece = Contents(db, spoiled.project, spoiled.services).piece
        table, mart = piece("table", "gold.items"), piece("table", "marts.shelves")
        difference, north = piece("difference", "gold.items", "2"), piece("root", "shops", "north")
        assert piece("collection", "shops")["roots"] == ["north", "south", "west"]
    assert (table["row_count"], table["sample"]["rows"][0], len(mart["sample"]["rows"])) == (
        4,
        ["typo", "west", "1"],
        4,
    )
    assert difference["rows"] == [
        ["was", "apple", "north", "1.5"],
        ["now", "apple", "north", "150"],
        ["added", "typo", "west", "1"],
    ]
    [items] = north["parts"]
    assert (items["count"], '"price": 150' in items["documents"][0]["text"]) == (2, True)
