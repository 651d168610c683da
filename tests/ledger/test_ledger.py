"""How the ledger is used: by key, and no more often in an old or a wide project than in a new one."""

import time

import pytest
import sqlglot
from sqlglot import exp

from headwater.engines.duckdb.engine import DuckDBTransaction
from headwater.ledger import schema
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.long


@pytest.fixture
def asked(monkeypatch):
    """Each statement that names the ledger, and how many rows it gave."""
    asked, answer = [], DuckDBTransaction.answer

    def noting(self, sql, values=()):
        names, rows = answer(self, sql, values)
        if "ledger." in sql:
            asked.append((sql, len(rows)))
        return names, rows

    monkeypatch.setattr(DuckDBTransaction, "answer", noting)
    return asked


def cost_of_one_row(shop, asked, price):
    shop.stock(f"apple,north,{price}")
    time.sleep(0.1)  # until the file's change time can be trusted, and is noted
    asked.clear()
    shop.run()
    return len(asked), sum(rows for _, rows in asked)


def test_every_update_and_delete_names_the_start_of_its_tables_key(spoiled, asked, wait):
    """On SQL Server, one that scans waits for the uncommitted rows of every other DAG."""
    spoiled.use(retention={"days": 1, "releases": 1})
    spoiled.stock("apple,north,5000", file="fails.csv")
    spoiled.attempt()
    for dag in (INGEST, SERVE):
        spoiled.act(dag, "rollback", to_release=1)
        spoiled.act(dag, "resume")
    wait(days=2)
    spoiled.stock("apple,north,5")
    spoiled.write("include/sql/shop/silver/other.sql", "/* key: [n] */ select 1 as n")
    spoiled.run()
    spoiled.watch()

    written = set()
    for sql in {sql for sql, _ in asked if sql.startswith(("update", "delete"))}:
        statement = sqlglot.parse_one(sql, read="duckdb")
        written.add(table := f"ledger.{statement.this.name}")
        if table != "ledger.format":  # which has one row
            named = {column.name for column in statement.args["where"].find_all(exp.Column)}
            assert schema.TABLES[table].key[0] in named, sql
    assert written >= schema.TABLES.keys() - {
        "ledger.actions",
        "ledger.erasures",
        "ledger.publications",
        "ledger.reports",
    }


def test_a_run_reads_no_more_of_the_ledger_as_its_history_grows_and_is_pruned(stocked, asked, wait):
    stocked.use(retention={"days": 1, "releases": 2})
    costs = []
    for price in range(10, 18):
        wait(days=1)
        costs.append(cost_of_one_row(stocked, asked, price))
    assert costs[-1] == costs[-4]
    assert stocked.rows(f"select count(*) from ledger.releases where unit = '{GOLD}' and not is_kept")[0][0] > 4


def test_a_change_costs_no_statement_for_a_model_that_it_does_not_reach(stocked, asked):
    statements = []
    for models in (range(1), range(1, 9)):
        for number in models:
            stocked.write(f"include/sql/shop/silver/other_{number}.sql", "/* key: [n] */ select 1 as n")
        stocked.run(SILVER)
        statements.append(cost_of_one_row(stocked, asked, len(models))[0])
    assert statements[0] == statements[1]
