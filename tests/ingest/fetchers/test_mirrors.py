"""A table with a cursor follows its database's deletions, and a fetch stores only what the stage lacks."""

import json
import os
from contextlib import closing
from datetime import timedelta

import pytest

from headwater import clock
from headwater.errors import ActionError, DataError
from headwater.ingest.fetchers.fetch import Fetch
from tests.backends import on
from tests.ingest.fetchers.orders import ORDERS, declare, order
from tests.workspace import INGEST

pytestmark = pytest.mark.long

CURSOR = {"column": "changed_at", "overlap": "1 minute"}
HISTORY = "select id, total, _valid_from, _valid_to from bronze.orders_history order by id, _valid_from"
only_sqlite = pytest.mark.parametrize("database", ["sqlite"])
only_postgres = pytest.mark.parametrize("database", on("postgres"))


def mirror(shop, **table):
    declare(shop, **{"table": "orders", "apply": "replace", "cursor": CURSOR} | table)


def fill(execute, count):
    rows = ", ".join(f"({at}, {at}, 'note {at * 7919 % 10007}', '2024-01-01T00:00:00')" for at in range(count))
    execute(f"insert into orders values {rows}")
    order(execute, count, 1, "12:00")


def ids(shop):
    return [number for number, _ in shop.rows(ORDERS)]


def stage_bytes(shop):
    return sum(each.stat().st_size for each in (shop.root / "data/stage" / INGEST / "objects").iterdir())


@pytest.fixture
def rows_read(monkeypatch):
    """How many rows each fetch has got from the database."""
    counts, write_rows = [], Fetch.write_rows

    def counting(self, table, names, batches):
        batches = list(batches)
        counts.append(sum(map(len, batches)))
        return write_rows(self, table, names, batches)

    monkeypatch.setattr(Fetch, "write_rows", counting)
    return counts


def test_a_mirror_finds_deleted_late_and_silently_changed_rows_and_stores_only_those(
    shop, execute, database, rows_read
):
    mirror(shop, keep_history=True)
    fill(execute, 900)
    shop.run()
    whole = stage_bytes(shop)
    execute("delete from orders where id = 5")
    execute("update orders set total = 0.5 where id = 6")
    order(execute, 901, 2, "01:00")
    rows_read.clear()
    assert "1 added, 1 changed, 1 removed" in shop.run()[INGEST, "load"].message
    assert shop.rows(ORDERS) == [(at, 0.5 if at == 6 else at) for at in range(900) if at != 5] + [(900, 1), (901, 2)]
    assert stage_bytes(shop) - whole < whole / 4
    assert rows_read[0] < 450 or database == "sqlite", "the database's own sums show which rows to read"
    assert shop.run()[INGEST, "fetch"].is_skipped

    rows, history = shop.rows(ORDERS), shop.rows(HISTORY)
    assert (len(history), sum(end is not None for *_, end in history)) == (903, 2)
    shop.remove("data/warehouse.duckdb")
    shop.act(INGEST, "replay")
    assert (shop.rows(ORDERS), shop.rows(HISTORY)) == (rows, history)
    assert shop.run()[INGEST, "fetch"].is_skipped


@pytest.mark.every_engine
@only_sqlite
def test_a_scheduled_run_follows_the_cursor_and_compares_once_a_day(shop, execute, monkeypatch):
    mirror(shop)
    for number in (1, 2):
        order(execute, number, 1, "09:00")
    shop.on_schedule(INGEST)
    execute("delete from orders where id = 1")
    order(execute, 3, 1, "10:00")
    shop.on_schedule(INGEST)
    assert ids(shop) == [1, 2, 3]
    monkeypatch.setattr(clock, "now", lambda now=clock.now: now() + timedelta(hours=23, minutes=59))
    shop.on_schedule(INGEST)
    assert ids(shop) == [2, 3]


def test_a_mass_deletion_is_doubted_until_it_is_accepted_or_undone(shop, execute):
    mirror(shop)
    fill(execute, 200)
    shop.run()
    execute("delete from orders where id < 150")
    shop.run()
    order(execute, 500, 1, "13:00")
    shop.on_schedule(INGEST)
    assert (len(ids(shop)), shop.status(INGEST).state) == (201, "doubted")
    [reason] = shop.status(INGEST).reasons
    assert "it would remove 150 of the table's 201 rows" in reason
    assert shop.command("run").returncode == 1
    shop.act(INGEST, "accept", delivery=3)
    assert (ids(shop), shop.status(INGEST).state) == ([*range(150, 201), 500], "fresh")


