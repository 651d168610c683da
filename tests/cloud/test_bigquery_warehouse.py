"""The whole warehouse on BigQuery's stand-in. docs/development.md says how to run the other tests there too."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, timedelta
from threading import Barrier

import pytest
from google.cloud import bigquery

from headwater import clock
from headwater.engines.bigquery.transaction import BigQueryTransaction
from headwater.errors import DataError, HeadwaterError, TransientError, UsageError
from headwater.tables import heads
from headwater.transform.increments import limits
from tests.branches.branching import Branch
from tests.raw_tables import RawTables
from tests.standins.statements import recorded_jobs
from tests.transform.increments.store import DAG, Store
from tests.workspace import GOLD, GOOD, SILVER

pytestmark = pytest.mark.cloud
ITEMS = "include/sql/shop/silver/items.sql"
TAG = "projects/test/locations/us/taxonomies/1/policyTags/2"


@pytest.fixture
def engine():
    return "bigquery"


@pytest.fixture
def jobs(monkeypatch):
    """Google's analyzer must accept every statement that a test has sent."""
    with recorded_jobs(monkeypatch) as found:
        yield found


@pytest.fixture
def silver(jobs, shop):
    """The shop as far as silver, since each model takes the stand-in a second."""
    for folder in ("sql/shop/gold", "sql/shop/marts", "publications"):
        shop.remove(f"include/{folder}")
    shop.stock("apple,north,1.5", "pear,north,2", "plum,south,3")
    shop.run()
    return shop


def stored_table(shop, name):
    with shop.transaction() as db:
        return shop.warehouse.datasets.get(db.ledger.tables.newest(shop.project.owners[name], name).stored_as)


def test_a_day_takes_few_jobs_an_idle_run_none_and_the_past_can_be_read_and_rolled_back_to(jobs, stocked):
    before = clock.now()
    jobs.clear()
    stocked.stock("apple,north,9", "fig,north,x", file="more.csv")
    stocked.run()
    assert stocked.served_shops()["north"]["apple"] == 9
    assert [jobs.count_of(dag, task) for dag in (SILVER, GOLD) for task in ("items", "shops", "release")] == [
        2,
        2,
        1,
    ] * 2

    jobs.clear()
    stocked.run()
    assert (set(stocked.states().values()), stocked.watch(), jobs.sent) == ({"fresh"}, {}, [])

    asked = ["sql", "select max(price) as top from gold.items", "--format", "csv", "--as-of", str(before)]
    assert stocked.command(*asked).stdout.split() == ["top", "3.0"]
    assert "more.csv" in stocked.command("why", "gold.items", "item=apple").stdout
    stocked.act(GOLD, "rollback", to_release=1)
    assert stocked.served_shops() == GOOD


def test_rows_that_fail_a_check_are_never_visible(silver):
    silver.stock("apple,north,5000", "fig,west,1")
    with pytest.raises(DataError, match="price < 1000"):
        silver.run()
    assert silver.rows("select max(price), (select count(*) from silver.shops) from silver.items") == [(3, 2)]
    assert silver.rows("select price from pending.silver_items where item = 'apple'") == [(5000,)]


def test_a_view_that_has_yet_to_get_its_new_columns_fails_and_shows_no_earlier_release(silver, monkeypatch):
    silver.edit(ITEMS, "price from", "price, 2 * price as twice from")
    silver.stock("fig,west,1")
    with monkeypatch.context() as patch:
        patch.setattr(BigQueryTransaction, "put_view", lambda *_: 1 / 0)
        silver.attempt()
    assert silver.rows("select count(*) from silver.shops") == [(3,)]
    with pytest.raises(DataError, match="is getting other columns"):
        silver.rows("select count(*) from silver.items")
    silver.run()
    assert silver.rows("select sum(twice) from silver.items") == [(15,)]


def tag_price(shop, table):
    stored = stored_table(shop, table)
    tagged = bigquery.SchemaField("price", "FLOAT", policy_tags=bigquery.PolicyTagList([TAG]))
    stored.schema = [tagged if each.name == "price" else each for each in stored.schema]
    return shop.warehouse.datasets.client.update_table(stored, ["schema"])


