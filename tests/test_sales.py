"""The shipped sales pipeline."""

import json
from decimal import Decimal

import pytest

from tests.backends import warehouse_on
from tests.workspace import Workspace

pytestmark = pytest.mark.every_engine

INGEST, SILVER = "ingest_sales", "transform_sales_silver"
VALID = ["Halal Laptop,999.99,2", "Halal Mouse,24.99,10", "Halal Keyboard,49.99,5"]
INVALID = [",29.99,3", "Monitor,invalid,2", "Headphones,5.00,150"]


class Sales(Workspace):
    def sell(self, *rows, file="sales.csv"):
        self.drop(f"sales/{file}", "\n".join(["product,price,quantity", *rows]))
        return self.run()

    @property
    def total(self):
        return self.store.get("sales/totals")["amount"]


@pytest.fixture
def sales(tmp_path, engine, request, monkeypatch):
    workspace = Sales(tmp_path).without("stoxx")
    with warehouse_on(engine, request, monkeypatch) as warehouse:
        workspace.use(warehouse=warehouse)
        yield workspace


def test_six_rows_give_three_exact_amounts_and_three_rejects_with_every_reason(sales):
    results = sales.sell(*VALID, *INVALID)
    amounts = sales.rows("select amount from silver.sales order by line_number")
    assert [str(amount) for (amount,) in amounts] == ["1999.98", "249.90", "249.95"]
    assert sales.rows('select "file", line, reason from quarantine.sales order by line') == [
        ("sales/sales.csv", 5, "product is missing"),
        ("sales/sales.csv", 6, "product does not start with 'Halal'; price is not a number"),
        ("sales/sales.csv", 7, "product does not start with 'Halal'; price is below 10; quantity is above 100"),
    ]
    assert results[INGEST, "notify"].message.startswith("sales/sales.csv: 3 rows went to quarantine.sales")
    [file] = sales.root.glob("data/stage/ingest_sales/metrics/*.json")
    metrics = json.loads(file.read_text())
    assert [metrics[name] for name in ("valid_count", "invalid_count", "refused_count")] == [3, 3, 0]

    control = sales.store.get("serving_control/sales")
    assert (control["product_doc_count"], sales.control, sales.total) == (3, None, "2499.83")
    mouse = sales.store.get(f"sales/totals/snapshots/{control['snapshots']['totals']}/products/Halal Mouse")
    assert (mouse["quantity"], mouse["amount"]) == (10, "249.90")


@pytest.mark.parametrize("file", ["sales.csv", "other.csv"])
def test_a_file_with_no_valid_row_takes_the_notify_branch_and_wakes_nothing(sales, file):
    assert (INGEST, "notify") not in sales.sell(*VALID)
    results = sales.sell(*INVALID, file=file)
    assert results[INGEST, "notify"].is_warning
    assert results[INGEST, "release"].is_skipped
    assert results[SILVER, "plan"].is_skipped
    assert sales.total == "2499.83"


def test_a_first_file_with_no_valid_row_wakes_nothing(sales):
    assert sales.sell(*INVALID)[INGEST, "release"].is_skipped
    assert sales.rows("select count(*) from quarantine.sales") == [(3,)]


@pytest.mark.long
def test_identical_rows_are_two_sales_and_a_corrected_file_replaces_its_rows(sales):
    sales.sell("Halal Tea,10,1", "Halal Tea,10,1", "Halal Tea,10.005,1")
    sales.sell("Halal Tea,10,1", file="tuesday.csv")
    assert sales.total == "30.00"
    assert sales.rows("select reason from quarantine.sales") == [("price has more than 2 decimals",)]
    sales.sell("Halal Tea,10.10,3")
    assert sales.total == "40.30"
    assert sales.rows("select count(*) from quarantine.sales") == [(0,)]
    sales.sell()
    assert sales.total == "10.00"


@pytest.mark.long
def test_a_moved_file_takes_its_rows_along_and_a_replay_agrees(sales):
    sales.sell("Halal Tea,10,1")
    inbox = sales.root / "data/inbox/sales"
    (inbox / "sales.csv").rename(inbox / "monday.csv")
    sales.run()
    assert sales.total == "10.00"
    sales.sell("Halal Tea,11,1", file="monday.csv")
    sales.sell("Halal Tea,10,1")
    (inbox / "monday.csv").unlink()
    sales.edit("include/sources/sales.yaml", "max: 100", "max: 99")
    sales.run()
    assert sales.rows("select _file, price from bronze.sales order by 1") == [
        ("sales/monday.csv", Decimal(11)),
        ("sales/sales.csv", Decimal(10)),
    ]
