"""What the SQL alone shows of a promise."""

import pytest

from headwater.project.models import parse_model
from headwater.transform.promises.reading import read_promises
from headwater.warehouse.binding import bind_model

TABLES = {
    "bronze.orders": {"id": "integer", "customer_id": "integer", "Date": "date", "amount": "double"},
    "bronze.customers": {"id": "integer", "name": "text"},
    "bronze.sold": {"shop": "text", "date": "date", "n": "integer"},
    "bronze.sent": {"shop": "text", "date": "date", "n": "integer"},
    "bronze.rates": {"shop": "text", "since": "date", "until": "date", "rate": "double"},
}
BY_SHOP = "key: [shop, date], incremental: {by: [shop]}"
WEEK = "key: [shop, date], incremental: {by: [shop], date: date, look_back: {bronze.sold: 7 days}}"
RANGES = "key: [shop, date], incremental: {date: date, ranges: {bronze.rates: [since, until]}}"
SOLD = "select shop, date, {} as x from bronze.sold"
RATED = "select s.shop, s.date, {} as x from bronze.sold s join bronze.rates r on s.date between r.since and r.until"


def promises_of(header, sql):
    model = parse_model("include/sql/a/silver/m.sql", f"/* {{{header}}} */\n{sql}")
    return read_promises(model, bind_model(model, TABLES), TABLES)


@pytest.mark.parametrize(
    ("header", "sql"),
    [
        (BY_SHOP, "select * from bronze.sold join bronze.sent using (shop, date, n)"),
        (BY_SHOP, "select shop, date from bronze.sold left join bronze.sent using (shop, date)"),
        (BY_SHOP, "select * from bronze.sold full join bronze.sent using (shop, date, n)"),
        (BY_SHOP, "select shop, date, sum(n) as n from bronze.sold group by all"),
        (BY_SHOP, "select shop, date, sum(n) as n from bronze.sold group by 1, 2"),
        (BY_SHOP, "with a(shop, date) as (from bronze.sold) select shop, date from a"),
        (BY_SHOP, SOLD.format("lead(n) over w") + " window w as (partition by shop order by date)"),
        (BY_SHOP, "select distinct on (shop) shop, date from bronze.sold order by date"),
        (BY_SHOP, "from bronze.sold s where not exists (select 1 from bronze.sent t where t.shop = s.shop)"),
        (BY_SHOP, "from bronze.sold where shop in (select shop from bronze.sent)"),
        (BY_SHOP, "select s.* from bronze.sold s asof join bronze.sent t on s.shop = t.shop and s.date >= t.date"),
        (WEEK, SOLD.format("sum(n) over (partition by shop order by date range interval 7 days preceding)")),
        (WEEK, "select shop, date + 7 as date from bronze.sold union select shop, date from bronze.sold"),
        (RANGES, RATED.format("r.rate")),
    ],
)
def test_everyday_sql_proves_its_promises(header, sql):
    found = promises_of(header, sql)
    assert (bool(found.proven), found.unproven) == (True, [])


@pytest.mark.parametrize(
    ("header", "sql", "message"),
    [
        (
            "key: [id], incremental: {by: [id]}",
            "select o.id, c.name from bronze.orders as o join bronze.customers as c on o.customer_id = c.id",
            "`by: [id]` for bronze.customers is false: that table's id is joined to customer_id",
        ),
        (
            "key: [id, who], incremental: {by: [id]}",
            "with c as (select id as who from bronze.customers) "
            "select o.id, c.who from bronze.orders as o join c on o.customer_id = c.who",
            "`by: [id]` for bronze.customers is false",
        ),
        (
            "key: [id], incremental: {by: [id]}",
            "select customer_id as id, sum(amount) as total from bronze.orders group by customer_id",
            "a row's id is that table's customer_id, not its id",
        ),
        (BY_SHOP, SOLD.format("n / sum(n) over ()"), "no `partition by shop`. Take shop out of `by`."),
        (WEEK, SOLD.format("sum(n) over (partition by shop order by date)"), "running total reads every earlier row"),
        (WEEK, SOLD.format("lead(n) over (partition by shop order by date)"), "`lead` reads a later row"),
        (WEEK, "select shop, date - 2 as date from bronze.sold", "reads 2 days ahead"),
        (WEEK, "select shop, cast(date + interval 2 weeks as date) as date from bronze.sold", "Give it 14 days."),
    ],
)
def test_a_promise_that_the_sql_contradicts_is_refuted(header, sql, message):
    [(_, found)] = promises_of(header, sql).refutations
    assert message in found


@pytest.mark.parametrize(
    ("header", "sql", "kinds"),
    [
        (BY_SHOP, SOLD.format("n / (select sum(n) from bronze.sold)"), ["by"]),
        (BY_SHOP, SOLD.format("rank() over (partition by date order by n)"), ["by"]),
        (BY_SHOP, "from bronze.sold order by n limit 5", ["by"]),
        (BY_SHOP, "select shop, date from bronze.sold group by rollup (shop, date)", ["by"]),
        (WEEK, SOLD.format("lag(n) over (partition by shop order by date)"), ["earlier"]),
        (WEEK, SOLD.format("sum(n) over (partition by shop, year(date) order by date)"), ["earlier"]),
        (WEEK, SOLD.format("sum(n) over (partition by shop order by date) % 2"), ["earlier"]),
        (WEEK, SOLD.format("max(n) over (partition by shop)"), ["later", "earlier"]),
        (BY_SHOP, "select t.shop, s.date from bronze.sold s left join bronze.sent t on s.shop = t.shop", ["by", "by"]),
        (WEEK, SOLD.format("sum(n) over (partition by shop, n order by date)"), ["earlier"]),
        (RANGES, RATED.format("r.until"), ["later"]),
    ],
)
def test_what_depends_on_the_data_is_left_open(header, sql, kinds):
    found = promises_of(header, sql)
    assert ([each.kind for each in found.unproven], found.refutations) == (kinds, [])


def test_the_keys_that_could_be_promised_are_named():
    sql = "select o.id, o.customer_id, c.name from bronze.orders o join bronze.customers c on o.customer_id = c.id"
    assert promises_of("key: [id, customer_id]", sql).provable_keys == ["customer_id"]
    [(_, message)] = promises_of("key: [id, customer_id], incremental: {by: [id]}", sql).refutations
    assert message.endswith("`by: [customer_id]` holds.")
