"""Sources of `type: table`, on tables that the test loads into the warehouse as Fivetran or Datastream would."""

import json
from datetime import datetime
from decimal import Decimal

import pytest

from headwater.errors import ActionError, DataError, UsageError
from tests.raw_tables import RawTables

SOURCE, DAG = "include/sources/app.yaml", "ingest_app"
DECLARED = """
    type: table
    description: The application's orders.
    schedule: "0 * * * *"
    tables:
      orders:
        table: RAW.orders
        key: [id]
        deleted_when: is_deleted
        columns:
          id: integer
          email: {type: text, personal: true}
          total: {type: "decimal(8,2)", min: 0}
          changed_at: timestamp
          is_deleted: {type: boolean, aliases: [_fivetran_deleted]}
"""
COLUMNS = "id int, email text, total decimal(20, 4), changed_at timestamptz, _fivetran_deleted boolean"


def order(number, total, day=1, email="a@example.org", is_deleted=False):
    return f"({number}, '{email}', {total}, timestamptz '2024-01-{day:02} 12:00:00+02:00', {is_deleted})"


@pytest.fixture
def raw(shop):
    shop.remove("include")
    raw = RawTables(shop)
    shop.write(SOURCE, DECLARED.replace("RAW", raw.schema))
    raw.execute(f"create table raw.orders ({COLUMNS})")
    raw.execute(f"insert into raw.orders values {order(1, 10)}, {order(2, 20.5, 2)}, {order(3, 30, 10)}")
    return raw


def totals(shop):
    return dict(shop.rows("select id, total from bronze.orders"))


def rejects(shop):
    return sorted(shop.rows("select row_key, reason, is_update from quarantine.orders"))


def with_cursor(shop, more=""):
    shop.edit(SOURCE, "key: [id]", f"key: [id]\n    cursor: {{column: changed_at}}{more}")


@pytest.mark.every_engine(also=["apart"])
def test_changes_and_deletions_reach_bronze_and_a_rejected_update_needs_attention(shop, raw):
    with_cursor(shop)
    shop.run()
    assert shop.rows("select total, changed_at from bronze.orders where id = 2") == [
        (Decimal("20.50"), datetime(2024, 1, 2, 10))  # noqa: DTZ001
    ]
    assert shop.on_schedule(DAG).is_idle

    raw.execute("delete from raw.orders where id > 0")
    rows = [order(1, -1, 11), order(2, 20.5, 11, is_deleted=True), order(3, 31, 11), order(4, 1.005, 11)]
    raw.execute(f"insert into raw.orders values {', '.join(rows)}")
    shop.on_schedule(DAG)
    assert totals(shop) == {1: 10, 3: 31}
    assert rejects(shop) == [("1", "total is below 0", True), ("4", "total has more than 2 decimals", False)]
    assert shop.status(DAG).state == "doubted"

    raw.execute("delete from raw.orders where id = 1")
    raw.execute(f"insert into raw.orders values {order(1, 11, 20)}, {order(5, 50, 21)}")
    shop.on_schedule(DAG)
    raw.execute(f"insert into raw.orders values {order(6, 60, 22)}")
    shop.on_schedule(DAG)
    assert (totals(shop), rejects(shop)) == (
        {1: 11, 3: 31, 5: 50, 6: 60},
        [("4", "total has more than 2 decimals", False)],
    )
    assert shop.status(DAG).state == "fresh"


def test_what_a_cursor_cannot_see_is_found_a_day_later_or_by_a_run_by_hand(shop, raw, wait):
    with_cursor(shop)
    shop.run()
    raw.execute("delete from raw.orders where id = 1")
    assert shop.on_schedule(DAG).is_idle
    wait(days=1)
    shop.on_schedule(DAG)
    assert totals(shop).keys() == {2, 3}
    raw.execute("update raw.orders set total = 7 where id = 2")
    shop.run()
    assert totals(shop)[2] == 7


def test_a_time_in_the_future_does_not_stop_the_cursor(shop, raw):
    with_cursor(shop)
    raw.execute("insert into raw.orders values (9, '', 1, '2999-01-01', false)")
    shop.run()
    raw.execute(f"insert into raw.orders values {order(4, 40, 11)}")
    shop.on_schedule(DAG)
    assert totals(shop)[4] == 40


