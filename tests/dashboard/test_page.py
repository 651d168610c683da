"""The report, in a real browser."""

import csv
import io

import pytest

from headwater.dashboard.report import write_report
from headwater.orchestration.rendering.dag_files import write_dags
from tests import customers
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
    page.get_by_role("button", name="Operations").click()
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
    assert "held until headwater resume" in "".join(column(page, "Needs attention", 3))
    assert NAME in column(page, "Quarantined rows", 5)[0]
    assert column(page, "Publications", 1) == [market.control["publish_id"]]
    assert page.locator(".lineage svg path").count() == 5
    page.locator(".unit", has_text="transform_stoxx_gold").click()
    assert page.get_by_role("region", name="Duration").locator(".bars .point").count() == 2

    page.get_by_role("button", name="Market").click()
    assert "transform_stoxx_gold held" in page.get_by_role("alert").inner_text()
    assert page.locator(".tile strong").all_inner_texts()[:2] == ["90.00", "-10.00%"]
    assert page.locator(".chart .xtick").all_text_contents() == ["Jan 2", "Jan 3"]
    assert page.locator(".chart").first.evaluate("chart => chart.data[2].y") == pytest.approx([0, -0.1])
    assert "<ahref='http://127.0.0.1:1/'>Tech</a>-20.00%" in page.locator(".treemap .slicetext").all_text_contents()
    assert column(page, "Screener", 2)[0] == NAME
    assert column(page, "As of 2024-01-03", 2) == ["2024-01-04 is left out for want of bars."]
    for expected in ("BCA", "ACB"):
        page.get_by_role("region", name="Screener").get_by_role("button", name="Day").click()
        assert "".join(column(page, "Screener", 1)) == expected
    page.get_by_label("Filter").fill("energy")
    assert column(page, "Screener", 1) == ["B"]
    page.get_by_label("Filter").fill("")
    assert "".join(column(page, "Screener", 1)) == "ACB"
    assert (page.locator("main img, main script, main a").count(), page.faults) == (0, [])

    page.get_by_label("Filter").fill("a")
    shown = column(page, "Screener", 1)
    page.reload()
    assert (page.get_by_label("Filter").input_value(), column(page, "Screener", 1)) == ("a", shown)
    assert page.get_by_role("region", name="Screener").locator("th[aria-sort=ascending]").inner_text() == "Day"
    page.get_by_label("Filter").fill("")


def test_two_indices_of_one_name_are_told_apart_and_the_screener_fits_1280_pixels(page, tmp_path):
    market = Market(tmp_path)
    for index in ("one", "two"):
        market.define(index, ["ABCDEF"], weighting="price")
        market.edit(f"include/indices/{index}.yaml", f"name: {index}", "name: Twins")
    market.drop("prices/a.csv", "symbol,date,close\nABCDEF,2024-01-02,12345.67\nABCDEF,2024-01-03,12345.67")
    names = "Industria de Diseño Textil Sociedad Anónima,Communication Services"
    market.drop("fundamentals/a.csv", f"symbol,date,longName,sector\nABCDEF,2024-01-02,{names}")
    market.run()
    page.set_viewport_size({"width": 1280 - 72, "height": 800})  # less Airflow's own bar
    open_report(page, market)
    page.get_by_role("button", name="Market").click()
    assert page.locator("main .choices").first.get_by_role("button").all_inner_texts() == ["Twins (one)", "Twins (two)"]
    screener = page.get_by_role("region", name="Screener").locator(".scroll")
    assert screener.evaluate("each => each.scrollWidth <= each.clientWidth")
    page.set_viewport_size({"width": 1366, "height": 860})


def test_search_puts_exact_names_first_and_the_keyboard_and_back_keep_their_place(page, stocked):
    open_report(page, stocked)
    page.get_by_role("button", name="Catalog").click()
    tables = page.get_by_role("navigation").get_by_role("button")
    page.get_by_label("Search").fill("shops")
    assert tables.all_inner_texts()[:3] == ["gold.shops", "shops", "silver.shops"]
    page.get_by_label("Search").fill("gold.shops.total")
    assert tables.all_inner_texts() == ["gold.shops\ntotal"]
    page.get_by_label("Search").fill("items")
    tables.first.press("Enter")
    assert page.evaluate("document.activeElement.innerText") == "bronze.items"
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("region", name="gold.items").wait_for()
    page.go_back()
    page.get_by_role("region", name="bronze.items").wait_for()
    page.get_by_label("Search").fill("")


