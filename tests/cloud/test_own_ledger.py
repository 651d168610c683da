"""The ledger in one PostgreSQL database and the tables in another. The random walk and the kill tests run so too."""

from contextlib import contextmanager
from itertools import filterfalse

import psycopg
import pytest

from headwater.errors import DataError, OwnershipError, UsageError
from headwater.releases import applying
from headwater.tables import heads
from headwater.transform import building
from tests.backends import WAREHOUSES
from tests.workspace import GOLD, GOOD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.cloud
PRICES = "select price from silver.items where item = 'apple'"


@pytest.fixture(params=["apart", *(each for each in ("bigquery", "trino") if each in WAREHOUSES)])
def engine(request):
    return request.param


def commit(engine):
    engine.finish() if engine.is_distributed else engine.execute("commit")


class Killed(BaseException):
    pass


@contextmanager
def dying_between_the_commits(monkeypatch):
    """The transaction that applies a release commits in the engine, and not in the ledger."""
    apply = applying.apply

    def apply_and_die(db, release):
        apply(db, release)
        commit(db.engine)
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(applying, "apply", apply_and_die)
        with pytest.raises(Killed):
            yield


def lose_ledger_connections(shop, postgres_uri):
    """A task then has no lock any more, and does not know it."""
    database = shop.services.connections.get("headwater_ledger").schema
    with psycopg.connect(postgres_uri, autocommit=True) as server:
        server.execute("select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = %s", [database])


def strays(shop):
    with shop.transaction() as db:
        return set(filterfalse(heads.is_head, db.engine.tables_in("store"))) - db.ledger.tables.in_use()


def test_no_shared_row_is_touched_before_the_release_and_later_models_read_the_changes(stocked):
    stocked.write(
        "include/sql/shop/silver/totals.sql", "/* key: [n] */ select 1 as n, sum(price) as total from silver.items"
    )
    stocked.run()
    [(stored,)] = stocked.rows("select distinct stored_as from ledger.tables where table_name = 'silver.items'")
    before = stocked.rows(f"select * from {stored} order by item")
    stocked.stock("apple,north,10", "fig,south,100")
    stocked.tasks(INGEST)
    stocked.tasks(SILVER, stop_before="release")
    assert stocked.rows(f"select * from {stored} order by item") == before
    stocked.task(SILVER, "release")
    assert (stocked.rows("select total from silver.totals"), strays(stocked)) == ([(115,)], set())


@pytest.mark.parametrize("goes_on_with", ["a retry", "a new run"])
@pytest.mark.parametrize("dag", [INGEST, SILVER, SERVE])
def test_a_release_that_died_between_its_commits_is_finished_and_applied_once(stocked, monkeypatch, dag, goes_on_with):
    stocked.stock("apple,north,10")
    dags = [INGEST, SILVER, GOLD, SERVE]
    for earlier in dags[: dags.index(dag)]:
        stocked.tasks(earlier)
    last_task = stocked.project.unit(dag).last_task
    stocked.tasks(dag, stop_before=last_task)
    with dying_between_the_commits(monkeypatch):
        stocked.task(dag, last_task)
    table = stocked.project.unit(dag).tables[-1 if dag == SERVE else 0]
    assert stocked.rows(f"select price from {table} where item = 'apple'") == [(10,)]
    if goes_on_with == "a retry":
        stocked.task(dag, last_task)
    stocked.run()
    assert stocked.rows(f"select price from {table} where item = 'apple'") == [(10,)]
    assert stocked.rows(f"select run_id from ledger.releases where unit = '{dag}' and release > 1") == [("run",)]
    assert (stocked.served_shops()["north"]["apple"], strays(stocked)) == (10, set())


