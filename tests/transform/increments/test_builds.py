"""What a build in part builds, on models small enough to follow."""

from datetime import date, datetime, timedelta
from types import SimpleNamespace

import pytest

from headwater import clock
from headwater.engines import interface as engines
from headwater.errors import DataError
from headwater.transform.increments import limits
from headwater.transform.increments.days import LAST, Stretch
from headwater.transform.increments.parts import parts_of
from tests.backends import on
from tests.transform.increments.store import DAG

WEEKS = """
    select t.shop, t.day, sum(earlier.sold) as total
    from bronze.till as t
    inner join bronze.till as earlier on t.shop = earlier.shop and earlier.day between t.day - 6 and t.day
    group by t.shop, t.day
"""
BY_REGION = """
    select coalesce(c.region, 'none') as region, sum(o.total) as total
    from bronze.orders as o inner join bronze.customers as c on o.customer = c.customer
    group by c.region
"""


def day(number):
    return date(2024, 1, 1) + timedelta(number)


@pytest.mark.every_engine
def test_only_what_a_change_reaches_is_built(store, nothing_is_small):
    store.model(WEEKS, key="shop, day")
    store.deliver(till=[f"{name},{day(number)},1" for name in ("a", "o'b?%") for number in range(31)])
    assert store.deliver(till=["o'b?%,2024-01-10,2"]) == (
        "62 rows, 7 changed (built 1 value of shop with day from 2024-01-10 to 2024-01-16)"
    )
    replayed = store.workspace.act(DAG, "replay", days=3)[DAG, "m"]
    assert replayed.message == "62 rows, unchanged (built the rows with day from 2024-01-29)"
    forced = store.workspace.run(DAG, force=True)[DAG, "m"]
    assert forced.message == "62 rows, unchanged (built in full, since this run rebuilds everything)"


@pytest.mark.every_engine
def test_a_change_is_traced_through_a_join_and_into_the_group_of_nulls(store, nothing_is_small):
    store.model(BY_REGION, key="region")
    orders = ["1,ann,2024-01-01,1,", "2,bob,2024-01-01,10,", "3,cy,2024-01-01,100,"]
    store.deliver(orders=orders, customers=["ann,north", "bob,", "cy,south"])
    assert store.deliver(orders=["2,bob,2024-01-01,20,"]) == "3 rows, 1 changed (built 1 value of region)"
    assert store.deliver(customers=["ann,"]) == "2 rows, 1 changed, 1 removed (built 2 values of region)"
    assert store.deliver(orders=["3,cy,2024-01-01,100,unread"]) == "2 rows, unchanged (no change reaches it)"
    assert store.rows() == [("none", 21), ("south", 100)]


@pytest.mark.every_engine
def test_a_look_back_that_the_sql_does_not_prove_is_not_believed(store, monkeypatch):
    """One shop comes back after a gap, on a day that is built for all shops."""
    monkeypatch.setattr(limits, "SMALL_ROWS", 100)
    monkeypatch.setattr(limits, "SMALL_ROWS_FOR_JOBS", 100)
    store.model(
        "select shop, day, lag(sold) over (partition by shop order by day) as earlier from bronze.till",
        key="shop, day",
        more="incremental: {date: day, look_back: {bronze.till: 3 days}}",
    )
    store.deliver(till=[f"s{shop},{day(n)},{n}" for shop in range(4) for n in range(100 if shop else 40)])
    assert "with day from 2024-04-10" in store.deliver(till=[f"s{shop},{day(100)},7" for shop in range(4)])
    new_rows = store.workspace.rows("select earlier from silver.m where day = '2024-04-10' order by shop")
    assert new_rows == [(39,), (99,), (99,), (99,)]


def test_a_few_corrections_far_back_do_not_have_the_history_of_other_values_built(store, nothing_is_small):
    store.model("select shop, day, sum(sold) over (partition by shop order by day) as t from bronze.till", "shop, day")
    store.deliver(till=[f"s{shop},{day(n)},1" for shop in range(9) for n in range(60)])
    said = store.deliver(till=[f"s0,{day(1)},2", *(f"s{shop},{day(59)},2" for shop in range(1, 9))])
    assert said == (
        "540 rows, 67 changed "
        "(built 1 value of shop with day from 2024-01-02 and 8 values of shop with day from 2024-02-29)"
    )
    assert store.workspace.rows("select count(*) from silver.m where t = 61") == [(9,)]


def test_a_new_day_does_not_make_the_history_of_one_value_look_like_a_crowd():
    class Counting:
        def distinct_values(self, table, column):
            return 100

    subject = SimpleNamespace(input_rows=10**6, stored_as="t", dependencies=SimpleNamespace(reads=[]))
    today, grain = Stretch(1000, LAST), ("shop", "priced_on")
    new_day, history = (
        {((shop, 1000), today) for shop in range(100)},
        {((0, n), Stretch(n, LAST)) for n in range(2, 99)},
    )
    parts = parts_of(Counting(), subject, [((), {((), today)}), (grain, new_day | history)])
    assert [(each.grain, len(each.values)) for each in parts] == [((), 0), (grain, 97)]
    assert parts[0].days == [today]


