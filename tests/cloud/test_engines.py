"""What only one of the servers does."""

import subprocess
import sys

import pymssql
import pytest

from headwater.engines.interface import as_arrow
from headwater.engines.postgres.engine import PostgresTransaction
from headwater.engines.sqlserver.engine import SQLServer, SQLServerTransaction
from headwater.errors import TerminalError
from headwater.sql.parsing import parse_select
from headwater.sql.query import Query, Relation
from tests.standins.servers import wait_for

pytestmark = pytest.mark.cloud


@pytest.mark.parametrize("engine", ["postgres"])
def test_lookups_that_take_too_long_give_way_to_a_scan(stocked):
    """The input stalls for as long as nested loops are allowed."""
    stalls = "select 7 as n from pg_sleep(case when current_setting('enable_nestloop') = 'on' then 600 else 0 end)"
    inputs = {"gold.slow": Relation({"n": "integer"}, stalls)}
    query = Query(parse_select("select n from gold.slow", "x.sql"), inputs, is_selective=True)
    settings = "select current_setting('enable_nestloop'), current_setting('statement_timeout')"
    with stocked.warehouse.transaction() as db:
        assert db.rows(f"select n from {db.scratch_from({'n': 'integer'}, query).table}") == [(7,)]
        db.scratch_from({"n": "integer"}, Query(parse_select("select 1 as n", "x.sql"), {}, is_selective=True))
        assert db.rows(settings) == [("off", "0")]


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_run_sends_few_statements(stocked, monkeypatch):
    """An idle DAG may send 10. With work to do it may send 70, and 14 more for each model, marts included."""
    sent, send = [], PostgresTransaction.send
    monkeypatch.setattr(PostgresTransaction, "send", lambda *given: (sent.append(given[1]), send(*given))[1])
    stocked.run()
    assert len(sent) <= 10 * 4 + 10, "the command also looks for edits at its start, and for deleted DAGs at its end"
    sent.clear()
    stocked.stock("apple,north,9")
    stocked.run()
    assert len(sent) <= 14 * 6 + 70 * 4


@pytest.mark.parametrize("engine", ["postgres"])
def test_the_query_of_a_process_that_is_killed_ends_too(stocked):
    def is_running():
        return stocked.rows("select 1 from pg_stat_activity where query = 'select pg_sleep(600)'")

    command = [sys.executable, "-m", "headwater", "sql", "select pg_sleep(600)"]
    with subprocess.Popen(command, cwd=stocked.root) as process:
        try:
            wait_for(is_running, "the query")
        finally:
            process.kill()
    wait_for(lambda: not is_running(), "its end", seconds=60)


def test_sql_server_is_sent_at_most_1000_literals_at_once(monkeypatch):
    sent, columns = [], dict.fromkeys("abc", "integer")
    monkeypatch.setattr(SQLServerTransaction, "send", lambda db, sql, values: sent.append(sql))
    SQLServerTransaction(None, SQLServer(None)).insert_arrow(
        "store.t", columns, as_arrow([{"a": 7, "c": 7}] * 1200, columns)
    )
    assert [each.count("7") for each in sent] == [1000, 1000, 400]


@pytest.mark.parametrize("number", [1101, 1105])
def test_a_full_sql_server_database_is_not_tried_again(number):
    kind, _ = SQLServer(None).classify(pymssql.OperationalError(number, b"Could not allocate space"))
    assert issubclass(kind, TerminalError)