def test_a_replaced_task_that_goes_on_writing_changes_nothing(stocked, monkeypatch, postgres_uri):
    stocked.stock("apple,north,10")
    stocked.tasks(INGEST)
    stocked.task(SILVER, "plan")
    store = building.store_difference

    def be_replaced_and_store(*arguments, **options):
        monkeypatch.setattr(building, "store_difference", store)
        lose_ledger_connections(stocked, postgres_uri)
        stocked.stock("apple,north,20")
        stocked.run()  # it takes the same number for its release
        state = store(*arguments, **options)
        commit(arguments[0])
        return state

    monkeypatch.setattr(building, "store_difference", be_replaced_and_store)
    with pytest.raises(OwnershipError):
        stocked.task(SILVER, "items")
    assert (stocked.rows(PRICES), len(strays(stocked))) == ([(20,)], 1)
    stocked.stock("apple,north,30")
    stocked.run()
    assert (stocked.rows(PRICES), strays(stocked)) == ([(30,)], set())


def test_a_replaced_last_task_cannot_apply_the_release_that_was_given_up(stocked, monkeypatch, postgres_uri):
    stocked.stock("apple,north,10")
    stocked.tasks(INGEST)
    stocked.tasks(SILVER, stop_before="release")
    move = applying.heads.move

    def be_replaced_and_move(*arguments):
        monkeypatch.setattr(applying.heads, "move", move)
        lose_ledger_connections(stocked, postgres_uri)
        stocked.task(SILVER, "plan", run_id="next")
        return move(*arguments)

    monkeypatch.setattr(applying.heads, "move", be_replaced_and_move)
    with pytest.raises(OwnershipError, match="has taken release 2"):
        stocked.task(SILVER, "release")
    assert stocked.rows(PRICES) == [(1.5,)]
    stocked.run()
    assert stocked.rows(PRICES) == [(10,)]


def test_a_release_that_a_users_view_prevents_can_be_given_up(stocked, engine):
    if engine != "apart":
        pytest.skip("no view prevents anything there")
    with stocked.warehouse.transaction() as db:
        db.execute("create view public.cheap as select price from marts.shelves")
    stocked.edit("include/sql/shop/marts/shelves.sql", ", price", "")
    with pytest.raises(DataError, match="cheap"):
        stocked.run()
    with stocked.warehouse.transaction() as db:
        db.execute("drop view public.cheap")
    stocked.write("include/sql/shop/marts/shelves.sql", "/* key: [item] */ select item, shop, price from gold.items")
    stocked.run()
    assert (stocked.served_shops(), set(stocked.states().values())) == (GOOD, {"fresh"})


@pytest.mark.parametrize("restored", [0, 1], ids=["the warehouse", "the ledger"])
def test_a_database_that_is_restored_alone_is_refused(stocked, backups, restored):
    backup = backups.take()
    stocked.stock("apple,north,10")
    stocked.run()
    backups.restore(backup, only=restored)
    with pytest.raises(UsageError, match="Restore the ledger and the warehouse to the same time"):
        stocked.run()
    backups.restore(backup)
    stocked.run()
    assert stocked.rows(PRICES) == [(10,)]


def test_a_ledger_cannot_be_taken_into_its_warehouse(stocked, engine):
    if engine != "apart":
        pytest.skip("such a profile is refused")
    stocked.use(ledger=None)
    with pytest.raises(UsageError, match="built with a `ledger`"):
        stocked.run()


def test_a_preview_reads_both_databases(stocked):
    stocked.edit("include/sql/shop/gold/items.sql", "price from", "2 * price as price from")
    answer = stocked.command("preview", "--sql", "select max(price) as top from marts.shelves", "--format", "json")
    assert '"top": 6' in answer.stdout


def test_an_erasure_reaches_what_the_failed_run_of_a_deleted_layer_has_left(stocked):
    people = "include/sql/people/gold"
    stocked.write(f"{people}/names.sql", "/* key: [item] */ select item, shop from silver.items")
    stocked.write(f"{people}/strict.sql", "/* {key: [item], checks: [expect: item <> 'zoe']} */ from gold.names")
    stocked.run()
    stocked.stock("zoe,north,1", file="zoe.csv")
    stocked.attempt()
    stocked.remove("include/sql/people")
    stocked.run()
    assert stocked.command("erase", "bronze.items", "item=zoe", "--yes").returncode == 0
    with stocked.transaction() as db:
        tables = [*db.engine.tables_in("store"), *db.engine.tables_in("pending")]
        assert "zoe" not in str([db.engine.rows(f"select * from {each}") for each in tables])
