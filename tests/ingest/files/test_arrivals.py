"""Which file is which: a new one, one that was only moved, or the rest of one that was cut short."""

import pytest

from headwater.errors import ActionError, DataError
from headwater.ingest import storing
from headwater.ledger.intent import Withdraw
from tests.ingest.inboxes import SOURCE, backdate, bronze, declare, deliver

pytestmark = pytest.mark.long

SETTLING = {"settle": "0.01 seconds"}


@pytest.mark.parametrize(
    "folders", [("2026-03-02", "2026-03-03", "2026-03-04"), ("run_8", "run_9", "run_10"), ("mon", "tue", "wed")]
)
def test_a_new_days_file_is_loaded_though_an_earlier_day_had_its_bytes(shop, folders):
    declare(shop, "id:integer stock:integer")
    for folder, stock in zip(folders, (0, 50, 0), strict=True):
        shop.remove("data/inbox/t")
        deliver(shop, {f"{folder}/stock.csv": f"id,stock\n1,{stock}\n"})
    assert bronze(shop) == [(1, 0)]


def test_under_replace_file_it_adds_its_rows_to_that_days(shop):
    declare(shop, "sold:integer")
    for folder in ("2026-03-02", "2026-03-03"):
        shop.remove("data/inbox/t")
        deliver(shop, {f"{folder}/sales.csv": "sold\n1\n"})
    assert bronze(shop) == [(1,), (1,)]


def test_a_copy_to_an_archive_is_not_applied_again(shop):
    declare(shop, "id:integer stock:integer")
    deliver(shop, {"2026-03-02/stock.csv": "id,stock\n1,0\n"})
    deliver(shop, {"correction.csv": "id,stock\n1,5\n"})
    shop.remove("data/inbox/t/2026-03-02")
    deliver(shop, {"archive/2026-03-31/2026-03-02/stock.csv": "id,stock\n1,0\n"})
    assert bronze(shop) == [(1, 5)]


@pytest.mark.parametrize("apply", ["upsert", "replace_file"])
def test_a_file_that_moves_to_another_partition_has_other_rows(shop, apply):
    declare(shop, "id:integer region:text", apply=apply)
    deliver(shop, {"region=north/a.csv": "id\n1\n"})
    shop.move("data/inbox/t/region=north/a.csv", "data/inbox/t/region=south/a.csv")
    deliver(shop, {})
    assert bronze(shop) == [(1, "south")]


@pytest.mark.parametrize(("content", "state"), [(b"id,v\n1,Zo\xeb\n", "refused"), (b"id,v\n1,x\n", "doubted")])
def test_renaming_a_file_that_was_held_back_leaves_its_source_red(shop, content, state):
    declare(shop, "id:integer v:text", apply="replace")
    deliver(shop, {"a.csv": "id,v\n" + "".join(f"{at},x\n" for at in range(100))})
    deliver(shop, {"b.csv": content})
    for old, new in (("b", "c"), ("c", "d")):
        shop.move(f"data/inbox/t/{old}.csv", f"data/inbox/t/{new}.csv")
        assert shop.status(SOURCE).state == state
        assert f"It is now named t/{new}.csv" in deliver(shop, {})
    if state == "doubted":
        assert (shop.command("accept", "t/b.csv").returncode, bronze(shop)) == (0, [(1, "x")])
    else:
        shop.remove("data/inbox/t/d.csv")
    assert deliver(shop, {}) is None


@pytest.mark.parametrize("end", ["2,25", "2,25\0\0\0\0", "2,2500\n\0\0\0\0"])
@pytest.mark.parametrize("apply", ["upsert", "replace", "replace_file"])
def test_a_cut_file_leaves_no_version_in_the_history(shop, apply, end):
    declare(shop, "id:integer price:integer", apply=apply, keep_history=True)
    for text in ("1,100\n2,2500\n3,300\n", f"1,101\n{end}", "1,101\n2,2500\n3,300\n"):
        deliver(shop, {"a.csv": f"id,price\n{text}"})
    for _ in range(2):
        assert bronze(shop, "id, price", "t_history") == [(1, 100), (1, 101), (2, 2500), (3, 300)]
        shop.remove("data/warehouse.duckdb")
        shop.run()


@pytest.mark.parametrize("apply", ["upsert", "replace", "replace_file"])
def test_its_whole_rows_stay_while_the_completed_file_is_refused(shop, apply):
    declare(shop, "id:integer name:text", apply=apply)
    deliver(shop, {"a.csv": "id,name\n1,Ann\n2,Bob\n3,Zo"})
    assert deliver(shop, {"a.csv": b"id,name\n1,Ann\n2,Bob\n3,Zo\xeb\n"}).startswith("refused")
    assert bronze(shop) == [(1, "Ann"), (2, "Bob")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("end", ["", "\0\0\0"])
def test_a_file_that_looks_cut_waits_a_few_minutes_and_later_ones_keep_their_turn(shop, end, encoding):
    declare(shop, "id:integer v:text", SETTLING)
    deliver(shop, {"a.csv": "id,v\n1,first\n".encode(encoding)})
    trouble = deliver(shop, {"b.csv": f"id,v\n2,two\n1,second{end}".encode(encoding), "c.csv": "id,v\n1,third\n"})
    assert ("2 files wait" in trouble, bronze(shop)) == (True, [(1, "first")])
    backdate(shop, "b.csv", minutes=4)
    assert (deliver(shop, {}), bronze(shop)) == (None, [(1, "third"), (2, "two")])


@pytest.mark.parametrize(
    ("first", "name", "second"), [("id\n1", "b.csv", "id\n2"), ("id\n1\n", "b.json", '[{"id": 2}]')]
)
def test_a_file_that_ends_as_such_files_do_does_not_wait(shop, first, name, second):
    declare(shop, "id:integer", SETTLING)
    deliver(shop, {"a.csv": first})
    assert (deliver(shop, {name: second}), bronze(shop)) == (None, [(1,), (2,)])


def test_a_delivery_that_fails_every_load_can_be_given_up(shop, monkeypatch):
    def store(db, marks, release, work, merged, before):
        if "t/fatal.csv" in [each.path for each in work.deliveries]:
            raise MemoryError
        return storing.store(db, marks, release, work, merged, before)

    monkeypatch.setattr("headwater.ingest.load_task.store", store)
    declare(shop, "id:integer")
    for files in ({"fatal.csv": "id\n1\n"}, {"later.csv": "id\n2\n"}):
        with pytest.raises(DataError, match="MemoryError"):
            deliver(shop, files)
    assert f"headwater withdraw {SOURCE} 1" in shop.status(SOURCE).notices[0]
    with pytest.raises(
        ActionError, match=r"delivery 7 does not wait\. Waiting to be loaded in ingest_crm: 1 \(t/fatal"
    ):
        shop.run(SOURCE, intent=Withdraw(7))
    assert "would go on without 1 delivery: t/fatal.csv" in shop.command("withdraw", "crm", "1", "--dry-run").stdout

    assert shop.command("withdraw", "crm", "1").returncode == 0
    for _ in range(2):
        assert (deliver(shop, {}), bronze(shop)) == (None, [(2,)])
        shop.remove("data/warehouse.duckdb")