@only_sqlite
def test_a_doubt_ends_when_the_deleted_rows_are_back(shop, execute):
    mirror(shop)
    fill(execute, 200)
    shop.run()
    execute("create table saved as select * from orders")
    execute("delete from orders")
    shop.run()
    assert shop.status(INGEST).state == "doubted"
    execute("insert into orders select * from saved")
    shop.on_schedule(INGEST)
    assert (len(ids(shop)), shop.status(INGEST).state) == (201, "fresh")


@pytest.mark.parametrize(("apply", "expected"), [("replace", [2, 3]), ("upsert", [1, 2, 3])])
def test_a_table_that_does_not_say_how_to_apply_needs_attention_once_rows_are_gone(shop, execute, apply, expected):
    declare(shop, table="orders", cursor=CURSOR)
    for number in (1, 2):
        order(execute, number, 1, "09:00")
    shop.run()
    execute("delete from orders where id = 1")
    order(execute, 3, 1, "01:00")
    shop.run()
    shop.on_schedule(INGEST)
    assert (ids(shop), shop.status(INGEST).needs_attention) == ([1, 2, 3], True)
    assert "bronze.orders has 1 row that its source no longer has" in shop.status(INGEST).reasons[0]
    declare(shop, table="orders", cursor=CURSOR, apply=apply)
    shop.on_schedule(INGEST)
    assert (ids(shop), shop.status(INGEST).state) == (expected, "fresh")


@only_sqlite
def test_rows_that_were_loaded_without_hashes_are_compared_too(shop, execute):
    declare(shop, table="orders", cursor=CURSOR, apply="upsert")
    for number in (1, 2):
        order(execute, number, 1, "09:00")
    shop.run()
    execute("delete from orders where id = 1")
    declare(shop, table="orders", cursor=CURSOR)
    done = shop.command("run")
    assert (done.returncode, "has 1 row that its source no longer has" in done.stderr) == (1, True)


@only_sqlite
def test_going_back_from_replace_to_a_cursor_brings_no_deleted_row_back(shop, execute):
    declare(shop, table="orders", cursor=CURSOR, keep_history=True)
    for number in (1, 2, 3):
        order(execute, number, 1, f"0{number}:00")
    shop.run()
    execute("delete from orders where id = 2")
    shop.run()
    for table in ({"apply": "replace"}, {"cursor": CURSOR}):
        declare(shop, table="orders", keep_history=True, **table)
        shop.run()
        assert (ids(shop), len(shop.rows(HISTORY)), shop.status(INGEST).state) == ([1, 3], 3, "fresh")


@only_sqlite
@pytest.mark.parametrize("apply", [{}, {"apply": "upsert"}, {"apply": "replace"}])
def test_rows_that_a_new_filter_excludes_leave_a_mirror_at_once_and_others_by_a_full_refresh(shop, execute, apply):
    for number in (1, 2):
        order(execute, number, number, "09:00")
    for query in ("select * from orders", "select * from orders where total < 2"):
        declare(shop, query=query, cursor=CURSOR, **apply)
        shop.on_schedule(INGEST)
    assert (ids(shop) == [1], shop.status(INGEST).needs_attention) == (apply.get("apply") == "replace", not apply)
    planned = shop.act(INGEST, "replay", is_full_refresh=True, is_dry_run=True)
    assert planned[INGEST, "fetch"].message == "would fetch anew, and replace bronze.orders"
    with pytest.raises(ActionError, match="Did you mean 'orders'"):
        shop.act(INGEST, "replay", is_full_refresh=True, table="order")
    shop.act(INGEST, "replay", is_full_refresh=True, table="orders")
    shop.act(INGEST, "replay")
    assert (ids(shop), shop.status(INGEST).state) == ([1], "fresh")


@only_sqlite
@pytest.mark.parametrize("apply", [{}, {"apply": "replace"}, {"apply": "upsert"}])
def test_a_key_takes_in_a_new_column_and_the_history_gets_its_value(shop, execute, apply):
    declare(shop, table="orders", cursor=CURSOR, keep_history=True, **apply)
    order(execute, 1, 1, "09:00")
    shop.run()
    execute("update orders set total = 2, changed_at = '2024-01-31T10:00:00'")
    shop.run()
    execute("alter table orders add tenant text default 'a'")
    wider = {"table": "orders", "cursor": CURSOR, "keep_history": True, "columns": {"tenant": "text"}, **apply}
    declare(shop, key=["tenant", "id"], **wider)
    shop.run()
    execute("insert into orders values (1, 7, '', '2024-01-31T11:00:00', 'b')")
    shop.run()
    shop.act(INGEST, "replay")
    versions = "select tenant, total, _valid_to is null from bronze.orders_history order by _valid_from"
    assert shop.rows(versions) == [("a", 1, False), ("a", 2, True), ("b", 7, True)]


