"""What the ledger needs from an engine. The steps' own tests run on every engine too."""

import pytest
from sqlglot import exp

from headwater.errors import DataError
from headwater.migrations.upgrading import prepare
from headwater.warehouse.opening import open_warehouse
from headwater.warehouse.query import nothing, rows_of, whole
from tests.contracts.samples import COLUMNS, ROWS, as_arrow, as_records

pytestmark = pytest.mark.every_engine

SAMPLE = whole("store.sample", COLUMNS)
BY_CODE = exp.Ordered(this=exp.column("code"))


@pytest.fixture
def warehouse(shop):
    warehouse = open_warehouse(shop.services)
    with warehouse.transaction() as db:
        prepare(db, shop.project, shop.services)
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
        assert db.execute("delete from store.sample") == len(ROWS)
        for row in ROWS:
            db.execute(f"insert into store.sample values ({', '.join('?' * len(row))})", *row)
        assert db.records(rows_of(SAMPLE, BY_CODE)) == as_records(ROWS)


def test_a_query_fills_a_table_and_an_empty_relation_has_its_types(warehouse):
    with warehouse.transaction() as db:
        db.create_table("pending.copy", COLUMNS)
        db.insert_query("pending.copy", rows_of(nothing(COLUMNS)))
        db.insert_query("pending.copy", rows_of(SAMPLE, BY_CODE))
        assert db.records(rows_of(whole("pending.copy", COLUMNS), BY_CODE), limit=2) == as_records(ROWS[:2])


def test_a_load_of_many_batches_is_whole(warehouse):
    columns = {"n": "integer"}
    with warehouse.transaction() as db:
        db.create_table("pending.many", columns)
        db.insert_arrow("pending.many", columns, as_arrow([(n,) for n in range(25_000)], columns).to_reader())
        assert db.rows("select count(distinct n), max(n) from pending.many") == [(25_000, 24_999)]


def test_an_error_takes_back_rows_tables_and_views(warehouse):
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
