"""`headwater preview`, on the shop."""

import itertools
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from headwater.branches.catching_up import start_anew
from headwater.preview import querying, scratch
from headwater.preview.summary import summarize
from headwater.preview.tables import ColumnChange, Example, Move
from headwater.preview.trial import try_run
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.long

SQL = "include/sql/shop"


def preview(shop, *dags, **options):
    with try_run(shop.project, shop.services, dags, **options) as trial:
        return summarize(trial)


def counts(changes):
    return {name: (each.added, each.changed, each.removed) for name, each in changes.items()}


def files_of(shop):
    return {file: file.read_bytes() for file in shop.root.rglob("*") if file.is_file()}


@pytest.mark.every_engine
def test_an_edit_is_followed_to_the_documents_and_nothing_is_written(stocked):
    stocked.edit(
        f"{SQL}/gold/items.sql", "price from", "case when shop = 'north' then price * 10 else price end as price from"
    )
    before = files_of(stocked)
    found = preview(stocked)
    assert (files_of(stocked), stocked.layers()) == (before, stocked.good)
    assert (counts(found.tables), found.built) == (
        {"gold.items": (0, 2, 0), "marts.shelves": (0, 2, 0)},
        ["gold.items"],
    )
    assert found.tables["gold.items"].columns == {"price": ColumnChange(2, Move(2, 20, {"item": "pear"}))}
    apple = {"item": "apple", "shop": "north", "price": 1.5}
    assert found.tables["gold.items"].examples[0] == Example(apple, apple | {"price": 15})
    shops = found.documents["shops"]
    assert (shops.roots, counts(found.documents), list(shops.fields)) == (
        ["north"],
        {"shops": (0, 2, 0)},
        ["items/price"],
    )


def test_it_stops_where_rows_stop_changing_and_copies_nothing(stocked):
    stocked.edit(f"{SQL}/silver/items.sql", "price from", "price + 0 as price from")
    with try_run(stocked.project, stocked.services) as trial:
        found = summarize(trial)
        with trial.scratch.warehouse.transaction() as db:
            copied = list(filter(db.engine.has_table, db.engine.tables_in("store")))
    assert (found.tables, found.documents, found.built, found.would_fail) == ({}, {}, ["silver.items"], False)
    assert copied == []


def test_files_that_wait_are_read_and_left_waiting(stocked):
    stocked.stock("fig,west,4", "kiwi,west,x", "lime,west,1", "plum,south,3", file="more.csv")
    found = preview(stocked, INGEST)
    assert (found.tables["bronze.items"].added, found.tables["quarantine.items"].added) == (2, 1)
    assert (counts(found.documents), "went to quarantine.items" in found.notices[0]) == ({"shops": (3, 0, 0)}, True)
    assert "1 file waits" in stocked.status(INGEST).reasons[0]


def test_before_the_first_run_it_makes_no_file(shop):
    shop.stock("apple,north,1.5")
    before = files_of(shop)
    assert counts(preview(shop).documents) == {"shops": (2, 0, 0)}
    assert files_of(shop) == before


def test_columns_keys_and_tables_that_come_and_go(stocked):
    stocked.write(f"{SQL}/gold/old.sql", "/* key: [item] */ select item from silver.items")
    stocked.write(f"{SQL}/gold/a.sql", "/* key: [item] */ select item, shop, price from silver.items")
    stocked.write(f"{SQL}/gold/b.sql", "/* key: [item] */ select item, shop from silver.items")
    stocked.run()
    stocked.move(f"{SQL}/gold/old.sql", f"{SQL}/gold/new.sql")
    stocked.edit(f"{SQL}/gold/a.sql", "shop, price", "cast(floor(price) as bigint) as price, 1 as one")
    stocked.edit(f"{SQL}/gold/b.sql", "[item]", "[item, shop]")
    found = preview(stocked).tables
    assert counts(found) == {"gold.old": (0, 0, 3), "gold.new": (3, 0, 0), "gold.a": (0, 3, 0), "gold.b": (3, 0, 3)}
    a = found["gold.a"]
    assert (a.columns_gained, a.columns_lost) == ({"one": "integer"}, {"shop": "text"})
    assert (a.columns_retyped, a.columns["price"].changed) == ({"price": ("double", "integer")}, 1)


def test_a_check_that_would_fail_is_shown_and_its_rows_can_be_queried(stocked):
    stocked.stock("gold bar,north,5000", file="more.csv")
    done = stocked.command("preview", "--format", "json")
    found = json.loads(done.stdout)
    assert (done.returncode, list(found["tables"]), found["documents"]) == (1, ["bronze.items"], {})
    assert [(each["table"], each["check"], each["result"]) for each in found["checks"]] == [
        ("silver.items", "price < 1000", "failed")
    ]
    done = stocked.command("preview", "--sql", "select max(price) as top from pending.silver_items", "--format", "csv")
    assert (done.returncode, done.stdout, "would fail" in done.stderr) == (1, "top\n5000.0\n", True)


