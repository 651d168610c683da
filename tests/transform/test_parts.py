"""What a build in part builds and checks, on a model small enough to follow."""

import pytest

from headwater.errors import DataError
from headwater.reports.check import check_project

DAG, MODEL = "transform_till_silver", "include/sql/till/silver/weeks.sql"
WEEKS = """
    /*
    key: [shop, date]
    incremental: {by: [shop], date: date, look_back: {bronze.till: 6 days}}
    checks:
      - expect: total < 100
    */
    select t.shop, t.date, sum(earlier.sold) as total
    from bronze.till as t
    inner join bronze.till as earlier on t.shop = earlier.shop and earlier.date between t.date - 6 and t.date
    group by t.shop, t.date
"""


@pytest.fixture
def till(shop):
    shop.remove("include")
    shop.write(
        "include/sources/till.yaml",
        """
        {type: files, description: Sold., schedule: "0 * * * *", tables: {till: {
          folder: till, key: [shop, date], columns: {shop: text, date: date, sold: integer, remark: text}}}}
        """,
    )
    shop.write(MODEL, WEEKS)
    deliver(shop, *(f"{name},2024-01-{day:02},1," for name in ("a", "o'b?%") for day in range(1, 32)))
    return shop


def deliver(till, *rows):
    till.drop("till/days.csv", "\n".join(["shop,date,sold,remark", *rows]))
    return till.run()[DAG, "weeks"].message


@pytest.mark.every_engine
def test_only_what_a_change_reaches_is_built(till):
    assert deliver(till, "a,2024-02-01,1,") == "63 rows, 1 added (built from 2024-02-01)"
    assert deliver(till, "o'b?%,2024-01-10,2,") == "63 rows, 7 changed (built for 1 value of shop from 2024-01-10)"
    assert deliver(till, "a,2024-01-02,1,unread") == "63 rows, unchanged (no change reaches it)"
    assert till.act(DAG, "replay", days=3)[DAG, "weeks"].message == "63 rows, unchanged (built from 2024-01-30)"
    assert till.run(DAG, force=True)[DAG, "weeks"].message == "63 rows, unchanged"


def test_a_part_that_fails_a_check_is_built_again_with_the_next(till):
    with pytest.raises(DataError, match="total < 100"):
        deliver(till, "a,2024-01-05,2,", "a,2024-02-01,500,")
    deliver(till, "a,2024-02-01,1,")
    assert till.rows("select count(*) from silver.weeks where total = 8") == [(5,)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("by: [shop]", "by: [total]", "'total' is not in the key"),
        ("date: date, ", "", "need a `date`"),
        ("{bronze.till:", "{bronze.til:", "does not read bronze.til. Did you mean"),
        ("6 days", "6 rows", "not a length of time"),
    ],
)
def test_a_promise_that_cannot_be_kept_is_a_mistake(till, old, new, message):
    till.edit(MODEL, old, new)
    [problem] = check_project(till.project, till.project.profile("local")).problems
    assert (problem.line, message in problem.message) == (3, True)


def test_a_null_key_beside_a_new_day_fails_its_check(till):
    till.edit("include/sources/till.yaml", "key: [shop, date]", "apply: replace_file")
    till.write(MODEL, WEEKS.partition("select")[0] + "select shop, date, sold as total from bronze.till")
    till.run()
    till.drop("till/more.csv", "shop,date,sold,remark\na,,1,\nb,2024-02-01,1,")
    with pytest.raises(DataError, match="the key has no nulls"):
        till.run()