@pytest.mark.parametrize("newest_by", ["changed_at", "total"])
def test_of_the_versions_of_a_key_the_newest_counts_whenever_it_came(shop, raw, newest_by):
    with_cursor(shop, f"\n    newest_by: {newest_by}")
    raw.execute(f"insert into raw.orders values {order(1, 99, 3)}, {order(1, 99, 3)}")
    shop.run()
    raw.execute(f"insert into raw.orders values {order(1, 5, 12)}, {order(2, 25, 12, is_deleted=True)}")
    shop.on_schedule(DAG)
    assert (totals(shop), rejects(shop)) == ({1: 5 if newest_by == "changed_at" else 99, 3: 30}, [])


@pytest.mark.every_engine
def test_each_rule_and_each_value_that_its_type_would_alter_rejects_only_its_row(shop, raw, engine):
    shop.write(
        SOURCE,
        f"""
        type: table
        description: Odd values.
        schedule: "0 * * * *"
        tables:
          orders:
            table: {raw.schema}.odd
            key: [id]
            columns:
              id: integer
              Code: {{type: text, trim: true, upper_case: true, pattern: "[A-Z']+", prefix: A, allowed: [ab, "a'"]}}
              count: integer
              day: {{type: date, not_future: true, min: 2020-01-01}}
              share: {{type: double, required: true, max: 1}}
        """,
    )
    good = {"code": "' ab '", "count": "2", "day": "timestamp '2024-01-31 00:00:00'", "share": "0.5"}
    odd = {
        "Code does not start with 'A'": {"code": "'b'"},
        "Code does not match [A-Z']+": {"code": "'a1'"},
        "Code is not one of ab, a'": {"code": "'ac'"},
        "count is not a whole number": {"count": "2.5"},
        "count is too large for integer": {"count": "cast('9223372036854775808' as decimal(30, 1))"},
        "day is not a date": {"day": "timestamp '2024-01-31 00:00:01'"},
        "day is in the future": {"day": "timestamp '2999-01-31 00:00:00'"},
        "day is below 2020-01-01": {"day": "timestamp '2019-12-31 00:00:00'"},
        "day is not in the years 1 to 9999": {"day": "timestamp '10000-01-01 00:00:00'"},
        "share is missing": {"share": "null"},
        "share is not a number": {"share": "cast('NaN' as double)"},
        "share is above 1": {"share": "1.5"},
    }
    if engine in ("bigquery", "trino"):  # which have no such year
        del odd["day is not in the years 1 to 9999"]
    rows = [(at, good | each) for at, each in enumerate(odd.values())]
    rows += [(20, good), (21, good), (21, good), ("null", good)]
    raw.execute("create table raw.odd (id int, code text, count decimal(30, 1), day timestamp, share double)")
    raw.execute(
        f"insert into raw.odd values {', '.join(f'({at}, ' + ', '.join(row.values()) + ')' for at, row in rows)}"
    )
    said = shop.run()[DAG, "notify"].message
    assert shop.rows('select id, "Code", count from bronze.orders') == [(20, "AB", 2)]
    twin = ("21", "another row has the same key (set newest_by if they are versions of one row)", False)
    expected = [*((str(at), reason, False) for at, reason in enumerate(odd)), twin, twin, ("", "id is missing", False)]
    assert (rejects(shop), f"{len(odd) + 3} rows went to quarantine.orders" in said) == (sorted(expected), True)
    assert shop.run()[DAG, "fetch"].is_idle


def test_a_table_that_was_emptied_for_a_new_load_waits_for_a_person(shop, raw):
    raw.execute(f"insert into raw.orders values {', '.join(order(number, 1) for number in range(10, 200))}")
    shop.run()
    raw.execute("delete from raw.orders where id > 1")
    with pytest.raises(DataError, match=r"would remove 192 of the table's 193 rows.*--full-refresh"):
        shop.run()
    assert len(totals(shop)) == 193
    shop.act(DAG, "replay", is_full_refresh=True)
    assert (totals(shop), shop.status(DAG).state) == ({1: 10}, "fresh")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("drop table raw.orders", "has no table raw.orders"),
        ("alter table raw.orders rename email to mail", "has no column 'email'. Did you mean 'mail'"),
        ("alter table raw.orders add is_deleted boolean", "has both is_deleted and _fivetran_deleted"),
        ("alter table raw.orders alter total type double", "is double, and not decimal"),
    ],
)
def test_a_table_that_no_longer_fits_is_refused_and_bronze_stays(shop, raw, change, message):
    shop.run()
    raw.execute(change)
    with pytest.raises(UsageError, match=message):
        shop.run()
    assert len(totals(shop)) == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("raw.orders", "orders", "with its schema"),
        ("raw.orders", "gold.orders", "Headwater's own"),
        ("key: [id]", "key: [id]\n    keep_history: true", "not in the stage"),
        ("min: 0", "unique: true", "Check it in a model"),
    ],
)
def test_check_names_what_such_a_source_cannot_have(shop, raw, old, new, message):
    shop.edit(SOURCE, old, new)
    assert message in str(shop.project.problems[0])