def test_a_query_reads_the_tables_as_they_would_be_and_as_they_are(stocked):
    stocked.stock("plum,south,30", file="more.csv")
    with try_run(stocked.project, stocked.services) as trial:
        for table in ("gold.items", "marts.shelves"):
            sql = (
                f"select b.price, {table}.price from {table} join before.{table} as b using (item) where item = 'plum'"
            )
            assert querying.ask(trial, sql)[1] == [(3, 30)]


def test_it_can_go_on_past_a_doubt_without_accepting_it(stocked):
    stocked.edit(f"{SQL}/gold/items.sql", "key: [item]", "{key: [item], checks: [row_count_change: {max_rise: 0.1}]}")
    stocked.stock("fig,north,4", file="more.csv")
    assert [each.result for each in preview(stocked).checks] == ["doubted"]
    found = preview(stocked, accepts=True)
    assert (found.would_fail, counts(found.documents)) == (False, {"shops": (1, 1, 0)})
    stocked.attempt()
    assert stocked.status(GOLD).state == "doubted"


def test_a_held_dag_and_a_run_that_died_are_as_the_next_run_would_find_them(spoiled):
    spoiled.act(GOLD, "rollback", to_release=1)
    spoiled.stock("plum,south,30", file="more.csv")
    spoiled.tasks(INGEST)
    spoiled.tasks(SILVER, stop_before="release")
    found = preview(spoiled)
    assert (counts(found.tables), f"{GOLD} would not run" in found.notices[0]) == ({"silver.items": (0, 1, 0)}, True)


def test_it_fetches_nothing_and_alerts_nobody(stocked, webhook):
    stocked.write(
        "include/sources/web.yaml",
        """
        {type: http, description: Far., schedule: "0 * * * *", connection: chat,
         tables: {far: {path: far, key: [id], columns: {id: text}}}}
        """,
    )
    stocked.stock("gold bar,north,5000", file="more.csv")
    found = preview(stocked)
    assert (found.not_previewed, webhook.requests) == (
        ["ingest_web needs a network, so what it would fetch is left out."],
        [],
    )


def test_data_stays_text_in_a_comment(stocked):
    stocked.stock('"@all | [x](http://x) `<b>",north,1', file="more.csv")
    comment = stocked.command("preview", "--format", "markdown").stdout
    assert comment.startswith("### Preview: 7 tables and 2 documents would change.")
    assert "| `added` | `` @all \\| [x](http://x) `<b> `` | `north` | `1` |" in comment


@pytest.mark.every_engine
def test_a_run_that_commits_meanwhile_does_not_show_through(stocked, monkeypatch):
    def after_a_run(*arguments):
        stocked.stock("plum,south,30", "fig,west,1", file="more.csv")
        stocked.run(INGEST)
        return start_anew(*arguments)

    stocked.edit(f"{SQL}/gold/items.sql", "price from", "price * 2 as price from")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(scratch, "start_anew", after_a_run)
        found = preview(stocked, GOLD)
    assert found.tables["gold.items"].columns == {"price": ColumnChange(3, Move(3, 6, {"item": "plum"}))}
    assert (counts(found.documents), found.would_fail) == ({"shops": (0, 3, 0)}, False)
    assert (counts(found.tables)["marts.shelves"], found.not_previewed) == ((0, 3, 0), [])


@pytest.mark.cloud
@pytest.mark.parametrize("engine", ["postgres"])
def test_a_login_that_can_only_read_is_enough_while_production_runs(stocked, engine, monkeypatch):
    with stocked.warehouse.transaction() as db:
        [(reader,)] = db.rows("select current_database()")
        db.execute(f"create role {reader} login password 'reads'")
        db.execute(f"alter role {reader} set default_transaction_read_only = on")
    production = stocked.warehouse
    connection = json.loads(os.environ["AIRFLOW_CONN_HEADWATER_WAREHOUSE"]) | {"login": reader, "password": "reads"}
    as_reader = partial(
        stocked.command, "preview", "--format", "json", AIRFLOW_CONN_HEADWATER_WAREHOUSE=json.dumps(connection)
    )
    assert "permission denied" in as_reader().stderr
    with production.transaction() as db:
        db.execute(f"grant pg_read_all_data to {reader}")

    stopped = threading.Event()

    def produce():
        for price in itertools.takewhile(lambda _: not stopped.is_set(), itertools.count(4)):
            stocked.stock(f"plum,south,{price}", file="more.csv")
            stocked.run()

    with ThreadPoolExecutor(1) as pool:
        producing = pool.submit(produce)
        previews = [as_reader() for _ in range(4)]
        stopped.set()
    producing.result()
    for done in previews:
        assert done.returncode == 0, done.stdout + done.stderr
        assert all((each["added"], each["removed"]) == (0, 0) for each in json.loads(done.stdout)["tables"].values())
    assert stocked.status(INGEST).release > 4


@pytest.mark.cloud
@pytest.mark.parametrize("engine", ["postgres"])
def test_sql_that_the_server_lacks_is_previewed_as_it_would_run(stocked, engine):
    stocked.edit(f"{SQL}/gold/items.sql", "item, shop,", "item, reverse(shop) as shop,")
    assert [each.message for each in preview(stocked).failures] == [str(stocked.attempt()[SERVE, "write_documents"])]
