"""What `check` says of how a model is built, from its SQL alone."""

import pytest

from headwater.project.models.model import parse_model
from headwater.reports.check import check_project
from headwater.tables.binding import bind_model
from headwater.transform.increments.explanation import Explanation

TABLES = {
    "bronze.orders": {"id": "integer", "Customer": "text", "at": "timestamp", "code": "text"},
    "bronze.lines": {"id": "integer", "line": "integer", "amount": "double"},
    "bronze.sold": {"shop": "text", "date": "date", "n": "integer"},
    "bronze.rates": {"shop": "text", "since": "date", "until": "date", "rate": "double"},
}
KEYS = {"bronze.orders": ["id"], "bronze.lines": ["id", "line"], "bronze.sold": ["shop", "date"], "bronze.rates": []}
SOLD = "select shop, date, {} as x from bronze.sold"
WEEK = "incremental: {by: [shop], date: date, look_back: {bronze.sold: 7 days}}"


def explain(key, sql, more=""):
    model = parse_model("include/sql/a/silver/m.sql", f"/* {{key: [{key}], {more}}} */\n{sql}")
    return Explanation(model, bind_model(model, TABLES), TABLES, KEYS)


@pytest.mark.parametrize(
    ("key", "sql", "reached"),
    [
        ("id", "select * from bronze.orders full join bronze.lines using (id)", "its id."),
        (
            "who",
            "select lower(bronze.orders.customer) as who, count(*) as n from bronze.orders group by all",
            "its who.",
        ),
        (
            "month",
            "select date_trunc('month', o.at) as month, sum(amount) as total "
            "from bronze.lines join bronze.orders o using (id) group by 1",
            "its day of month, found through bronze.orders.",
        ),
        ("shop", "select distinct on (shop) shop, date from bronze.sold order by date", "its shop"),
        ("shop, date", SOLD.format("sum(n) over w") + " window w as (partition by shop order by date)", "its own on."),
        ("date", "select date, avg(n) over (order by date range interval 6 days preceding) x from bronze.sold", "near"),
        (
            "shop, date",
            "select s.*, rate from bronze.sold s asof join bronze.rates r on s.shop = r.shop and s.date >= r.since",
            "bronze.rates builds the rows with its shop, and a date from its own on.",
        ),
        (
            "since",
            "select since, sum(n) as n from bronze.rates join bronze.sold on date between since and until group by 1",
            "bronze.sold builds the rows with a since up to its own",
        ),
    ],
)
def test_everyday_sql_is_built_in_part(key, sql, reached):
    said = "\n".join(explain(key, sql).lines()[:-1])
    assert (reached in said, "in full" in said) == (True, False), said


@pytest.mark.parametrize(
    ("key", "sql", "reason"),
    [
        ("shop, date", SOLD.format("\nn / sum(n) over ()"), "m.sql:3: this window runs over all rows."),
        ("date", "select date,\nrank() over (partition by shop order by n) x from bronze.sold", "m.sql:3: the result"),
        ("shop, date", SOLD.format("n / (\nselect sum(n) from bronze.sold)"), "m.sql:3: every row depends on all"),
        ("shop, date", "from bronze.sold order by n\nlimit 5", "m.sql:3: `limit` chooses among all rows."),
        ("shop", "select shop, sum(n) as n from bronze.sold group by rollup (shop)", "add totals over all rows"),
        ("n", "select count(*) as n from bronze.sold", "Select a column that identifies them"),
        ("shop", "from bronze.sold where shop not in (select shop from bronze.rates)", "Write `not exists`."),
        (
            "id",
            "select o.id from bronze.orders o join\nbronze.lines l on o.code = l.id",
            "m.sql:3: nothing ties",
        ),
        ("shop", "select r.shop from bronze.sold s left join bronze.rates r on s.shop = r.shop", "an outer join"),
        ("shop", "select shop collate nocase as shop from bronze.sold", "through a collation"),
        ("shop", "select shop, s::text as whole from bronze.sold as s", "through a whole row"),
        ("date", "pivot bronze.sold on shop in ('a') using sum(n) group by date", "through a pivot"),
    ],
)
def test_the_line_that_prevents_it_is_named_with_a_way_out(key, sql, reason):
    said = "\n".join(explain(key, sql).lines())
    assert ("builds it in full" in said, reason in said) == (True, True), said


@pytest.mark.parametrize(
    ("value", "unmet"),
    [
        ("sum(n) over (partition by shop order by date range interval 7 days preceding)", []),
        (
            "sum(n) over (partition by shop order by date range interval 8 days preceding)",
            [("look_back: 7 days", False)],
        ),
        ("lead(n) over (partition by shop order by date)", [("look_back: 7 days", False)]),
        ("rank() over (partition by date order by n)", [("by: [shop]", False)]),
        ("sum(n) over ()", [("by: [shop]", True), ("look_back: 7 days", True)]),
    ],
)
def test_the_header_is_compared_with_the_sql_and_fails_where_no_part_can_be_built(value, unmet):
    found = explain("shop, date", SOLD.format(value), WEEK).unmet_requirements()
    assert [(problem.message.split("`")[1], is_total) for problem, is_total in found] == unmet


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("by: [sold]", "'sold' is not in the key"),
        ("look_back: {bronze.till: 1 day}, by: [shop]", "need a `date`"),
        ("date: day, look_back: {bronze.til: 1 day}", "does not read bronze.til. Did you mean"),
        ("date: day, look_back: {bronze.till: 6 rows}", "not a length of time"),
        ("by: [shop]", "the SQL does not prove `by: [shop]` for bronze.till. A change there builds the model in full."),
    ],
)
def test_a_header_that_cannot_be_met_is_a_problem(store, header, message):
    store.model(
        "select shop, day, sum(sold) over () as sold from bronze.till", "shop, day", f"incremental: {{{header}}}"
    )
    project = store.workspace.project
    [problem] = check_project(project, project.profile("local")).problems
    assert message in problem.message


def test_check_prints_one_line_and_says_more_only_when_asked(store):
    store.workspace.use()
    store.model("select customer, count(*) as n from bronze.orders group by customer", key="customer")
    checked = store.workspace.command("check")
    assert len((checked.stdout + checked.stderr).splitlines()) == 1
    shown = store.workspace.command("check", "--show", "silver.m").stdout
    assert shown.startswith("-- A changed row of bronze.orders builds the rows with its customer.\n")


def test_a_long_chain_of_cleaning_steps_is_followed_by_its_key():
    cleaned = "case when code like 'a%' then upper(code) when code = '' then null else code end as code"
    steps = ", ".join(f"s{n + 1} as (select id, {cleaned} from s{n})" for n in range(30))
    said = explain("id", f"with s0 as (from bronze.orders), {steps} from s30").lines()
    assert said[0] == "A changed row of bronze.orders builds the rows with its id."
