import json
from decimal import Decimal

import pytest

from headwater.errors import DataError, TransientError, UsageError
from tests.backends import on
from tests.ingest.fetchers.orders import LOCAL_TIMES, ORDERS, declare, order
from tests.standins import servers
from tests.workspace import INGEST

pytestmark = pytest.mark.long


def test_a_cursor_fetches_changes_and_late_rows_within_its_overlap_and_nothing_older(shop, execute):
    declare(shop, table="orders", apply="upsert", cursor={"column": "changed_at", "overlap": "10 minutes"})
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
    query = """select * from orders where "Note %s?" like '100%' and total < {} and ':a' = ':a' -- or 'what?'"""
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
    declare(shop, table="orders", apply="upsert", cursor={"column": "changed_at"})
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


def test_a_column_that_vanishes_erases_nothing_and_one_that_is_yet_to_come_is_no_fault(shop, execute):
    declare(shop, table="orders", columns={"coupon": "text"})
    order(execute, 1, 5, "09:00")
    for _ in range(2):
        shop.run()
    execute("alter table orders drop column total")
    with pytest.raises(DataError, match="no longer has the column 'total'"):
        shop.run()
    assert shop.rows(ORDERS) == [(1, 5)]


@pytest.mark.parametrize(
    ("seen", "later"),
    [("2024-11-03T01:45:00", "2024-11-03T01:10:00"), ("2024-03-10T03:05:00", "2024-03-10T01:55:00")],
    ids=["the hour that repeats", "an overlap across the hour that is skipped"],
)
def test_a_change_of_summer_time_loses_no_row(shop, database, execute, seen, later):
    execute(f"create table visits (id bigint, changed_at {LOCAL_TIMES[database]})")
    declare(shop, "America/New_York", table="visits", cursor={"column": "changed_at", "overlap": "15 minutes"})
    for number, time in enumerate((seen, later)):
        execute(f"insert into visits values ({number}, '{time}')")
        shop.run()
    assert [number for number, _ in shop.rows(ORDERS)] == [0, 1]


def test_text_is_kept_as_it_is_and_a_key_with_a_stray_space_waits_for_a_setting(shop, database, execute):
    execute("create table codes (code varchar(9), note varchar(9), fixed char(5))")
    execute("insert into codes values ('A', '', 'x'), (' A', ' b', 'y'), ('B', null, 'z')")

    def loaded(**code):
        columns = {"code": {"type": "text", **code}, "note": "text", "fixed": "text"}
        declare(shop, table="codes", key=["code"], columns=columns)
        shop.run()
        return shop.rows("select code, note, fixed from bronze.orders order by fixed")

    assert loaded() == [("A", "", "x"), ("B", None, "z")]
    assert "set its trim" in shop.rows("select reason from quarantine.orders")[0][0]
    assert loaded(trim=False) == [("A", "", "x"), (" A", " b", "y"), ("B", None, "z")]


@pytest.mark.parametrize("database", on("postgres"))
def test_json_keeps_its_digits_and_a_time_that_python_lacks_rejects_only_its_row(shop, execute):
    execute("create table odd (id int, j jsonb, until timestamp, day date, zoned timestamptz)")
    text = '{"rate": 0.123456789012345678901, "amount": 12345678901234567.89}'
    execute(f"insert into odd values (1, '{text}', '2026-01-01', null, null), (2, null, 'infinity', null, null)")
    execute("insert into odd values (3, null, null, '-infinity', null), (4, null, null, null, '10000-01-01')")
    columns = {"j": "text", "until": "timestamp", "day": "date", "zoned": "timestamp"}
    declare(shop, table="odd", columns=columns, cursor={"column": "until"})
    shop.run()
    assert shop.rows("select id, j from bronze.orders") == [(1, text)]
    reasons = [each for (each,) in shop.rows("select reason from quarantine.orders order by line")]
    assert reasons == ["until is not a time", "day is not a date", "zoned is not a time"]


@pytest.mark.parametrize("database", on("postgres", "mysql"))
def test_a_query_cannot_write(shop, database, execute):
    execute("create sequence numbers")
    declare(shop, query="select nextval(numbers) as id" if database == "mysql" else "select nextval('numbers') as id")
    with pytest.raises(DataError, match=r"(?i)read.only"):
        shop.run()


@pytest.mark.parametrize(
    ("uri", "error", "message"),
    [
        ("nosuchdb://host/base", UsageError, "SQLAlchemy has no dialect 'nosuchdb'"),
        ("oracle+cx-oracle://host/base", UsageError, "needs its driver. Install cx_Oracle"),
        pytest.param("mysql://ada:s3cret@127.0.0.1:{port}/base", TransientError, "connect", marks=pytest.mark.cloud),
    ],
)
def test_a_database_that_cannot_be_reached_says_why(shop, monkeypatch, uri, error, message):
    shop.is_offline = False
    monkeypatch.setenv("AIRFLOW_CONN_TILL", uri.format(port=servers.free_port()))
    declare(shop, table="orders")
    with pytest.raises(error, match=message) as raised:
        shop.run()
    assert "s3cret" not in str(raised.value)


def test_a_cursor_on_numbers_that_are_stored_as_text_counts_on(shop, execute):
    execute("create table counted (id bigint, n varchar(9))")
    declare(shop, table="counted", columns={"n": "integer"}, cursor={"column": "n"})
    for number in (9, 10):
        execute(f"insert into counted values ({number}, '{number}')")
        shop.run()
    assert [number for number, _ in shop.rows(ORDERS)] == [9, 10]


def test_a_row_that_says_the_names_of_its_columns_is_a_row(shop, execute):
    execute("create table labels (name varchar(9), label varchar(9))")
    execute("insert into labels values ('city', 'Town'), ('name', 'label')")
    declare(shop, table="labels", key=["name"])
    source = json.loads((shop.root / "include/sources/shop.yaml").read_text())
    source["tables"]["orders"]["columns"] = {"name": "text", "label": "text"}
    shop.write("include/sources/shop.yaml", json.dumps(source))
    shop.run()
    assert shop.rows("select name, label from bronze.orders order by 1") == [("city", "Town"), ("name", "label")]


@pytest.mark.parametrize("database", on("postgres"))
def test_postgresqls_odd_values_arrive_as_they_are_and_fail_no_fetch(shop, execute):
    odd = {
        "'{1.5,NaN}'::numeric[]": ("json", '[1.5,"NaN"]'),
        "interval '1 month'": ("text", "P1M"),
        "interval '30 days'": ("text", "P30D"),
        "time '24:00'": ("text", "24:00:00"),
        "U&'cafe\\0301\\00a0'": ("text", "cafe\u0301\xa0"),
        "'\\x0041'::bytea": ("text", "0041"),
        """'"123"'::jsonb""": ("json", '"123"'),
        """'{"a": 1.10}'::json""": ("text", '{"a": 1.10}'),
    }
    undeclared = (
        "(repeat('[', 99) || repeat(']', 99))::jsonb as deep, '{infinity}'::date[] as never, timetz '24:00+01' as late"
    )
    listed = ", ".join(f"{sql} as v{at}" for at, sql in enumerate(odd))
    columns = {f"v{at}": kind for at, (kind, _) in enumerate(odd.values())}
    declare(shop, query=f"select 1 as id, {listed}, {undeclared}", columns=columns)
    shop.run()
    assert shop.rows(f"select {', '.join(columns)} from bronze.orders") == [tuple(each for _, each in odd.values())]
