"""A run that starts while a file is being written."""

import pytest

from tests.workspace import GOOD, INGEST

pytestmark = pytest.mark.long

START, REST = "shop,price,item\nnorth,9,pear\nnorth,7,app", "le\nsouth,4,plum\n"
WHOLE = {"north": {"apple": 7, "pear": 9}, "south": {"plum": 4}}


@pytest.fixture
def file(stocked):
    stocked.edit("include/sources/shop.yaml", "tables:", "settle: 0.05 seconds\ntables:")
    return stocked.root / "data/inbox/items/new.csv"


def test_a_file_that_a_program_has_open_waits_for_the_next_run(stocked, file):
    with file.open("w") as writing:
        print(START, end="", file=writing, flush=True)
        stocked.run()
        assert (stocked.served_shops(), stocked.status(INGEST).state) == (GOOD, "stale")
        writing.write(REST)
    stocked.run()
    assert stocked.served_shops() == WHOLE


def test_one_that_grows_while_the_run_waits_is_loaded_whole(stocked, file, monkeypatch):
    stocked.edit("include/sources/shop.yaml", "0.05 seconds", "30 seconds")
    file.write_text(START)

    def finish_writing(seconds):
        if file.read_text() == START:
            assert seconds > 20
            file.write_text(START + REST)

    monkeypatch.setattr("time.sleep", finish_writing)
    stocked.run()
    assert stocked.rows("select count(*) from ledger.deliveries") == [(2,)]
    assert stocked.served_shops() == WHOLE


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_row_that_was_cut_goes_when_its_file_is_completed(stocked, backups, encoding):
    stocked.stock("app,west,5", file="earlier.csv")
    stocked.drop("items/new.csv", START.encode(encoding))
    stocked.run()
    stocked.drop("items/new.csv", (START + REST).encode(encoding))
    for _ in range(2):
        stocked.run()
        assert stocked.served_shops() == WHOLE | {"west": {"app": 5}}
        assert (stocked.status(INGEST).state, stocked.status(INGEST).notices) == ("fresh", [])
        backups.lose()


@pytest.mark.parametrize(("start", "rest"), [("\n", ""), ("", "\n")])
def test_a_file_that_only_gains_rows_is_not_loaded_from_the_start(stocked, start, rest):
    for text in (START + start, f"{START}{start}{rest}south,4,plum\n"):
        stocked.drop("items/new.csv", text.encode())
        results = stocked.run()
    assert results[INGEST, "validate"].metrics["delivery_count"] == 1
