"""What BigQuery is asked to do, through its real client."""

import pytest

from headwater.errors import DataError
from headwater.project.queries import parse_select
from headwater.reports.check import check_project, dry_run
from headwater.serve.opening import open_analytics
from headwater.warehouse.query import Query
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
    assert {each["task"] for each in labels} == {"sync_gold", "build_marts", "write_documents", "validate_serving"}


def test_retried_tasks_give_the_same_tables(stocked):
    stocked.task(SERVE, "plan", force=True)
    for task in ("sync_gold", "sync_gold", "build_marts", "build_marts"):
        stocked.task(SERVE, task)
    assert stocked.rows("select count(*), sum(price) from marts.shelves") == [(3, 6.5)]


def test_a_dry_run_checks_every_mart_with_or_without_tables_and_writes_nothing(shop, bigquery):
    analytics = open_analytics(shop.services)
    checked = check_project(shop.project, shop.project.profile("local"))
    assert [table for table, _ in dry_run(checked, shop.services)] == ["marts.fronts", "marts.shelves"]
    assert not [each for each in analytics.client.list_datasets() if bigquery["dataset_prefix"] in each.dataset_id]
    shop.stock("apple,north,1")
    shop.run()
    assert shop.command("check", "--dry-run").stdout.count("BigQuery would read") == 2
    with pytest.raises(DataError, match=r"x\.sql: BigQuery"):
        analytics.dry_run(Query(parse_select("select date '2024-01-01' * true as a", "x.sql"), {}, "x.sql"))
