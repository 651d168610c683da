"""What BigQuery is asked to do, through its real client."""

import os
from datetime import date
from itertools import groupby

import httpx
import pytest

from headwater.dashboard.operations import read_operations
from headwater.engines.interface import as_arrow
from headwater.errors import UsageError
from headwater.serve.analytics.interface import Shape
from headwater.serve.stores import open_analytics
from tests.standins.web import Reply
from tests.workspace import SERVE

pytestmark = pytest.mark.cloud


@pytest.fixture
def shop(shop, bigquery):
    shop.use(analytics=bigquery)
    shop.edit("include/sql/shop/marts/fronts.sql", "key: [shop]", "key: [shop, date]")
    return shop


def test_tables_are_partitioned_by_month_and_clustered_and_every_job_is_labelled(shop, bigquery):
    client = open_analytics(shop.services).client
    earlier = {job.job_id for job in client.list_jobs()}
    shop.stock("apple,north,1")
    shop.run()
    fronts, items = (
        client.get_table(f"test.{bigquery['dataset_prefix']}{each}") for each in ("marts.fronts", "gold.items")
    )
    assert (fronts.time_partitioning.type_, fronts.time_partitioning.field) == ("MONTH", "date")
    assert (fronts.clustering_fields, items.clustering_fields, items.time_partitioning) == (["shop"], ["item"], None)

    labels = [job.labels for job in client.list_jobs() if job.job_id not in earlier and not job.parent_job_id]
    assert {(each["app"], each["dag"]) for each in labels} == {("headwater", SERVE)}
    assert {each["task"] for each in labels} == {"sync_gold", "build_marts"}


def test_retried_tasks_give_the_same_tables(stocked):
    stocked.task(SERVE, "plan", force=True)
    for task in ("sync_gold", "sync_gold", "build_marts", "build_marts"):
        stocked.task(SERVE, task)
    assert [price for *_, price in stocked.copy_of("marts.shelves")] == [1.5, 2, 3]


def test_a_dry_run_reaches_bigquery_and_writes_nothing(shop, bigquery):
    assert "can be reached, and has 0 tables" in shop.command("check", "--dry-run").stdout
    datasets = open_analytics(shop.services).client.list_datasets()
    assert not [each for each in datasets if bigquery["dataset_prefix"] in each.dataset_id]


BEFORE = Shape({"shop": "text", "day": "date", "version": "integer", "price": "double"}, ["shop", "day"])
RESHAPED = {
    "another key": Shape(BEFORE.columns, ["version"]),
    "one more column": Shape({"town": "text", **BEFORE.columns}, BEFORE.key),
    "a clustering column fewer": Shape({"day": "date", "version": "integer", "price": "double"}, ["day"]),
    "another type": Shape(BEFORE.columns | {"price": "text"}, BEFORE.key),
}


@pytest.mark.parametrize("shape", RESHAPED.values(), ids=RESHAPED)
def test_a_table_that_is_reshaped_is_never_empty_or_of_another_release_than_its_neighbour(shop, shape, monkeypatch):
    analytics, seen = open_analytics(shop.services), []

    def load(version, shapes):
        for table, each in shapes.items():
            price = 1.5 if each.columns["price"] == "double" else "1.50"
            row = {"shop": "north", "town": "Ghent", "day": date(2026, 1, 2), "version": version, "price": price}
            analytics.load(table, each, as_arrow([row], each.columns))
        return shapes, dict.fromkeys(shapes, f"release {version}")

    def look():
        """As a reader would, between any two of the calls. A null would be a wrong value."""
        rows = [[dict(row) for row in reader.client.list_rows(reader.datasets.id_of(table))] for table in shapes]
        seen.append([[row["version"] for row in each if None not in row.values()] for each in rows])
        assert all(each == f"release {seen[-1][0][0]}" for each in reader.versions().values())

    def looking_first(call):
        return lambda *arguments, **options: (look(), call(*arguments, **options))[1]

    analytics.promote(*load(1, {"marts.changed": BEFORE, "marts.same": BEFORE}))
    reader, (shapes, versions) = open_analytics(shop.services), load(2, {"marts.changed": shape, "marts.same": BEFORE})
    for name in ("query", "copy_table", "create_table", "update_table", "delete_table"):
        monkeypatch.setattr(analytics.client, name, looking_first(getattr(analytics.client, name)))
    analytics.promote(shapes, versions)
    look()
    assert [each for each, _ in groupby(seen)] == [[[1], [1]], [[2], [2]]]
    assert [each.name for each in reader.datasets.find("marts.changed").schema] == list(shape.columns)
    assert reader.versions() == versions