def test_a_branch_copies_a_table_with_policy_tags_only_if_that_is_asked_for(silver):
    branch = Branch(silver)
    for table in ("bronze.items", "silver.items"):
        tag_price(silver, table)
    silver.edit(ITEMS, "price from", "price, 1 as one from")
    for words, name in (([], "silver.items"), (["ingest_shop"], "a table of ingest_shop")):
        done = branch.attempt("run", *words)
        assert (done.returncode, f"{name} has policy tags on price" in done.stderr) == (2, True), done.stderr
    assert branch.run("--copy-personal") == ["items"]


def test_a_change_of_columns_keeps_grants_and_policy_tags_and_is_refused_for_a_row_access_policy(silver):
    client = silver.warehouse.datasets.client
    old, view = tag_price(silver, "silver.items"), silver.warehouse.datasets.get("silver.items")
    grant = {"role": "roles/bigquery.dataViewer", "members": {"user:reader@example.org"}}
    for each in (old, view):
        (policy := client.get_iam_policy(each)).bindings = [grant]
        client.set_iam_policy(each, policy)

    silver.edit(ITEMS, "price from", "price, 1 as one from")
    silver.run()
    new = stored_table(silver, "silver.items")
    assert {each.name: each.policy_tags.names for each in new.schema if each.policy_tags} == {"price": (TAG,)}
    assert (new.table_id != old.table_id, [client.get_iam_policy(each).bindings for each in (new, view)]) == (
        True,
        [[grant], [grant]],
    )

    everyone = "grant to ('allAuthenticatedUsers') filter using (true)"
    client.query(f"create row access policy open on `{new.reference}` {everyone}").result()
    silver.edit(ITEMS, ", 1 as one", "")
    with pytest.raises(UsageError, match="would remove the row access policies"):
        silver.run()
    assert silver.rows("select sum(one) from silver.items") == [(3,)]


def test_a_model_that_bigquery_cannot_run_may_pull_only_a_small_input(silver):
    silver.write(
        "include/sql/shop/silver/middle.sql", "/* key: [n] */ select 1 as n,\nmedian(price) as m from bronze.items"
    )
    silver.run()
    assert silver.rows("select m from silver.middle") == [(2,)]
    silver.use(warehouse=silver.services.profile.warehouse.model_dump() | {"max_rows_pulled": 3})
    silver.stock("fig,west,1")
    with pytest.raises(DataError, match=r"(?s)middle.sql:2: .*4 rows would have to leave BigQuery"):
        silver.run()


def test_of_jobs_that_race_to_apply_a_release_one_does_and_a_retry_finds_its_job(silver, jobs):
    engine, table = silver.warehouse, f"store.{stored_table(silver, 'silver.shops').table_id}"
    with engine.transaction() as db:
        token = heads.token_of(db, SILVER)

    def apply(release_id):
        with suppress(TransientError), engine.transaction() as db:
            add = f"insert into {table} values ('{release_id}', 1, 2, null)"
            heads.move(db, SILVER, token, (2, release_id), [], lambda: db.send_later(add))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(apply, "abcd"))
    with engine.transaction() as db:
        winner = heads.read(db, SILVER).release_id
    started = len(list(engine.datasets.client.list_jobs()))
    apply(winner)
    assert len(list(engine.datasets.client.list_jobs())) == started
    assert silver.rows("select shop from silver.shops where length(shop) = 1") == [(winner,)]


def test_the_stand_in_refuses_ddl_in_a_transaction(silver):
    with pytest.raises(HeadwaterError, match="DDL"), silver.warehouse.transaction() as db:
        db.all_or_nothing(
            f"update store.{stored_table(silver, 'silver.shops').table_id} set item_count = 0 where shop = 'south'",
            lambda: db.send_later("create table store.other (n bigint)"),
        )


