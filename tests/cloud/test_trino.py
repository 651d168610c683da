"""What only Trino has to show, on two real nodes. `make test-trino` also runs the tests of every engine there."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from io import BytesIO
from threading import Event, Thread, Timer

import fastavro
import pyarrow.parquet as pq
import pytest
from trino.exceptions import Error

from headwater.engines.trino.transaction import TrinoTransaction
from headwater.errors import DataError, HeadwaterError, OwnershipError
from headwater.releases import applying, retention
from tests.backends import WAREHOUSES
from tests.cloud.test_own_ledger import Killed, lose_ledger_connections
from tests.faults.killing import kill_after
from tests.raw_tables import RawTables
from tests.workspace import INGEST, SILVER

pytestmark = [pytest.mark.cloud, pytest.mark.skipif("trino" not in WAREHOUSES, reason="run `make test-trino`")]
KILLS = int(os.environ.get("HEADWATER_TEST_KILLS", "100"))
BOTH = "select (select sum(price) from silver.items), (select sum(total) from silver.shops)"


@pytest.fixture
def engine():
    return "trino"


@pytest.fixture
def layer(shop):
    """The shop as far as silver. Both its tables add up to the same total, which tells their release."""
    for folder in ("sql/shop/gold", "sql/shop/marts", "publications"):
        shop.remove(f"include/{folder}")
    shop.edit("include/sql/shop/silver/shops.sql", "count(*) as item_count", "sum(price) as total")
    shop.stock("apple,north,1", "pear,south,0")
    shop.run()
    return shop


def deliver(shop, total):
    """Changes a row of each table, and adds one."""
    shop.stock(f"apple,north,{total}", f"item{total},shop{total},0", file=f"{total}.csv")


@contextmanager
def polling(shop, may_fail=False):
    """Reads both tables in one query, over and over. They must agree, and must never go back."""
    seen, is_over, warehouse = [], Event(), shop.warehouse

    def poll():
        while not is_over.wait(0.3):
            try:
                seen.extend(warehouse.ask(BOTH)[1])
            except HeadwaterError as error:
                seen.extend([] if may_fail else [(error, None)])

    (reader := Thread(target=poll)).start()
    try:
        yield seen
    finally:
        is_over.set()
        reader.join()
    assert ([each for each in seen if each[0] != each[1]], bool(seen)) == ([], True)
    assert seen == sorted(seen)


def test_a_reader_never_sees_two_releases_through_kills_of_every_task(layer):
    rng, kills, total = random.Random(33), dict.fromkeys(("load", "items", "shops", "release"), 0), 1
    lengths = {}
    with polling(layer) as seen:
        while sum(kills.values()) < KILLS:
            deliver(layer, total := total + 1)
            for dag in (INGEST, SILVER):
                run_id = f"run{total}"
                for task in (each for each in layer.project.unit(dag).tasks if each != "notify"):
                    for _ in range({"load": 1, "items": 1, "shops": 1, "release": 7}.get(task, 0) * (total > 2)):
                        if kill_after(rng.random() * lengths[dag, task], layer, "task", dag, task, run_id):
                            break
                        kills[task] += 1
                    started = time.perf_counter()
                    if task == "release" and total % 3 == 0:  # no retry comes, but a new run
                        layer.dag_run(dag, f"after_{run_id}")
                    else:
                        layer.task(dag, task, run_id)
                    lengths.setdefault((dag, task), time.perf_counter() - started)
            assert layer.rows(BOTH) == [(total, total)]
    assert (
        layer.rows("select count(*) from silver.items")
        == layer.rows("select count(*) from silver.shops")
        == [(total + 1,)]
    )
    print(kills, "in", total, "releases, of which", len(seen), "reads saw", len(set(seen)))


def test_a_release_that_died_between_two_tables_is_unseen_and_is_finished_by_the_next_run(layer, monkeypatch):
    deliver(layer, 2)
    layer.tasks(INGEST)
    layer.tasks(SILVER, stop_before="release")
    apply_changes = applying.apply_changes

    def apply_and_die(db, state):
        apply_changes(db, state)
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(applying, "apply_changes", apply_and_die)
        with pytest.raises(Killed):
            layer.task(SILVER, "release")
    assert layer.rows(BOTH) == [(1, 1)]
    layer.stock("apple,north,1", file="back.csv")
    layer.run()
    assert (layer.rows(BOTH), layer.status(SILVER).release) == ([(1, 1)], 3)


@pytest.mark.parametrize("later_releases", [0, 1])
def test_a_replaced_task_that_goes_on_applying_changes_nothing(layer, monkeypatch, postgres_uri, later_releases):
    deliver(layer, 2)
    layer.tasks(INGEST)
    layer.tasks(SILVER, stop_before="release")
    apply_changes, execute, merged = applying.apply_changes, TrinoTransaction.execute, []

    def be_replaced_and_apply(db, state):
        monkeypatch.setattr(applying, "apply_changes", apply_changes)
        lose_ledger_connections(layer, postgres_uri)
        with monkeypatch.context() as patch:  # the tables of changes are still there, as after a kill
            patch.setattr(
                TrinoTransaction,
                "execute",
                lambda db, sql, *values: "drop table" not in sql and execute(db, sql, *values),
            )
            if later_releases:
                deliver(layer, 3)
            layer.run()
        merged.append(apply_changes(db, state))

    monkeypatch.setattr(applying, "apply_changes", be_replaced_and_apply)
    with polling(layer), suppress(OwnershipError):
        layer.task(SILVER, "release")
    total = 2 + later_releases
    assert (merged, layer.rows(BOTH), layer.rows("select count(*) from silver.items")) == (
        [None],
        [(total, total)],
        [(total + 1,)],
    )


def test_of_two_commits_that_conflict_the_one_that_lost_is_repeated(layer, monkeypatch, trino, caplog):
    deliver(layer, 2)
    layer.tasks(INGEST)
    layer.tasks(SILVER, stop_before="release")
    with layer.transaction() as db:
        table = f"{layer.services.profile.schema_prefix}{db.ledger.tables.newest(SILVER, 'silver.items').stored_as}"
    is_over = Event()

    def keep_writing():
        while not is_over.is_set() and "Repeating release" not in caplog.text:
            with suppress(Error):
                trino.rows(f"insert into {table} values ('ghost', 'none', 0, -2, -1)")

    (writer := Thread(target=keep_writing)).start()
    try:
        layer.task(SILVER, "release")
    finally:
        is_over.set()
        writer.join()
    assert ("Repeating release" in caplog.text, layer.rows(BOTH)) == (True, [(2, 2)])


def test_a_worker_that_dies_while_a_release_is_applied_shows_nothing_wrong(layer, monkeypatch, trino):
    deliver(layer, 2)
    apply_changes = applying.apply_changes

    def lose_the_worker_and_apply(db, state):
        if state.name == "silver.shops":
            monkeypatch.setattr(applying, "apply_changes", apply_changes)
            Timer(0.1, trino.kill, ["worker"]).start()
        apply_changes(db, state)

    monkeypatch.setattr(applying, "apply_changes", lose_the_worker_and_apply)
    with polling(layer, may_fail=True):
        try:
            layer.attempt()
        finally:
            trino.start("worker")
        layer.run()
        assert layer.rows(BOTH) == [(2, 2)]


def files_of(shop, trino):
    folders = [*trino.paths_of(shop.services.profile.schema_prefix), shop.root / "data/stage/uploads"]
    return [file for folder in folders for file in folder.rglob("*") if file.is_file()]


def test_an_erasure_leaves_the_value_in_no_file(layer, trino):
    def files_with_it():
        files = files_of(layer, trino)
        rows = (pq.read_table(each).to_pylist() for each in files if each.suffix == ".parquet")
        entries = (list(fastavro.reader(BytesIO(each.read_bytes()))) for each in files if each.suffix == ".avro")
        return [sum("zoe" in str(each) for each in contents) for contents in (rows, entries)]

    layer.stock("zoe,north,1", "fig,north,2", file="more.csv")
    layer.run()
    with layer.warehouse.transaction() as db:  # as a killed task would leave it
        db.insert_values(table := db.scratch_table({"item": "text"}), {"item": "text"}, [("zoe",)])
        db._scratch_tables.remove(table)
    assert min(files_with_it()) >= 3
    done = layer.command("erase", "bronze.items", "item=zoe", "--yes")
    assert (done.returncode, files_with_it(), layer.rows(BOTH)) == (0, [0, 0], [(3, 3)]), done.stderr


def test_retention_merges_small_files_and_expires_old_snapshots(layer, trino, monkeypatch):
    def count(what):
        with layer.transaction() as db:
            schema, table = db.ledger.tables.newest(SILVER, "silver.items").stored_as.split(".")
        return trino.rows(f'select count(*) from {layer.services.profile.schema_prefix}{schema}."{table}${what}"')[0][0]

    monkeypatch.setattr(retention, "_RELEASES_BETWEEN_COMPACTIONS", 3)
    monkeypatch.setattr("headwater.engines.trino.transaction._SNAPSHOT_LIFE", "0s")
    deliver(layer, 2)
    layer.run()
    assert min(count("files"), count("snapshots")) > 1
    deliver(layer, 3)
    layer.run()
    assert (count("files"), count("snapshots"), layer.rows(BOTH)) == (1, 1, [(3, 3)])


@pytest.mark.parametrize(
    "expression", ["1 / price", "ln(price)", "sqrt(price - 1)", "power(-price, 0.5)", "exp(price * 999) * 0"]
)
def test_what_is_an_error_on_duckdb_gives_no_infinity_and_no_nan(layer, expression):
    layer.write(
        "include/sql/shop/silver/odd.sql", f"/* key: [item] */ select item, {expression} as v from bronze.items"
    )
    with pytest.raises(DataError):
        layer.run(SILVER)


def test_dates_that_span_too_many_partitions_and_a_column_named_like_one_are_loaded(shop):
    shop.remove("include")
    people = {"folder": "people", "key": ["id"], "columns": {"id": "integer", "born": "date"}}
    named = {"folder": "named", "key": ["born"], "columns": {"born": "date", "born_year": "integer"}}
    source = {"type": "files", "description": "", "schedule": "@daily", "tables": {"people": people, "named": named}}
    shop.write("include/sources/people.yaml", json.dumps(source))
    shop.drop("named/a.csv", "born,born_year\n2020-01-01,2020\n")
    for first in (2020, 1500):
        shop.drop(f"people/{first}.csv", "id,born\n" + "".join(f"{year},{year}-01-01\n" for year in range(first, 2025)))
        shop.run()
    assert shop.rows("select (select count(*) from bronze.people), born_year from bronze.named") == [(525, 2020)]


def test_an_array_of_another_tools_table_is_json(shop, trino):
    shop.remove("include")
    schema = RawTables(shop).schema
    trino.rows(f"create table {schema}.t as select 1 as id, array[1, 2] as numbers")
    table = {"table": f"{schema}.t", "key": ["id"], "columns": {"id": "integer", "numbers": "json"}}
    source = {"type": "table", "description": "", "schedule": "@daily", "tables": {"t": table}}
    shop.write("include/sources/app.yaml", json.dumps(source))
    shop.run()
    assert shop.rows("select numbers from bronze.t") == [("[1,2]",)]


def test_a_worker_reaches_trino_through_airflows_provider(layer, tmp_path_factory):
    script = (
        "from pathlib import Path\n"
        "from headwater.ledger.intent import Build\n"
        "from headwater.orchestration.hooks import HookConnections\n"
        "from headwater.project.loading import load_project\n"
        "from headwater.running.runner import run_dags\n"
        "from headwater.stores.profile import services_for\n"
        "project = load_project(Path.cwd())\n"
        "print(*run_dags(project, services_for(project, 'local', HookConnections()), project.units, Build()))"
    )
    deliver(layer, 2)
    variables = os.environ | {"AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow"))}
    subprocess.run([sys.executable, "-c", script], cwd=layer.root, env=variables, check=True)
    assert layer.rows(BOTH) == [(2, 2)]
