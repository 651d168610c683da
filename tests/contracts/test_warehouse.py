"""What the ledger needs from an engine. The steps' own tests run on every engine too."""

import pytest
from sqlglot import exp

from headwater.errors import DataError, TerminalError
from headwater.migrations.upgrading import prepare
from headwater.sql.parsing import parse_select
from headwater.sql.query import Query, nothing, rows_of, whole
from tests.contracts.samples import COLUMNS, ROWS, as_arrow, as_records

pytestmark = pytest.mark.every_engine(also=["bigquery"])

SAMPLE = whole("store.sample", COLUMNS)
BY_CODE = exp.Ordered(this=exp.column("code"))


@pytest.fixture
def warehouse(shop):
    warehouse = shop.warehouse
    with shop.transaction() as both:
        prepare(both, shop.project, shop.services)
        db = both.engine
        db.create_table("store.sample", COLUMNS, key=["code", "day"])
        db.create_index("store.sample", ["quantity"])
        db.insert_arrow("store.sample", COLUMNS, as_arrow(ROWS).to_reader())
    return warehouse


def test_every_type_survives_and_text_keys_keep_their_case_and_order(warehouse):
    with warehouse.transaction() as db:
        assert db.records(rows_of(SAMPLE, BY_CODE)) == as_records(ROWS)
        assert db.arrow(SAMPLE).read_all().sort_by("code").to_pylist() == as_records(ROWS)
        assert db.rows("select quantity from store.sample where code = ?", "GBp") == [(-1,)]


def test_values_passed_as_parameters_survive(warehouse):
    with warehouse.transaction() as db:
        assert db.execute("delete from store.sample where 1 = 1") == len(ROWS)
        for row in ROWS:
            db.execute(f"insert into store.sample values ({', '.join('?' * len(row))})", *row)
        assert db.records(rows_of(SAMPLE, BY_CODE)) == as_records(ROWS)


def test_a_query_fills_a_table_and_an_empty_relation_has_its_types(warehouse):
    with warehouse.transaction() as db:
        db.create_table("pending.copy", COLUMNS)
        db.insert_query("pending.copy", COLUMNS, rows_of(nothing(COLUMNS)))
        db.insert_query("pending.copy", COLUMNS, rows_of(SAMPLE, BY_CODE))
        assert db.records(rows_of(whole("pending.copy", COLUMNS), BY_CODE), limit=2) == as_records(ROWS[:2])


def test_a_load_of_many_batches_is_whole(warehouse):
    columns = {"n": "integer"}
    with warehouse.transaction() as db:
        db.create_table("pending.many", columns)
        db.insert_arrow("pending.many", columns, as_arrow([(n,) for n in range(25_000)], columns).to_reader())
        assert sorted(db.arrow(whole("pending.many", columns)).read_all()["n"].to_pylist()) == list(range(25_000))


def test_a_scratch_table_has_its_types_and_ends_with_its_transaction(warehouse):
    with warehouse.transaction() as db:
        table = (filled := db.scratch_from(COLUMNS, rows_of(SAMPLE))).table
        assert (filled.rows, db.records(rows_of(whole(table, COLUMNS), BY_CODE))) == (len(ROWS), as_records(ROWS))
    with pytest.raises(TerminalError, match="scratch"), warehouse.transaction() as db:
        db.rows(f"select * from {table}")


def test_a_step_that_is_named_twice_gives_the_same_rows_however_large_its_input(warehouse):
    sql = """
        with codes as (select code, quantity from store.sample), known as (select * from codes where quantity < 0)
        select a.code, b.quantity from codes as a join known as b on a.code = b.code
        where a.code in (select known.code from known)
    """
    columns = {"code": "text", "quantity": "integer"}
    query = Query(parse_select(sql, "x.sql"), {"store.sample": SAMPLE}, input_rows=10**6, is_selective=True)
    with warehouse.transaction() as db:
        assert db.rows(f"select * from {db.scratch_from(columns, query).table}") == [("GBp", -1)]


def test_the_ledger_is_read_again_after_a_write_to_that_table(shop, warehouse):
    with shop.transaction() as db:
        ledger = db.ledger
        assert (ledger.owners.of(), ledger.has_written) == ({}, False)
        ledger.owners.take("u", ["gold.a"])
        assert (ledger.owners.of(), ledger.has_written) == ({"gold.a": "u"}, True)


def test_guarded_work_is_done_once_and_an_error_takes_all_of_it_back(warehouse, engine):
    if engine == "trino":
        pytest.skip("it commits one table at a time. tests/cloud/test_trino.py shows how a release is applied there")

    def add_a_row_if(quantity, *more):
        with warehouse.transaction() as db:
            copy = "insert into store.sample (code, day) select code || '+', day from store.sample where code = 'GBp'"
            guard = f"update store.sample set quantity = {quantity + 1} where code = 'GBp' and quantity = {quantity}"
            db.all_or_nothing(guard, lambda: [db.send_later(each) for each in (copy, *more)])

    with pytest.raises(DataError):
        add_a_row_if(-1, "update store.sample set quantity = no_such_column where code = 'GBp'")
    add_a_row_if(-1)
    add_a_row_if(-1, "delete from store.sample where 1 = 1")
    assert warehouse.ask("select count(*) as n from store.sample")[1] == [(len(ROWS) + 1,)]


def test_an_error_takes_back_rows_tables_and_views(warehouse, engine):
    if engine in ("bigquery", "trino"):
        pytest.skip("only an engine that can keep the ledger rolls back")

    def work():
        with warehouse.transaction() as db:
            db.execute("delete from store.sample")
            db.create_table("store.other", {"n": "integer"})
            db.create_view("silver.other", "select n from store.other")
            db.execute("select no_such_column from store.sample")

    with pytest.raises(DataError, match="no_such_column"):
        work()
    with warehouse.transaction() as db:
        assert (db.has_table("store.sample"), db.has_table("store.other")) == (True, False)
    assert warehouse.ask("select count(*) as n from store.sample") == (["n"], [(len(ROWS),)])


@pytest.mark.parametrize("sql", ["delete from store.sample", "begin; commit; delete from store.sample"])
def test_a_users_query_cannot_write(warehouse, sql):
    with pytest.raises(DataError):
        warehouse.ask(sql)
    assert len(warehouse.ask("select code from store.sample")[1]) == len(ROWS)