def test_a_rollback_holds_until_the_resume_and_why_names_the_table(shop, raw):
    shop.run()
    raw.execute("update raw.orders set total = 99 where id = 1")
    shop.run()
    assert "a change in raw.orders" in shop.command("why", "bronze.orders", "id=1").stdout
    with pytest.raises(ActionError, match="has no deliveries"):
        shop.act(DAG, "accept", delivery=1)
    shop.act(DAG, "rollback", to_release=1)
    shop.run()
    assert totals(shop)[1] == 10
    shop.act(DAG, "resume")
    assert totals(shop)[1] == 99


@pytest.mark.every_engine
def test_a_preview_shows_an_edit_of_the_source_and_changes_nothing(shop, raw):
    shop.run()
    shop.edit(SOURCE, "min: 0", "min: 15")
    shown = shop.command("preview", "--sql", "select min(total) as least from bronze.orders", "--format", "csv")
    assert (shown.stdout.split()[-1], len(totals(shop))) == ("20.50", 3)


@pytest.mark.every_engine
def test_an_erased_person_stays_out_though_the_table_still_has_them(shop, raw):
    zoe = "zoe@example.org"
    raw.execute(f"insert into raw.orders values {order(7, 70, email=zoe)}, {order(8, -1, email=zoe)}")
    shop.run()
    done = shop.command("erase", "bronze.orders", f"email={zoe}", "--yes")
    assert (done.returncode, f"The table {raw.schema}.orders" in done.stdout) == (0, True), done.stderr
    raw.execute("update raw.orders set email = null where id = 7")
    raw.execute(f"insert into raw.orders values {order(9, 90, email=zoe)}, {order(10, 100)}")
    shop.run()
    raw.execute("update raw.orders set email = null where id = 9")
    shop.run()
    assert (totals(shop).keys(), rejects(shop)) == ({1, 2, 3, 10}, [])
    with shop.transaction() as db:
        assert zoe not in str([db.engine.rows(f"select * from {each}") for each in db.engine.tables_in("store")])


def declare(shop, raw, own_columns, rows, **settings):
    """Makes the source a mirror of a new table, whose first column is its key and whose cursor is `at_`."""
    raw.execute(f"create table raw.t ({own_columns}, at_ date)")
    raw.execute(f"insert into raw.t values {rows}")
    kinds = {name: kind for name, kind, *_ in map(str.split, own_columns.split(","))} | {"at_": "date"}
    table = {"table": f"{raw.schema}.t", "key": ["id"], "cursor": {"column": "at_"}} | settings
    table["columns"] = kinds | settings.get("columns", {})
    source = {"type": "table", "description": "Odd.", "schedule": "@daily", "tables": {"t": table}}
    shop.write(SOURCE, json.dumps(source))
    shop.run()


@pytest.mark.parametrize(
    ("columns", "rows", "settings"),
    [
        ("id integer, v integer", "(1, 1, null), (1, 2, '2024-01-01'), (2, 3, '2024-02-01')", {"newest_by": "at_"}),
        ("id integer, v integer", "(1, 1, '2024-01-01'), (1, 2, '2024-02-01')", {}),
        ("id integer, is_update integer", "(null, 1, '2024-01-01'), (null, 2, '2024-02-01')", {}),
        (
            "id text, v integer",
            "('A', 5, '2024-01-01'), ('a', 2, '2024-02-01')",
            {"newest_by": "v", "columns": {"id": {"type": "text", "upper_case": True}}},
        ),
        (
            "id integer, v integer",
            ", ".join(["(0, -1, '2024-02-01')", *(f"({at}, 1, '2024-01-01')" for at in range(1, 40))]),
            {"max_rejected_share": 0.05, "columns": {"v": {"type": "integer", "min": 0}}},
        ),
    ],
    ids=["a version with no time", "twins", "no key", "a key in two cases", "a reject among few recent rows"],
)
def test_a_cursor_changes_nothing_that_a_comparison_has_found(shop, raw, columns, rows, settings):
    declare(shop, raw, columns, rows, **settings)
    assert shop.on_schedule(DAG).is_idle


