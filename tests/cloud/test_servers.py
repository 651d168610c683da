"""What only a database server can do to a step: run it beside others, deadlock it, or hang up on it."""

import json
import os
import selectors
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from headwater.errors import HeadwaterError, OwnershipError
from headwater.releases import fencing
from headwater.transform import building
from tests.backends import SERVERS
from tests.workspace import INGEST, SILVER

pytestmark = [pytest.mark.cloud, pytest.mark.parametrize("engine", SERVERS)]

CONNECTION = "AIRFLOW_CONN_HEADWATER_WAREHOUSE"
APPLE = "select price from silver.items where item = 'apple'"


@pytest.fixture
def planned(stocked):
    stocked.stock("apple,north,10", "fig,east,1")
    stocked.tasks(INGEST)
    stocked.task(SILVER, "plan")
    return stocked


def before_storing(monkeypatch, action):
    """Calls the action inside each model's transaction."""
    store = building.store_difference
    monkeypatch.setattr(
        building, "store_difference", lambda db, *rest, **options: (action(db), store(db, *rest, **options))[1]
    )


def finish(workspace):
    workspace.task(SILVER, "shops")
    workspace.task(SILVER, "release")
    assert workspace.rows(APPLE) == [(10,)]


def test_two_models_write_at_once_and_readers_do_not_wait(planned, monkeypatch):
    everyone = threading.Barrier(3, timeout=60)
    before_storing(monkeypatch, lambda db: (everyone.wait(), everyone.wait()))
    with ThreadPoolExecutor(2) as threads:
        tasks = [threads.submit(planned.task, SILVER, each) for each in ("items", "shops")]
        everyone.wait()
        assert planned.rows(APPLE) == [(1.5,)]
        everyone.wait()
    assert all(each.result() for each in tasks)


def test_a_new_run_waits_for_a_write_in_progress_and_then_discards_it(planned, monkeypatch):
    with ThreadPoolExecutor(1) as threads:
        rivals = []

        def start_rival(db):
            rivals.append(threads.submit(planned.task, SILVER, "plan", "rival"))
            with pytest.raises(TimeoutError):
                rivals[0].result(timeout=2)

        with monkeypatch.context() as patch:
            before_storing(patch, start_rival)
            planned.task(SILVER, "items")
        rivals[0].result()
    with pytest.raises(OwnershipError):
        planned.task(SILVER, "shops")
    assert planned.tasks(SILVER, run_id="rival").events["silver.items"]["rows"] == 4


def test_a_model_that_is_tried_again_waits_for_one_that_reads_it_and_takes_that_back(planned, monkeypatch):
    planned.write("include/sql/shop/silver/names.sql", "/* key: [item] */ select item from silver.items")
    planned.tasks(SILVER, run_id="first")
    planned.tasks(SILVER, stop_before="names", force=True)
    with ThreadPoolExecutor(1) as threads:
        again = []

        def try_its_input_again(db):
            if not again:
                again.append(threads.submit(planned.task, SILVER, "items"))
                with pytest.raises(TimeoutError):
                    again[0].result(timeout=2)

        before_storing(monkeypatch, try_its_input_again)
        planned.task(SILVER, "names")
        again[0].result()
    with pytest.raises(OwnershipError, match="names has not passed"):
        planned.task(SILVER, "release")


def test_a_try_that_is_stopped_while_it_builds_stores_nothing_and_is_no_failure(planned, monkeypatch):
    def stop(db):
        with planned.transaction() as other:
            fencing.revoke(other.ledger, fencing.Attempt(SILVER, "items", "run", 1))

    with monkeypatch.context() as patch:
        before_storing(patch, stop)
        with pytest.raises(OwnershipError, match="try 1 of items was replaced"):
            planned.task(SILVER, "items", try_number=1)
    assert planned.status(SILVER).state == "building"
    planned.task(SILVER, "items", try_number=2)
    finish(planned)


def test_the_ledger_is_read_again_after_a_lock(stocked):
    with stocked.transaction() as db:
        assert db.ledger.owners.of()
        with stocked.warehouse.transaction() as other:
            other.execute("delete from ledger.owners")
        db.ledger.lock("owners")
        assert not db.ledger.owners.of()


def test_runs_that_start_together_on_an_empty_database_end_as_one_would(shop):
    shop.stock("apple,north,10")
    with ThreadPoolExecutor(3) as threads:
        results = [each for run in threads.map(lambda _: shop.attempt(), range(3)) for each in run.values()]
    assert {type(each) for each in results if isinstance(each, HeadwaterError)} <= {OwnershipError}
    shop.run()
    assert shop.served_shops() == {"north": {"apple": 10}}