def test_a_mart_sets_its_layout_and_an_edit_of_it_takes_effect(stocked, bigquery):
    layout = "{key: [shop, date], bigquery: {partition_size: day, cluster_by: [item_count, shop]}}"
    stocked.run(SERVE, force=True)
    stocked.edit("include/sql/shop/marts/fronts.sql", "key: [shop, date]", layout)
    stocked.run()
    fronts = open_analytics(stocked.services).client.get_table(f"test.{bigquery['dataset_prefix']}marts.fronts")
    assert (fronts.time_partitioning.type_, fronts.clustering_fields) == ("DAY", ["item_count", "shop"])
    assert (fronts.num_rows, stocked.states()[SERVE]) == (2, "fresh")


def test_each_job_has_the_ceiling_and_its_cost_is_recorded_even_if_it_fails(shop, bigquery, site, monkeypatch):
    """The stand-in bills nothing, so its replies get BigQuery's figures on the way."""
    real, ceilings, is_over = os.environ["BIGQUERY_EMULATOR_HOST"], set(), False

    def answer(request):
        sent = {"params": request.query, "content": request.body, "headers": dict(request.headers)}
        reply = httpx.request(request.method, real + request.path, **sent, timeout=60, trust_env=False)
        found = reply.json() if reply.content else {}
        if "query" in found.get("configuration", {}):
            ceilings.add(found["configuration"]["query"].get("maximumBytesBilled"))
            found["statistics"] |= {"totalSlotMs": "1500", "query": {"totalBytesBilled": "10485760"}}
            if is_over:
                error = {"reason": "bytesBilledLimitExceeded", "message": "Query exceeded limit for bytes billed."}
                found["status"] = {"state": "DONE", "errorResult": error, "errors": [error]}
        return Reply(
            found, reply.status_code, {name: reply.headers[name] for name in ["location"] if name in reply.headers}
        )

    site.answer = answer
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", site.url)
    shop.use(analytics=bigquery | {"max_gigabytes_billed": 2.5})
    shop.stock("apple,north,1")
    shop.run()
    costs = "select count(*), sum(bytes_billed), sum(slot_seconds) from metrics.costs where task = 'sync_gold'"
    [(jobs, billed, seconds)] = shop.rows(f"{costs} and unit = '{SERVE}' and service = 'bigquery' and bytes_billed > 0")
    assert (billed, seconds) == (jobs * 10485760, jobs * 1.5)
    shown = read_operations(shop.project, shop.services, is_offline=True)["costs"]
    assert [each["slot_seconds"] for each in shown if each["task"] == "sync_gold"] == [seconds]

    is_over = True
    shop.task(SERVE, "plan", force=True)
    with pytest.raises(UsageError, match="raise max_gigabytes_billed"):
        shop.task(SERVE, "sync_gold")
    assert shop.rows("select count(*) from metrics.costs where run_id = 'run' and bytes_billed > 0") == [(1,)]
    assert ceilings == {"2500000000"}


@pytest.mark.parametrize("protection", ["policy tags", "row access policies"])
def test_a_change_of_columns_that_would_leave_a_copy_unprotected_is_refused(stocked, protection):
    from google.cloud.bigquery import PolicyTagList, SchemaField

    analytics = open_analytics(stocked.services)
    stocked.run(SERVE, force=True)
    table = analytics.datasets.get("marts.shelves")
    if protection == "policy tags":
        tags = PolicyTagList(["projects/test/locations/us/taxonomies/1/policyTags/2"])
        table.schema = [*table.schema[:-1], SchemaField("price", "FLOAT", policy_tags=tags)]
        analytics.client.update_table(table, ["schema"])
    else:
        everyone = "grant to ('allAuthenticatedUsers') filter using (true)"
        analytics.client.query(f"create row access policy open on `{table.reference}` {everyone}").result()
    stocked.edit("include/sql/shop/marts/shelves.sql", "price from", "price, 1 as one from")
    with pytest.raises(UsageError, match=f"would remove the {protection}"):
        stocked.run()
    assert [each.name for each in analytics.datasets.get("marts.shelves").schema] == ["item", "shop", "price"]