def test_a_newest_version_that_does_not_fit_is_rejected_and_a_real_keeps_its_digits(shop, raw):
    rows = "(1, 1, 0, null), (1, 2.5, 0, null), (2, 1, 19.99, null)"
    declare(shop, raw, "id integer, v decimal, x real", rows, newest_by="v", columns={"v": "integer", "x": "double"})
    assert shop.rows("select id, x from bronze.t") == [(2, 19.99)]
    assert shop.rows("select reason from quarantine.t") == [("v is not a whole number",)]


def test_a_resume_is_guarded_as_any_run_is(shop, raw):
    raw.execute(f"insert into raw.orders values {', '.join(order(number, 1) for number in range(10, 200))}")
    shop.run()
    shop.act(DAG, "replay")
    shop.act(DAG, "rollback", to_release=1)
    raw.execute("delete from raw.orders where id > 1")
    with pytest.raises(DataError, match="would remove 192"):
        shop.act(DAG, "resume")


def test_an_erasure_takes_only_that_persons_rows_also_where_an_update_is_rejected(shop, raw):
    raw.execute("update raw.orders set email = 'zoe@example.org' where id = 2")
    shop.run()
    raw.execute("update raw.orders set total = -1, email = 'new@example.org' where id < 3")
    shop.run()
    assert "Traceback" not in shop.command("accept", "other.csv").stderr
    assert shop.command("erase", "bronze.orders", "email=zoe@example.org", "--yes").returncode == 0
    assert (totals(shop), shop.status(DAG).state) == ({1: 10, 3: 30}, "doubted")


def test_an_erased_persons_earlier_version_does_not_take_the_newest_ones_place(shop, raw):
    rows = "(1, 'old@example.org', '2024-01-01'), (1, 'zoe@example.org', '2024-01-02')"
    declare(shop, raw, "id integer, email text", rows, newest_by="at_")
    assert shop.command("erase", "bronze.t", "email=zoe@example.org", "--yes").returncode == 0
    raw.execute("delete from raw.t where email = 'zoe@example.org'")
    shop.run()
    assert shop.rows("select * from bronze.t") == []


def test_rows_that_were_erased_earlier_do_not_excuse_an_emptied_table(shop, raw):
    rows = (order(number, 1, email="zoe@example.org" if number < 80 else "") for number in range(10, 190))
    raw.execute(f"insert into raw.orders values {', '.join(rows)}")
    shop.run()
    assert shop.command("erase", "bronze.orders", "email=zoe@example.org", "--yes").returncode == 0
    raw.execute("delete from raw.orders where email <> 'zoe@example.org'")
    with pytest.raises(DataError, match="would remove 113"):
        shop.run()


def test_a_value_that_does_not_fit_is_no_deletion(shop, raw):
    shop.edit(SOURCE, "deleted_when: is_deleted", "deleted_when: total is null")
    shop.run()
    raw.execute("update raw.orders set total = case when id = 1 then 1.005 end where id < 3")
    shop.run()
    assert (totals(shop), rejects(shop)) == ({1: 10, 3: 30}, [("1", "total has more than 2 decimals", True)])


@pytest.mark.every_engine
def test_a_number_that_is_far_too_long_does_not_stop_the_cursor(shop, raw):
    rows = "(1, 1700000000000, null), (2, 1700000000001, null), (3, 1700000000000000, null)"
    declare(shop, raw, "id integer, v bigint", rows, cursor={"column": "v"}, columns={"v": "integer"})
    raw.execute("insert into raw.t values (4, 1700000000002, null)")
    shop.on_schedule(DAG)
    assert shop.rows("select count(*) from bronze.t") == [(4,)]


@pytest.mark.every_engine
def test_numbers_at_the_edge_of_their_types_load_and_blank_text_is_missing(shop, raw):
    raw.execute("create table raw.t (id text, a decimal(38, 0), b decimal(38, 30), c bigint)")
    values = f"cast('{'9' * 20}' as decimal(38, 0)), 2, {-(2**63) + 1} - 1"
    raw.execute(f"insert into raw.t values ('x', {values}), (' ', {values})")
    columns = {"id": {"type": "text", "trim": True}, "a": "decimal(20,0)", "b": "integer", "c": "decimal(20,0)"}
    table = {"table": f"{raw.schema}.t", "key": ["id"], "columns": columns}
    shop.write(SOURCE, json.dumps({"type": "table", "description": "", "schedule": "@daily", "tables": {"t": table}}))
    shop.run()
    assert shop.rows("select a, b, c from bronze.t") == [(10**20 - 1, 2, -(2**63))]
    assert shop.rows("select reason from quarantine.t") == [("id is missing",)]