@only_sqlite
def test_a_key_whose_new_column_cannot_be_known_for_a_deleted_row_is_refused_with_the_way_out(shop, execute):
    mirror(shop, keep_history=True)
    for number in (1, 2):
        order(execute, number, 1, "09:00")
    shop.run()
    execute("delete from orders where id = 2")
    execute("alter table orders add tenant text default 'a'")
    mirror(shop, keep_history=True, key=["tenant", "id"], columns={"tenant": "text"})
    with pytest.raises(DataError, match=r"would lose its past.* as `when_missing`"):
        shop.run()
    mirror(shop, keep_history=True, key=["tenant", "id"], columns={"tenant": {"type": "text", "when_missing": "a"}})
    shop.run()
    versions = "select tenant, id, _valid_to is null from bronze.orders_history order by id"
    assert shop.rows(versions) == [("a", 1, True), ("a", 2, False)]


@only_sqlite
def test_a_renamed_column_or_table_is_refused_until_it_says_what_it_was(shop, execute):
    table = {"table": "orders", "apply": "replace", "keep_history": True}
    declare(shop, columns={"tier": "text"}, **table)
    execute("alter table orders add tier text")
    order_ = "insert into orders (id, tier) values (1, 'free')"
    for change in (order_, "update orders set tier = 'pro'"):
        execute(change)
        shop.run()
    execute("alter table orders rename tier to plan")
    declare(shop, columns={"plan": "text"}, **table)
    with pytest.raises(DataError, match=r"give that column `aliases: \[tier\]`"):
        shop.run()
    declare(shop, columns={"plan": {"type": "text", "aliases": ["tier"]}}, **table)
    shop.edit("include/sources/shop.yaml", '{"orders": ', '{"sales": ')
    assert "add `former_tables: {orders: sales}` to keep it" in str(shop.attempt()[INGEST, "fetch"])
    shop.edit("include/sources/shop.yaml", '"tables": ', '"former_tables": {"orders": "sales"}, "tables": ')
    shop.run()
    assert shop.rows("select plan from bronze.sales_history order by _valid_from") == [("free",), ("pro",)]


def test_a_rejected_update_keeps_the_row_until_it_is_mended_and_a_deleted_reject_leaves(shop, execute):
    mirror(shop)
    fill(execute, 300)
    shop.run()
    execute("update orders set total = -1 where id in (1, 2)")
    order(execute, 400, -1, "01:00")
    for _ in range(2):
        shop.run()
    rejects = "select row_key, is_update from quarantine.orders order by 1"
    assert (shop.rows(rejects), shop.rows(ORDERS)[1:3]) == (
        [("1", True), ("2", True), ("400", False)],
        [(1, 1), (2, 2)],
    )
    assert shop.status(INGEST).state == "doubted"
    execute("update orders set total = 9 where id = 1")
    execute("delete from orders where id in (2, 400)")
    shop.run()
    assert (shop.rows(rejects), shop.rows(ORDERS)[1:3], shop.status(INGEST).state) == ([], [(1, 9), (3, 3)], "fresh")
    mirror(shop, columns={"total": "decimal(12,2)"})
    shop.act(INGEST, "replay")
    assert 400 not in ids(shop), "a looser rule brings back no row that was deleted"


@only_sqlite
@pytest.mark.parametrize("key", [["id"], []])
def test_a_fetch_that_replaces_its_table_stores_its_difference_with_the_undeclared_columns(shop, execute, key):
    table = {"table": "orders", "apply": "replace", "key": key}
    declare(shop, **table)
    fill(execute, 900)
    execute("insert into orders select * from orders where id = 3")
    shop.run()
    whole = stage_bytes(shop)
    execute("delete from orders where id = 1")
    execute("insert into orders select * from orders where id = 4")
    execute("""update orders set "Note %s?" = 'new' where id = 2""")
    shop.run()
    execute("delete from orders where rowid = (select max(rowid) from orders where id = 3)")
    shop.run()
    assert stage_bytes(shop) - whole < whole / 3
    assert ids(shop)[:6] == ([0, 2, 3, 4, 5, 6] if key else [0, 2, 3, 4, 4, 5])
    before = ids(shop)
    declare(shop, columns={"Note %s?": "text"}, **table)
    shop.act(INGEST, "replay")
    assert (ids(shop), shop.rows('select "Note %s?" from bronze.orders where id = 2')) == (before, [("new",)])


