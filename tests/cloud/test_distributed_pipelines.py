"""Both whole pipelines on the distributed engines.

They take minutes, so only `make test-bigquery` and `test-trino` run them.
"""

import shutil
from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.market import NEW_DAYS, deliver, write_history
from benchmarks.retail.measuring import new_project
from benchmarks.retail.models import MODELS
from headwater.market.simulation import Size
from headwater.transform.increments import limits
from tests.backends import WAREHOUSES, google_project, ledger_on, warehouse_on
from tests.cloud.test_same_results import assert_same, stored
from tests.standins.bytes_billed import Estimate
from tests.standins.statements import recorded_jobs
from tests.workspace import INGEST, Workspace

pytestmark = pytest.mark.cloud


@pytest.fixture(params=[each for each in ("bigquery", "trino") if each in WAREHOUSES])
def roles(request, monkeypatch):
    with (
        warehouse_on(request.param, request, monkeypatch) as warehouse,
        ledger_on(request.param, request, monkeypatch) as ledger,
    ):
        yield {"warehouse": warehouse, "ledger": ledger, "google": {"project": google_project()}}


@pytest.fixture
def jobs(monkeypatch):
    """There are none on Trino."""
    with recorded_jobs(monkeypatch) as found:
        yield found


def test_a_project_moves_over_by_a_replay_and_serves_the_same(roles, tmp_path):
    shop = Workspace(tmp_path).become_shop()
    shop.stock("apple,north,1.5", "pear,north,2", "plum,south,3")
    shop.run()
    before = shop.layers()
    shop.remove("data/inbox")
    shop.use(**roles)
    done = shop.command("replay", INGEST)
    assert (done.returncode, shop.layers(), set(shop.states().values())) == (0, before, {"fresh"})


def report_bytes(jobs):
    estimate = Estimate(jobs, 1_000_000)
    for name, billed in (("Headwater", estimate.of_the_day()), ("dbt", estimate.of_dbt())):
        print(name, f"{billed.total() / 1e9:.1f} GB:", {each: round(billed[each] / 1e9, 1) for each in billed})
    print("months named:", sorted(estimate.months_named), "read whole:", sorted(estimate.read_whole))
    by_customer = {"gold_order_totals", "gold_customer_orders", "gold_customer_values"}
    assert estimate.read_whole == {"bronze_customers", "silver_customers", *by_customer}


def report(jobs, project):
    """Prints the figures that docs/bigquery.md has."""
    if not jobs.sent:
        return
    print(len(jobs.sent), "query jobs:", Counter(f"{each.dag}.{each.task}" for each in jobs.sent))
    print(jobs.loads.total(), "load jobs. The longest chain has", jobs.longest_chain(project))


@pytest.mark.parametrize("in_part", [False, True])
def test_the_stock_pipeline_gives_duckdbs_rows_also_after_a_new_day(jobs, roles, monkeypatch, tmp_path, in_part):
    for limit in ("SMALL_ROWS", "SMALL_ROWS_FOR_CLUSTERS", "SMALL_ROWS_FOR_JOBS") if in_part else ():
        monkeypatch.setattr(limits, limit, 0)
    markets = [Workspace(tmp_path / name) for name in ("duckdb", "distributed")]
    for market in markets:
        shutil.rmtree(market.root)
        write_history(market.root, Size(indices=1, members=8, years=1))
    markets[1].use(**roles)
    for day in (None, NEW_DAYS[0]):
        jobs.clear()
        for market in markets:
            day and deliver(market.root, day)
            said = [each.message for each in market.run().values()]
        assert [each for each in said if "embedded engine" in each] == []
        report(jobs, market.project)
        expected, found = map(stored, markets)
        assert (found.keys(), len(found["gold.index_performance"][1]) > 100) == (expected.keys(), True)
        for name, (key, rows) in found.items():
            assert_same(rows.to_pandas(), expected[name][1].to_pandas(), key)


def test_the_ordinary_pipeline_gives_duckdbs_rows_when_it_is_built_in_part(jobs, roles, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "SMALL_ROWS_FOR_CLUSTERS", 0)
    monkeypatch.setattr(limits, "SMALL_ROWS_FOR_JOBS", 0)
    shops = [Workspace(tmp_path / name) for name in ("duckdb", "distributed")]
    for shop in shops:
        shutil.rmtree(shop.root)
        shop.sales = replace(new_project(shop.root, 1_000_000), days_corrected=30)
    shops[1].use(**roles)
    for shop in shops:
        shop.run()
        jobs.clear()
        shop.sales.write_day(1)
        said = [each.message for each in shop.run().values()]
    print(*said, sep="\n")
    report(jobs, shop.project)
    if jobs.sent:
        report_bytes(jobs)
    assert sum("(built " in each and "in full" not in each for each in said) >= 6
    for table in MODELS:
        everything = f"select * from {table}"
        assert sorted(shops[1].rows(everything)) == sorted(shops[0].rows(everything))
