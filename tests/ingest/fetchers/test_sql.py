import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from headwater.errors import DataError, UsageError
from headwater.services.connections import EnvironmentConnections
from tests.backends import SERVERS, on, scratch_database
from tests.workspace import INGEST

ORDERS = "select id, total from bronze.orders order by id"


@pytest.fixture(params=on("sqlite", *SERVERS))
def execute(request, shop, monkeypatch):
    """Runs a statement on a database of the shop's, which has a table of orders."""
    shop.is_offline = False
    shop.remove("include")

    def execute(sql):
        with closing(connect()) as connection:
            connection.cursor().execute(sql)
            connection.commit()

    times = {"sqlite": "text", "postgres": "timestamptz", "sqlserver": "datetime2"}[request.param]
    create = f'create table orders (id bigint, total decimal(12,2), "Note %s?" varchar(99), changed_at {times})'
    if request.param == "sqlite":
        monkeypatch.setenv("AIRFLOW_CONN_TILL", '{"conn_type": "sqlite", "host": "till.db"}')
        connect = lambda: sqlite3.connect(shop.root / "till.db")  # noqa: E731
        execute(create)
        yield execute
        return
    with scratch_database(request.param, request, monkeypatch) as connection:
        monkeypatch.setenv("AIRFLOW_CONN_TILL", connection)
        connect = EnvironmentConnections().database(request.param, "till").connect
        execute(create)
        yield execute


def declare(shop, **table):
    columns = {"id": "integer", "total": {"type": "decimal(12,2)", "min": 0}, "changed_at": "timestamp"}
    table = {"key": ["id"], "columns": columns | table.pop("columns", {}), **table}
    source = {"type": "sql", "description": "Orders.", "schedule": "0 * * * *", "connection": "till"}
    shop.write("include/sources/shop.yaml", json.dumps(source | {"tables": {"orders": table}}))


def order(execute, number, total, time):
    changed_at = f"'2024-01-31T{time}:00'" if time else "null"
    execute(f"insert into orders values ({number}, {total}, '100% ''{{{{ ds }}}}''', {changed_at})")


def test_a_cursor_fetches_changes_and_late_rows_within_its_overlap_and_nothing_older(shop, execute):
    declare(shop, table="orders", cursor={"column": "changed_at", "overlap": "10 minutes"})
    order(execute, 1, 19.99, "09:00")
    order(execute, 2, 5, "12:00")
    assert "leaves out: 'Note %s?'" in shop.run()[INGEST, "notify"].message

    order(execute, 3, 1, "11:50")
    order(execute, 4, 1, "11:49")
    order(execute, 5, 1, None)
    execute("update orders set total = 6, changed_at = '2024-01-31T12:01:00' where id = 2")
    assert shop.run()[INGEST, "validate"].metrics["valid_count"] == 3
    assert shop.rows(ORDERS) == [(1, Decimal("19.99")), (2, 6), (3, 1), (5, 1)]
    assert shop.run()[INGEST, "release"].is_skipped
    assert shop.run()[INGEST, "fetch"].is_skipped


def test_a_query_is_sent_as_written_and_starts_over_when_it_changes(shop, execute):
    order(execute, 9007199254740993, 1, "09:00")
    order(execute, 1, 200, "09:00")
    query = """select * from orders where "Note %s?" like '100%' and total < {} -- or 'what?'"""
    for limit, expected in ((100, [9007199254740993]), (300, [1, 9007199254740993])):
        declare(shop, query=query.format(limit), cursor={"column": "id"}, columns={"Note %s?": "text"})
        shop.run()
        assert shop.run().get((INGEST, "notify")) is None
        rows = shop.rows('select id, "Note %s?" from bronze.orders order by id')
        assert rows == [(each, "100% '{{ ds }}'") for each in expected]


def test_a_replacing_table_follows_deletions_and_keeps_rows_that_are_mostly_null(shop, execute):
    declare(shop, table="orders", apply="replace")
    order(execute, 1, 1, "09:00")
    order(execute, 2, "null", None)
    shop.run()
    execute("delete from orders where id = 1")
    shop.run()
    assert shop.rows(ORDERS) == [(2, None)]


def test_a_missing_column_or_table_is_named(shop, execute):
    declare(shop, query="select total from orders")
    assert "it has no column 'id'" in shop.run()[INGEST, "notify"].message
    declare(shop, query="select total from orders", cursor={"column": "id"})
    with pytest.raises(DataError, match=r"no column 'id' for its cursor\. It has: total"):
        shop.run()
    declare(shop, table="ordres")
    with pytest.raises(DataError, match="ordres"):
        shop.run()


def test_a_missing_connection_says_where_it_was_looked_for(shop):
    shop.is_offline = False
    declare(shop, table="orders")
    with pytest.raises(UsageError, match="AIRFLOW_CONN_TILL"):
        shop.run()


def test_a_backfill_is_one_release_for_its_range_and_leaves_the_cursor(shop, execute):
    declare(shop, table="orders", cursor={"column": "changed_at"})
    order(execute, 9, 1, "20:00")
    shop.run()
    for number, time in enumerate(("08:59", "09:00", "10:59", "11:00")):
        order(execute, number, 1, time)
    span = {"start": "2024-01-31T09:00", "end": "2024-01-31T11:00"}
    assert "would fetch orders from" in shop.act(INGEST, "backfill", **span, is_dry_run=True)[INGEST, "fetch"].message
    shop.act(INGEST, "backfill", **span)
    assert shop.status(INGEST).release == 2
    shop.run()
    assert [number for number, _ in shop.rows(ORDERS)] == [1, 2, 9]


def test_after_a_rollback_a_resume_fetches_what_was_withdrawn_again(shop, execute):
    declare(shop, table="orders", cursor={"column": "changed_at"})
    for number, time in ((1, "09:00"), (2, "10:00"), (3, "11:00")):
        order(execute, number, 999, time)
        shop.run()
    shop.act(INGEST, "rollback", to_release=1)
    execute("update orders set total = 5 where id > 1")
    shop.act(INGEST, "resume")
    assert shop.rows(ORDERS) == [(1, 999), (2, 5), (3, 5)]