def test_a_day_that_is_built_in_part_names_only_the_partitions_of_its_month(jobs, shop, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_ROWS", 0)
    monkeypatch.setattr(limits, "SMALL_ROWS_FOR_JOBS", 0)
    store, days = Store(shop), [date(2023, 1, 1) + timedelta(number) for number in range(410)]
    store.model("select day, sum(sold) as total from bronze.till group by day", key="day")
    store.deliver(till=[f"{name},{day},1" for name in "ab" for day in days[:-1]])
    for name in ("bronze.till", "silver.m"):
        (table := stored_table(shop, name)).require_partition_filter = True
        shop.warehouse.datasets.client.update_table(table, ["require_partition_filter"])
    jobs.clear()
    assert "(built the rows with day" in store.deliver(till=[f"a,{days[-1]},5", f"b,{days[-3]},2"])
    assert jobs.unbounded_reads(since=date(2024, 2, 1)) == []
    assert jobs.count_of(DAG, "m") == 3
    assert jobs.unbounded_reads(since=date(2024, 3, 1)) != []
    assert shop.rows("select total from silver.m where day > '2024-02-01' order by day desc limit 3") == [
        (5,),
        (2,),
        (3,),
    ]
    with pytest.raises(DataError, match="without a filter"):
        shop.rows(f"select total from store.{stored_table(shop, 'silver.m').table_id}")
    table = stored_table(shop, "bronze.till")
    assert (table.time_partitioning.field, table.clustering_fields) == ("day", ["shop"])


def test_a_table_source_is_read_inside_bigquery_and_not_at_all_while_it_is_unchanged(jobs, shop):
    shop.remove("include")
    raw = RawTables(shop)
    table = {
        "table": f"{raw.schema}.orders",
        "key": ["id"],
        "cursor": {"column": "changed_at"},
        "columns": {"id": "integer", "total": {"type": "decimal(8,2)", "min": 0}, "changed_at": "timestamp"},
    }
    table["columns"]["change"] = {"type": "text", "aliases": ["metadata.change"]}
    source = {"type": "table", "description": "Orders.", "schedule": "@hourly", "tables": {"orders": table}}
    shop.write("include/sources/app.yaml", json.dumps(source))
    raw.execute(
        "create table raw.orders (id int, total decimal(20, 4), changed_at timestamptz, metadata struct(change text))"
    )
    raw.execute("insert into raw.orders values (1, 10, timestamptz '2024-01-01 12:00:00+02:00', {'change': 'INSERT'})")
    shop.run()
    jobs.clear()
    assert (shop.on_schedule("ingest_app").is_idle, jobs.sent) == (True, [])
    raw.execute("insert into raw.orders values (2, 20, timestamptz '2024-01-02 12:00:00+00:00', null)")
    shop.on_schedule("ingest_app")
    assert "`changed_at` >= CAST('2024-01-01 09:00:00+00:00' AS TIMESTAMP)" in str(jobs.sent)
    assert "`metadata`.`change`" in str(jobs.sent)
    assert (shop.rows("select sum(total), max(change) from bronze.orders"), jobs.loads.total()) == ([(30, "INSERT")], 0)


def test_the_watch_copies_the_metrics_with_no_query_job_and_only_if_they_have_changed(silver, jobs):
    jobs.clear()
    silver.watch()
    assert (jobs.sent, jobs.loads.total() > 0) == ([], True)
    jobs.clear()
    silver.watch()
    assert jobs.loads.total() == 0
    counts = f"select table_name, row_count from {silver.services.profile.schema_prefix}metrics.tables"
    assert dict(silver.warehouse.ask(counts)[1])["silver.items"] == 3


def test_independent_models_are_built_side_by_side(silver, monkeypatch):
    both_have_begun, create = Barrier(2, timeout=60), BigQueryTransaction.create_from

    def meet_and_create(db, *arguments):
        if db._jobs.task in ("items", "shops"):
            both_have_begun.wait()
        return create(db, *arguments)

    monkeypatch.setattr(BigQueryTransaction, "create_from", meet_and_create)
    silver.stock("fig,west,1")
    silver.run()
    assert silver.rows("select count(*) from silver.shops") == [(3,)]


def test_an_erasure_leaves_the_value_in_no_table(silver):
    silver.stock("zoe,north,1", file="zoe.csv")
    silver.run()
    with silver.warehouse.transaction() as db:  # as a killed task would leave it
        db.create_table("pending.scratch_left", {"item": "text"})
        db.insert_values("pending.scratch_left", {"item": "text"}, [("zoe",)])
    done = silver.command("erase", "bronze.items", "item=zoe", "--yes")
    assert (done.returncode, "time travel" in done.stdout) == (0, True)
    with silver.warehouse.transaction() as db:
        found = str(db.rows_of_tiny_tables([*db.tables_in("store"), *db.tables_in("pending")]))
    assert ("zoe" in found, "apple" in found) == (False, True)
