"""history, diff, reading as of a time, the metrics views and retention."""

import hashlib
import json
from datetime import timedelta

import pytest

from headwater.errors import UsageError
from headwater.releases import time_travel
from headwater.reports import history
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.long

every_engine = pytest.mark.every_engine


@pytest.fixture
def twice(stocked):
    stocked.edit("include/sql/shop/silver/items.sql", "bronze.items", "bronze.items where price > 0")
    stocked.stock("apple,north,7", "fig,south,1", "pear,north,0", file="second.csv")
    stocked.run()
    return stocked


def diff(shop, table, *numbers):
    with shop.transaction() as db:
        return history.diff(db, shop.project, table, *numbers)[1]


def as_of(shop, sql, moment):
    with shop.transaction() as db:
        return db.engine.rows(time_travel.as_of(db, sql, shop.warehouse.dialect, moment))


def committed(shop, unit):
    return [
        at for (at,) in shop.rows(f"select committed_at from ledger.releases where unit = '{unit}' order by release")
    ]


@every_engine
def test_history_has_each_releases_cause_pins_rows_and_checks_as_the_views_do(twice):
    with twice.transaction() as db:
        [newest, _] = history.entries(db, twice.project, SILVER, 20)
        [own, _] = history.entries(db, twice.project, "silver.items", 20)
        assert [each.unit for each in history.entries(db, twice.project, None, 3)] == [SERVE, GOLD, SILVER]
    assert (newest.release, newest.cause, newest.pins, newest.check_count) == (2, "cli", {INGEST: 2}, 6)
    assert (own.row_count, own.added_count, own.changed_count, own.removed_count) == (3, 1, 1, 1)
    columns = "added_count, changed_count, removed_count, check_count, duration_seconds"
    [row] = twice.rows(f"select {columns} from metrics.releases where unit = '{SILVER}' and release = 2")
    assert row == pytest.approx([getattr(newest, name) for name in columns.split(", ")], abs=0.002)


@every_engine
def test_the_views_tell_a_failed_run_from_one_that_passed_on_a_later_try(stocked):
    stocked.stock("apple,north,5000")
    stocked.attempt()
    assert stocked.rows("select check_name from metrics.checks where outcome = 'failed'") == [("price < 1000",)]
    stocked.stock("apple,north,5")
    stocked.tasks(INGEST)
    for task in ("plan", "items", "items", "shops", "release"):
        stocked.task(SILVER, task)
    columns = "run_count, failed_run_count, retried_run_count, failure_rate"
    sql = f"select {columns} from metrics.units where unit = '{SILVER}'"
    assert [*map(float, stocked.rows(sql)[0])] == pytest.approx([3, 1, 1, 1 / 3], abs=1e-5)


def test_a_publish_id_is_traced_to_the_raw_files_that_it_was_built_from(twice):
    def files(publish_id):
        node = json.loads(twice.command("history", publish_id, "--json").stdout)
        for _ in range(3):
            [node] = node["inputs"]
        return node["files"]

    control = twice.control
    [first] = files(control["previous_publish_id"])
    raw = (twice.root / "data/inbox/items/items.csv").read_bytes()
    assert (twice.root / first["stored_at"]).read_bytes() == raw
    assert first["stored_at"].endswith(hashlib.sha256(raw).hexdigest())
    assert [each["path"] for each in files(control["publish_id"])] == ["items/second.csv", "items/items.csv"]


@every_engine
def test_a_diff_pairs_rows_by_key_even_across_a_change_of_columns(twice):
    assert diff(twice, "silver.items", 1, 2) == [
        ("was", "apple", "north", 1.5),
        ("now", "apple", "north", 7),
        ("added", "fig", "south", 1),
        ("removed", "pear", "north", 2),
    ]
    twice.edit("include/sql/shop/gold/items.sql", "price from", "price, case when price > 5 then 1 end as dear from")
    twice.run()
    assert diff(twice, "gold.items", 2, 3) == [("was", "apple", "north", 7, None), ("now", "apple", "north", 7, 1)]


@every_engine
def test_as_of_reads_each_table_as_readers_saw_it_then(twice):
    joined = "silver.items join gold.items as g on g.item = silver.items.item"
    sql = f"select silver.items.price, g.price from {joined} where g.item = 'apple'"
    assert as_of(twice, sql, committed(twice, SILVER)[1]) == [(7, 1.5)]
    assert as_of(twice, sql, committed(twice, GOLD)[1]) == [(7, 7)]
    with pytest.raises(UsageError, match="did not exist at"):
        as_of(twice, sql, committed(twice, INGEST)[0] - timedelta(days=1))


def test_the_commands_print_what_they_find_and_name_what_they_cannot(twice):
    at = f"{committed(twice, GOLD)[0].isoformat()}+00:00"
    assert (
        twice.command(
            "sql", "select count(*) as n from gold.items where price > 5", "--as-of", at, "--format", "csv"
        ).stdout
        == "n\n0\n"
    )
    assert (
        twice.command("diff", "gold.items", "2", "1", "--format", "csv").stdout.splitlines()[1] == "was,apple,north,7.0"
    )
    assert twice.control["publish_id"] in twice.command("history").stdout
    for arguments, message in (
        (["history", "gold.item"], "Did you mean 'gold.items'?"),
        (["sql", "select 1", "--as-of", "yesterday"], "is not a time"),
    ):
        result = twice.command(*arguments)
        assert (result.returncode, message in result.stderr) == (2, True)


@every_engine
def test_retention_prunes_by_itself_but_never_what_is_recent_or_pinned(stocked, wait):
    stocked.edit("headwater.yaml", "90", "2")
    stocked.edit("headwater.yaml", "10}", "1}")
    stocked.act(GOLD, "rollback", to_release=1)
    stocked.edit("include/sql/shop/silver/shops.sql", "as item_count", "as item_count, 1 as extra")
    for price in (4, 5, 6, 7):
        wait(days=3)
        stocked.stock(f"apple,north,{price}")
        stocked.run()
        if price == 4:
            stocked.edit("include/sql/shop/silver/shops.sql", ", 1 as extra", "")

    assert stocked.rows(f"select release from metrics.releases where unit = '{SILVER}' order by 1") == [
        (1,),
        (4,),
        (5,),
    ]
    times, apple = committed(stocked, SILVER), "select price from silver.items where item = 'apple'"
    assert [as_of(stocked, apple, times[at]) for at in (0, 3, 4)] == [[(1.5,)], [(6,)], [(7,)]]
    with pytest.raises(UsageError, match="release 2, which is no longer kept"):
        as_of(stocked, apple, times[1])
    [(stored,)] = stocked.rows("select distinct stored_as from ledger.tables where table_name = 'silver.items'")
    assert stocked.rows(f"select price from {stored} where item = 'apple' order by 1") == [(1.5,), (6,), (7,)]
    kept = stocked.rows("select count(*) from INFORMATION_SCHEMA.TABLES where TABLE_NAME like 'silver_shops%'")
    assert kept == [(2,)]
    stocked.act(GOLD, "resume")
    assert stocked.served_shops()["north"]["apple"] == 7
