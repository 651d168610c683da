"""The report, in a real browser."""

import csv
import io

import pytest

from headwater.dashboard.report import write_report
from tests.browser import browser_page
from tests.market.market import Market

pytestmark = pytest.mark.airflow

NAME = "</script><script>alert(1)</script><img src=x onerror=alert(2)> $data"
SECTOR = "<a href='http://127.0.0.1:1/'>Tech</a>"


@pytest.fixture(scope="module")
def page():
    with browser_page() as page:
        yield page


def open_report(page, workspace):
    file, errors = write_report(workspace.project, workspace.services, "local")
    page.goto("about:blank")
    page.goto((workspace.root / file).as_uri())
    return errors


def column(page, card, at):
    return page.get_by_role("region", name=card).locator(f"td:nth-child({at})").all_inner_texts()


def test_both_views_draw_what_is_served_and_names_stay_text(page, tmp_path):
    market = Market(tmp_path)
    market.define("trio", ["A", "B", "C"], weighting="price")
    closes = [
        f"{symbol},2024-01-0{day},{close}"
        for symbol, both in zip("ABC", ((50, 40), (30, 33), (20, 17)), strict=True)
        for day, close in zip((2, 3), both, strict=True)
    ]
    market.drop("prices/a.csv", "\n".join(["symbol,date,close", *closes, f"A,2024-01-04,{NAME}", "C,2024-01-04,17"]))
    rows = [
        ("symbol", "date", "longName", "sector"),
        ("A", "2024-01-02", NAME, SECTOR),
        ("B", "2024-01-02", "Beta", "Energy"),
    ]
    csv.writer(text := io.StringIO()).writerows(rows)
    market.drop("fundamentals/a.csv", text.getvalue().encode())
    market.run()
    market.act("transform_stoxx_gold", "rollback", to_release=1)
    assert open_report(page, market) == []

    assert page.locator(".tile strong").first.inner_text() == "1 to look at"
    assert "held until `headwater resume" in "".join(column(page, "Reasons and notices", 3))
    assert NAME in column(page, "Quarantined rows", 5)[0]
    assert column(page, "Publications", 1) == [market.control["publish_id"]]
    page.locator(".unit", has_text="transform_stoxx_gold").click()
    assert page.get_by_role("region", name="Duration").locator(".bars .point").count() == 2
    assert page.locator(".lineage svg path").count() == 5

    page.get_by_role("button", name="Market").click()
    assert page.locator(".tile strong").all_inner_texts()[:2] == ["90.00", "-10.00%"]
    assert page.locator(".chart").first.evaluate("chart => chart.data[2].y") == pytest.approx([0, -0.1])
    assert "<ahref='http://127.0.0.1:1/'>Tech</a>-20.00%" in page.locator(".treemap .slicetext").all_text_contents()
    assert column(page, "Screener", 2)[0] == NAME
    assert column(page, "As of 2024-01-03", 2) == ["2024-01-04 is left out for want of bars."]
    for expected in ("BCA", "ACB"):
        page.get_by_role("region", name="Screener").get_by_role("button", name="Day").click()
        assert "".join(column(page, "Screener", 1)) == expected
    page.get_by_label("Filter").fill("energy")
    assert column(page, "Screener", 1) == ["B"]
    assert (page.locator("main img, main script, main a").count(), page.faults) == (0, [])


def test_a_new_project_and_stores_that_cannot_be_read_each_say_so(page, tmp_path):
    market = Market(tmp_path)
    open_report(page, market)
    assert "Nothing is published yet" in page.inner_text("main")
    page.get_by_role("button", name="Market").click()
    assert "No index is published yet" in page.inner_text("main")

    market.write("data/warehouse.duckdb", "not a database")
    market.write("data/documents.sqlite", "not a database")
    assert len(open_report(page, market)) == 2
    assert "The pipeline's state could not be read" in page.inner_text("main")
    page.get_by_role("button", name="Market").click()
    assert "documents.sqlite: file is not a database" in page.inner_text("main")
    assert page.faults == []