def test_a_null_date_in_a_window_is_carried_to_every_day(store, nothing_is_small):
    store.model("select id, day, sum(total) over (order by day) as so_far from bronze.orders")
    store.deliver(orders=["1,ann,2024-01-01,1,", "2,ann,2024-01-05,10,"])
    assert "with day from 2024-01-03" in store.deliver(orders=["3,ann,2024-01-03,100,"])
    store.deliver(orders=["4,ann,,1000,"])
    assert "built in full" in store.deliver(orders=["1,ann,2024-01-01,2,"])
    assert store.rows("id, so_far") == [(1, 2), (2, 112), (3, 102), (4, 1112)]


def test_an_error_in_rows_beside_the_part_does_not_fail_the_model(store, nothing_is_small):
    """From only the days that the part needs, the first of those has no day before it."""
    frame = "over (order by day range between interval 2 days preceding and interval 1 day preceding)"
    ratio = f"case when day > '2024-01-01' then sold / count(*) {frame} else 0 end"
    ratios = f"(select day, {ratio} as ratio from bronze.till)"
    store.model(f"select day, max(ratio) over (order by day range current row) as ratio from {ratios}", key="day")
    store.deliver(till=[f"a,{day(number)},2" for number in range(10)])
    assert "since its SQL failed on only a part" in store.deliver(till=[f"a,{day(10)},4"])
    assert max(store.rows()) == (day(10), 2)


def test_an_error_in_the_part_itself_is_the_models_own(store, nothing_is_small):
    store.model("select id, 10 / total as ratio from bronze.orders")
    store.deliver(orders=["1,ann,2024-01-01,1,"])
    with pytest.raises(DataError, match="Division by zero"):
        store.deliver(orders=["2,ann,2024-01-01,0,"])


def test_a_model_that_reads_the_day_is_built_in_part_within_a_day(store, nothing_is_small, monkeypatch):
    def at(moment):
        monkeypatch.setattr(clock, "now", lambda: datetime.fromisoformat(moment))

    store.model("select current_date - day as age, sum(total) as total from bronze.orders group by 1", key="age")
    for today in (3, 4):
        at(f"2030-01-0{today} 08:00")
        store.deliver(orders=[f"{today},ann,2030-01-02,1,"])
        at(f"2030-01-0{today} 09:00")
        assert "(built 1 value of age)" in store.deliver(orders=[f"1,ann,2030-01-01,{today},"])
    assert store.rows() == [(2, 2), (3, 4)]


@pytest.mark.parametrize("engine", on("duckdb", "postgres"))
def test_the_size_of_a_change_decides_how_it_is_built(store, engine, monkeypatch):
    """With the limits as they are shipped, but for the one from which a server looks rows up."""
    for module in ("transform.increments.lookups", "engines.postgres.engine")[: 1 + (engine == "postgres")]:
        monkeypatch.setattr(f"headwater.{module}.LOOKUP_ROWS", engines.LOOKUP_ROWS // 100)

    def orders(ids, total):
        return [f"{each},c{each % 20000},2024-01-01,{total}," for each in ids]

    store.model("select customer, sum(total) as total from bronze.orders group by customer", key="customer")
    store.deliver(orders=orders(range(1000), 1))
    assert store.deliver(orders=orders([0], 2)) == "1,000 rows, 1 changed"
    assert "built in full, since much of bronze.orders has changed" in store.deliver(orders=orders(range(40000), 1))
    assert store.deliver(orders=orders(range(1500), 2)) == "20,000 rows, 1,500 changed (built 1,500 values of customer)"
    assert "over a quarter of the values of customer" in store.deliver(orders=orders(range(9000), 3))
    assert store.rows("sum(total)") == [(58000,)]
    if engine == "postgres":
        assert store.workspace.rows("select count(*) from pg_indexes where indexdef like '%spgist (customer)'") == [
            (1,)
        ]
        store.drop(orders=[f"1,{''.join(map(str, range(3000)))},2024-01-01,1,"])  # too long for a B-tree
        assert "1 changed" in store.workspace.dag_run("ingest_store", "long", stop_before="validate").message


@pytest.mark.every_engine
def test_a_step_that_nothing_reads_and_a_check_with_unnamed_columns_change_nothing(store, nothing_is_small):
    check = "checks: [sql: 'with old as (from bronze.till) select total::text, id + 1 from silver.m where total > 9']"
    store.model("with unused as (select * from bronze.customers) select id, total from bronze.orders", more=check)
    store.deliver(orders=["1,ann,2024-01-01,1,"])
    assert store.deliver(orders=["2,ann,2024-01-01,1,"], customers=["ann,"]).startswith("2 rows, 1 added")
    assert "(built 1 value of id)" in store.deliver(orders=["2,ann,2024-01-01,2,"], customers=["ann,north"])


@pytest.mark.every_engine
def test_a_server_and_the_embedded_engine_agree_on_a_computed_key(store, nothing_is_small):
    """The median sends the model to the embedded engine, and the server works out which keys have changed."""
    store.model("select round(total / 1000, 2) as size, median(id) as id from bronze.orders group by 1", key="size")
    store.deliver(orders=["1,ann,2024-01-01,1000,"])
    assert "(built 1 value of size)" in store.deliver(orders=["2,ann,2024-01-01,2675,"])
    assert store.rows() == [(1, 1), (2.67, 2)]