def test_a_step_that_loses_a_deadlock_is_repeated(planned, monkeypatch, caplog):
    """Two real transactions take two rows in opposite orders. Whichever the server kills must finish."""
    with planned.warehouse.transaction() as db:
        db.create_table("store.knots", {"n": "integer", "pulls": "integer"}, key=["n"])
        db.execute("insert into store.knots values (1, 0), (2, 0)")
    both, orders = threading.Barrier(2, timeout=60), [(1, 2), (2, 1)]

    def tangle(db):
        with suppress(IndexError):
            first, second = orders.pop()
            db.execute("update store.knots set pulls = 1 where n = ?", first)
            both.wait()
            db.execute("update store.knots set pulls = 1 where n = ?", second)

    before_storing(monkeypatch, tangle)
    with ThreadPoolExecutor(2) as threads:
        assert all(threads.map(lambda task: planned.task(SILVER, task), ["items", "shops"]))
    assert caplog.text.count("Repeating") == 1
    assert "deadlock" in caplog.text.lower()
    finish(planned)


@contextmanager
def cable(host, port):
    """A relay to the server. Yields its port, and a function that cuts every connection through it."""
    peers, selector, is_done = {}, selectors.DefaultSelector(), threading.Event()

    def relay(listener):
        selector.register(listener, selectors.EVENT_READ)
        while not is_done.is_set():
            for key, _ in selector.select(0.05):
                if (end := key.fileobj) is listener:
                    near, far = listener.accept()[0], socket.create_connection((host, port))
                    peers.update({near: far, far: near})
                    for each in (near, far):
                        selector.register(each, selectors.EVENT_READ)
                    continue
                with suppress(OSError):
                    if data := end.recv(65536):
                        peers[end].sendall(data)
                        continue
                selector.unregister(end)
                cut([peers[end]])

    def cut(ends=peers):
        for end in list(ends):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        thread.submit(relay, listener)
        try:
            yield listener.getsockname()[1], cut
        finally:
            is_done.set()
    for end in peers:
        end.close()


def test_a_step_whose_connection_drops_is_repeated(planned, monkeypatch, caplog):
    connection = json.loads(os.environ[CONNECTION])
    with cable(connection["host"], connection["port"]) as (port, cut), monkeypatch.context() as patch:
        patch.setenv(CONNECTION, json.dumps(connection | {"host": "127.0.0.1", "port": port}))
        cuts = [cut]
        before_storing(patch, lambda db: cuts and cuts.pop()())
        assert planned.task(SILVER, "items").message == "4 rows, 1 added, 1 changed"
    assert caplog.text.count("Repeating items") == 1
    finish(planned)


def test_a_write_that_waits_for_another_gives_up(stocked, engine, monkeypatch):
    monkeypatch.setattr(f"headwater.engines.{engine}.engine.LOCK_WAIT_SECONDS", 1)
    write = "update ledger.format set version = version"
    with stocked.warehouse.transaction() as first:
        first.execute(write)
        with pytest.raises(HeadwaterError, match=r"(?i)lock.*time ?out"), stocked.warehouse.transaction() as second:
            second.execute(write)


def test_a_stored_table_has_its_key(stocked):
    [(stored,)] = stocked.rows("select stored_as from ledger.tables where table_name = 'silver.items'")
    with (
        pytest.raises(HeadwaterError, match=r"(?i)duplicate key"),
        stocked.warehouse.transaction() as db,
    ):
        db.execute(f"insert into {stored} select * from {stored}")


@pytest.mark.parametrize(
    "connection",
    [
        "{scheme}://{login}:{secret}@{host}:{port}/no_such_database",
        "{scheme}://{login}:{secret}/oops@{host}:{port}/x",
        "{scheme}://{login}:{secret}",
        '{{"password": "{secret}", oops}}',
    ],
    ids=["refused", "not encoded", "no host", "bad json"],
)
def test_a_connection_that_fails_says_so_without_its_password(shop, engine, monkeypatch, connection):
    parts = json.loads(os.environ[CONNECTION]) | {"scheme": engine, "secret": "Sw0rdfish"}
    monkeypatch.setenv(CONNECTION, connection.format(**parts))
    result = shop.command("status")
    assert (result.returncode > 0, "headwater_warehouse" in result.stderr.lower()) == (True, True)
    assert "Sw0rdfish" not in result.stdout + result.stderr
    assert "Traceback" not in result.stderr