def test_a_publication_of_rows_shows_its_documents_in_its_releases_and_finds_one_by_its_real_id(page, shop):
    customers.deliver(customers.become_customers(shop), "1,a@x.org,Oslo,1", "A/B 50%,b@x.org,Rome,2")
    shop.run()
    open_report(page, shop)
    page.locator(".unit", has_text="serve_shop").click()
    assert page.get_by_role("region", name="Releases").locator("td").all_inner_texts()[-2:] == ["2", "2"]
    page.get_by_role("button", name="customers", exact=True).click()
    page.get_by_label("Document", exact=True).fill("A/B 50%")
    page.keyboard.press("Enter")
    page.get_by_text('"city": "Rome"').wait_for()


def test_a_broken_source_puts_no_blame_on_sound_sql_or_on_its_files(page, stocked):
    other = "{type: files, description: A., schedule: '@daily', tables: {a: {folder: a, key: [a], columns: {a: text}}}}"
    stocked.write("include/sources/other.yaml", other)
    write_dags(stocked.project)
    stocked.edit("include/sources/shop.yaml", "tables:", "tables: [")
    open_report(page, stocked)
    assert "is in no folder" not in page.inner_text("main")
    page.get_by_role("button", name="Catalog").click()
    page.get_by_role("navigation").get_by_role("button", name="gold.items").click()
    assert "not known while ingest_shop has a mistake" in page.get_by_role("region", name="Columns").inner_text()


def test_a_flat_series_of_small_prices_has_readable_numbers(page, tmp_path):
    market = Market(tmp_path)
    market.define("penny", ["A"], weighting="price")
    market.drop("prices/A.csv", "date,close\n2024-01-02,0.0042\n2024-01-03,0.0042")
    market.run()
    open_report(page, market)
    page.get_by_role("button", name="Market").click()
    assert column(page, "Screener", 5) == ["0.0042 USD"]
    page.locator(".y2tick").first.wait_for()
    ticks = page.locator(".y2tick").all_text_contents()
    assert len(set(ticks)) == len(ticks) > 1


def test_the_catalog_finds_a_column_and_shows_rows_differences_and_documents_as_text(page, spoiled):
    spoiled.edit("include/sources/shop.yaml", "min: 0}", f"min: 0, description: '{NAME} in euros'}}")
    spoiled.stock(f"{SECTOR},north,7", file="odd.csv")
    spoiled.run()
    spoiled.edit("include/sql/shop/gold/items.sql", "from silver.items", "from silver.items where price > 0")
    open_report(page, spoiled)
    page.get_by_role("button", name="Catalog").click()
    page.get_by_label("Search").fill("gold euros")
    tables = page.get_by_role("navigation").get_by_role("button")
    assert tables.all_inner_texts() == ["gold.items\nprice"]
    tables.click()

    lineage = page.get_by_role("region", name="Lineage of price")
    assert lineage.locator(".unit .soft").all_inner_texts() == ["silver.items", "gold.items", "marts.shelves"]
    assert column(page, "Columns", 3)[2] == f"{NAME} in euros"
    assert SECTOR in column(page, "Sample rows", 1)
    assert page.locator(".difference td").all_inner_texts() == ["added", SECTOR, "north", "7"]
    assert "where" not in page.get_by_role("region", name="SQL").locator("pre").inner_text()
    page.get_by_role("button", name="As edited since").click()
    assert "where price > 0" in page.get_by_role("region", name="SQL").inner_text()

    page.get_by_label("Search").fill("publishes")
    tables.click()
    page.reload()
    assert '"shop": "north"' in page.get_by_role("region", name="Documents").inner_text()
    assert (page.locator("main img, main script, main a").count(), page.faults) == (0, [])


def test_a_failures_reason_is_readable_on_a_phone(page, stocked):
    stocked.stock("gem,north,5000", file="gems.csv")
    stocked.attempt()
    page.set_viewport_size({"width": 390, "height": 800})
    open_report(page, stocked)
    reason = page.get_by_role("region", name="Needs attention").locator("td.prose")
    assert (reason.bounding_box()["width"] > 300, page.evaluate("document.body.scrollWidth")) == (True, 390)
    reason.get_by_role("button", name="silver.items").click()
    assert column(page, "Rows that fail a check", 2) == ["gem"]
    page.set_viewport_size({"width": 1366, "height": 860})


def test_a_new_project_and_stores_that_cannot_be_read_each_say_so(page, tmp_path):
    market = Market(tmp_path)
    open_report(page, market)
    assert "Nothing is published yet" in page.inner_text("main")
    assert page.get_by_role("button", name="Market").count() == 0

    market.write("data/warehouse.duckdb", "not a database")
    market.write("data/documents.sqlite", "not a database")
    assert len(open_report(page, market)) == 2
    assert "The pipeline's state could not be read" in page.inner_text("main")
    page.get_by_role("button", name="Market").click()
    assert "documents.sqlite: file is not a database" in page.inner_text("main")
    assert page.faults == []