@only_sqlite
def test_a_unique_value_goes_to_the_row_that_waits_for_it_once_its_owner_is_deleted(shop, execute):
    mirror(shop, columns={"total": {"type": "decimal(12,2)", "unique": True}})
    for number in (1, 2, 3):
        order(execute, number, number, "09:00")
    shop.run()
    order(execute, 4, 1, "10:00")
    shop.run()
    assert ids(shop) == [1, 2, 3]
    execute("delete from orders where id = 1")
    shop.run()
    assert (ids(shop), shop.rows("select * from quarantine.orders")) == ([2, 3, 4], [])


@only_sqlite
def test_a_soft_deleted_row_leaves_and_is_not_missed_when_it_is_purged(shop, execute):
    declare(shop, table="orders", cursor=CURSOR, deleted_when="total = 0")
    for number in (1, 2):
        order(execute, number, 1, "09:00")
    for change in ("select 1", "update orders set total = 0 where id = 1", "delete from orders where id = 1"):
        execute(change)
        shop.run()
    assert (ids(shop), shop.status(INGEST).state) == ([2], "fresh")


@only_sqlite
def test_an_erased_row_stays_out_of_a_mirror_and_of_its_stage(shop, execute):
    mirror(shop, columns={"Note %s?": "text"}, keep_history=True)
    fill(execute, 50)
    execute("""update orders set "Note %s?" = 'zoe' where id = 7""")
    shop.run()
    assert shop.command("erase", "bronze.orders", "Note %s?=zoe", "--yes").returncode == 0
    for number in (8, 9):
        execute(f"delete from orders where id = {number}")
        shop.run()
    assert ids(shop)[6:9] == [6, 10, 11]
    assert not [
        each for each in (shop.root / "data/stage").rglob("*") if each.is_file() and b"zoe" in each.read_bytes()
    ]


@only_postgres
def test_keys_that_only_bronze_takes_for_the_same_are_compared_together(shop, execute):
    execute(
        "create table codes as select 'k' || n as id, n as total, now() as changed_at from generate_series(1, 900) n"
    )
    mirror(shop, table="codes", columns={"id": {"type": "text", "trim": True}})
    for change in (
        "select 1",
        "insert into codes values ('k2 ', 0, '2020-01-01')",
        "delete from codes where id = 'k2 '",
    ):
        execute(change)
        shop.run()
        assert shop.rows("select count(*), sum(total) from bronze.orders") == [(900, 405450)]
    assert shop.status(INGEST).state == "fresh"


def test_a_row_that_was_in_the_future_is_judged_again(shop, execute, wait):
    mirror(shop, columns={"changed_at": {"type": "timestamp", "not_future": True}})
    fill(execute, 300)
    shop.run()
    execute(f"insert into orders values (999, 1, '', '{clock.now() + timedelta(days=2):%Y-%m-%dT%H:%M:%S}')")
    for is_due in (False, False, True):
        wait(days=2 * is_due)
        shop.run()
        assert (999 in ids(shop)) == is_due


def test_the_default_overlap_gets_a_row_that_commits_late(shop, execute):
    declare(shop, table="orders", apply="upsert", cursor={"column": "changed_at"})
    order(execute, 2, 1, "10:00")
    shop.run()
    order(execute, 1, 1, "09:05")
    shop.run()
    assert ids(shop) == [1, 2]


@only_postgres
@pytest.mark.parametrize("column", ["changed_at", "id"])
@pytest.mark.parametrize("sees_others", [True, False])
def test_the_cursor_stays_behind_an_open_transaction(shop, execute, connect, monkeypatch, column, sees_others):
    if not sees_others:
        with closing(connect()) as admin:
            login = json.loads(os.environ["AIRFLOW_CONN_TILL"]) | {
                "login": f"reader_{admin.info.dbname}",
                "password": "x",
            }
        execute(f"create user {login['login']} password 'x'; grant select on orders to {login['login']}")
        monkeypatch.setenv("AIRFLOW_CONN_TILL", json.dumps(login))
    declare(shop, table="orders", apply="upsert", cursor={"column": column, "overlap": "0"})
    execute("insert into orders values (1, 1, '', now())")
    shop.run()
    with closing(connect()) as slow:
        slow.execute("insert into orders values (2, 1, '', now())")
        for number in (3, 4):
            execute(f"insert into orders values ({number}, 1, '', now())")
            shop.run()
        assert ids(shop) == [1, 3, 4]
        slow.commit()
    shop.run()
    assert ids(shop) == [1, 2, 3, 4]
    execute("insert into orders values (5, 1, '', now())")
    assert shop.run()[INGEST, "validate"].metrics["valid_count"] == 2, "then it moves on"
