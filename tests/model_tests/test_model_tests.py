"""`headwater test`."""

from pathlib import Path

import pytest

from headwater.errors import ProjectError, UsageError
from headwater.model_tests.cutting import cut_test
from headwater.model_tests.results import run_tests
from headwater.project.loading import load_project
from headwater.reports.check import check_project

pytestmark = pytest.mark.long

SQL = "include/sql/shop"
FILE = f"{SQL}/gold/shops.test.yaml"
TOTALS = """
    adds up a shop's prices:
      given:
        silver.shops: [{shop: north}, {shop: south}]
        silver.items:
          - {shop: north, price: 0.1}
          - {shop: north, price: 0.2}
          - {shop: south, price: 0}
      expect:
        - {shop: south, is_held: true}
        - {shop: north, total: 0.3, item_count: null}
"""


def differences(shop):
    [result] = run_tests(shop.project, [])
    return result.differences


def test_the_shipped_models_pass_their_tests():
    results = list(run_tests(load_project(Path(__file__).parents[2]), []))
    assert (
        {each.case.model.domain for each in results},
        [each.differences for each in results if each.differences],
    ) == ({"sales", "stoxx"}, [])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("0.3", "0.3", []),
        ("0.3", "0.301", ["line 10: total is 0.30000000000000004, not 0.301, in {shop: north}"]),
        ("0.3, item_count: null}", "0.31, item_count: null}\n  tolerance: 0.01", []),
        (
            "0.3, item_count: null}",
            "0.3000000001}\n  tolerance: 1e-11",
            ["line 10: total is 0.30000000000000004, not 0.3000000001, in {shop: north}"],
        ),
        ("item_count: null", "item_count: 2", ["line 10: item_count is null, not 2, in {shop: north}"]),
        (
            "{shop: south, is_held",
            "{shop: west, is_held",
            [
                "line 9: missing: {shop: west, is_held: true}",
                "not expected: {shop: south, item_count: null, total: 0.0, is_held: true}",
            ],
        ),
        ("    - {shop: south, is_held: true}\n", "", ["not expected: {shop: south, item_count: null, total: 0.0}"]),
        ("{shop: south, is_held: true}", "{item_count: null}", []),
        (
            "{shop: south, is_held: true}",
            "{shop: north}",
            [
                "line 10: missing: {shop: north, total: 0.3, item_count: null}",
                "not expected: {shop: south, item_count: null, total: 0.0}",
            ],
        ),
    ],
    ids=[
        "passes",
        "a double",
        "tolerance",
        "a small tolerance",
        "a null",
        "another key",
        "a row too many",
        "any row",
        "a row twice",
    ],
)
def test_only_what_is_named_is_compared_and_every_row_is(shop, old, new, expected):
    shop.write(FILE, TOTALS)
    shop.edit(FILE, old, new)
    assert differences(shop) == expected
    assert not (shop.root / "data").exists()


def test_the_command_says_where_a_test_failed(shop):
    shop.write(FILE, TOTALS)
    assert shop.command("test").stdout == "1 test passed.\n"
    shop.edit(f"{SQL}/gold/shops.sql", "sum(i.price)", "max(i.price)")
    done = shop.command("test", "gold.shops")
    assert (done.returncode, f"{FILE}:1\n    line 10: total is 0.2, not 0.3" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("total:", "totl:", 10, "gold.shops has no column 'totl'. Did you mean 'total'?"),
        ("silver.items:", "silver.item:", 4, "does not read silver.item. Did you mean 'silver.items'?"),
        ("item_count: null", "item_count: 2.6", 10, "item_count is integer, and '2.6' is not."),
        ("price: 0.1", "price: nan", 5, "price is double, and 'nan' is not."),
        ("{shop: south, is_held: true}", "{}", 9, "name at least one column"),
        ("  expect:", "  expected:", 8, "Did you mean 'expect'?"),
    ],
)
def test_a_mistake_in_a_test_is_found_by_check_and_runs_nothing(shop, old, new, line, message):
    shop.write(FILE, TOTALS)
    shop.edit(FILE, old, new)
    problem = check_project(shop.project, shop.project.profile("local")).problems[-1]
    assert (problem.path, problem.line, message in problem.message) == (FILE, line, True)
    with pytest.raises(ProjectError):
        differences(shop)


@pytest.mark.parametrize("name", ["stores.test.yaml", "shops.tests.yaml", "shops_test.yml"])
def test_a_file_whose_tests_would_never_run_is_a_mistake(shop, name):
    shop.write(f"{SQL}/gold/{name}", TOTALS)
    with pytest.raises(ProjectError, match=name):
        differences(shop)


def test_a_model_that_is_named_must_have_tests(shop):
    with pytest.raises(UsageError, match="has no tests"):
        list(run_tests(shop.project, ["gold.shops"]))


@pytest.mark.every_engine
@pytest.mark.parametrize("model", ["gold.shops", "marts.shelves"])
def test_a_test_cut_from_real_rows_passes_until_the_model_changes(stocked, model):
    awkward = ["null", "0700", "a: b", "#x", "yes", 'é\u2028\'""\\', "-", "1e3"]
    stocked.stock(*(f'"{item}",north,1e-7' for item in awkward), file="more.csv")
    stocked.run()
    path = cut_test(stocked.project, stocked.services, model, "shop = 'north'")
    assert (differences(stocked), "plum" in (stocked.root / path).read_text()) == ([], False)
    cut_test(stocked.project, stocked.services, model, "shop = 'south' and price > 1")

    sql = path.replace(".test.yaml", ".sql")
    stocked.edit(
        sql, *(("sum(i.price)", "sum(i.price + 1)") if "gold" in sql else ("price from", "-price as price from"))
    )
    assert [bool(each.differences) for each in run_tests(stocked.project, [model])] == [True, True]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("colour = 'red'", "has all the columns"),
        ("shop = 'west'", "nothing to test"),
        ("price > 0", "over 200 rows of silver.items"),
        ("shop ==== 1", "takes a condition"),
        ("price = 1 union select 1", "nothing after it"),
    ],
)
def test_a_condition_that_gives_no_useful_test_is_refused(stocked, condition, message):
    stocked.stock(*(f"item {number},north,1" for number in range(200)), file="more.csv")
    stocked.run("ingest_shop")
    with pytest.raises(UsageError, match=message):
        cut_test(stocked.project, stocked.services, "gold.shops", condition)
    assert not (stocked.root / FILE).exists()
