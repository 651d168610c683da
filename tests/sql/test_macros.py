import duckdb
import pytest

from headwater.errors import ProjectError
from headwater.lineage.catalog import read_catalog
from headwater.reports.check import check_project
from headwater.sql.macros import find_macros
from headwater.sql.parsing import parse_select
from headwater.sql.query import Query, whole
from tests.workspace import GOLD, SILVER

MONEY, ITEMS = "include/sql/macros/money.sql", "include/sql/shop/silver/items.sql"
MACROS = """
    -- A comment; and a semicolon in it.
    create macro dollars(cents) as cents / 100;
    CREATE OR REPLACE MACRO Vat() AS 0.19;
    create macro gross(net, rate := vat()) as net * (1 + rate);
    create function safe_divide(a, b) as a / nullif(b, 0);
    create macro less(a, b) as a - b;
    create macro total(x) as sum(x);
    create macro is_big(x) as x > 2 or x is null;
    create macro top() as (select max(n) from gold.t);
    create macro above(x) as (select count(*) from gold.t as o where o.n > x);
    create macro first(size) as table select n, size from gold.t where n <= size;
    create macro shifted(xs, step) as list_transform(xs, lambda x: x + step);
    create macro one() as 1;
    create macro own(v) as [v + 1 for v in [1, 2]][1] + [i + v for i in [v]][1];
    create macro days(k) as interval (k) day;
    create macro joint() as 'a;b'
"""


def expanded(sql, macros=MACROS):
    tree = parse_select(sql, "model.sql", list(find_macros(macros, MONEY)))
    return Query(tree, {"gold.t": whole("gold.t", {})}).as_written()


@pytest.mark.parametrize(
    "sql",
    [
        "select dollars(n + 50) * 2, -dollars(-n), 10 / dollars(n), vat(), joint() from gold.t",
        "select gross(n), gross(n, rate := 1), GROSS(gross(n)), safe_divide(n, n - 1) from gold.t",
        "select less(b, a), less(a, less(b, 1)), 5 - less(a, b) from (select n as a, 7 as b from gold.t)",
        "select total(n) + total(dollars(n)) from gold.t where not is_big(n) and n > 1",
        "select top() - n, above(t.n) from gold.t as t",
        "select f.*, n from first(2) as f",
        "select shifted([1, 2], n), own(n + 10), date '2024-01-31' + days(n) from gold.t",
        "select n from gold.t order by one() desc, n limit 1",
        "with less(dollars) as (select 1) select dollars, 'vat()' from less",
    ],
)
def test_a_call_gives_what_duckdbs_own_macro_would(sql):
    own, plain = duckdb.connect(), duckdb.connect()
    for each in (own, plain):
        each.execute("create schema gold; create table gold.t as select unnest([1, 2, 3]) as n")
    own.execute(MACROS)
    assert plain.sql(expanded(sql)).fetchall() == own.sql(sql).fetchall()


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("select dollars(1, 2)", "the macro dollars(cents) takes 1 argument."),
        ("select gross(1, net := 2)", "takes 2 arguments"),
        ("select gross(1, rat := 2)", "Did you mean 'rate'?"),
        ("select first(1)", "gives a table"),
        ("select * from vat()", "gives a value"),
        ("select above(n) from gold.t", "`n` could mean a column of the macro's own"),
        ("select above(o.n) from gold.t as o", "`o.n` could mean"),
        ("select shifted([1], x) from gold.t", "`x` could mean"),
    ],
)
def test_a_wrong_call_is_refused_where_it_is(sql, reason):
    with pytest.raises(ProjectError) as raised:
        expanded(f"\n{sql}")
    assert str(raised.value).startswith("model.sql:2: ")
    assert reason in str(raised.value)


def test_macros_that_double_at_each_step_are_refused_before_they_fill_memory(monkeypatch):
    monkeypatch.setattr("headwater.sql.macros._MOST_CHARACTERS", 2000)
    steps = [f"create macro m{n}() as m{n - 1}() + m{n - 1}();" for n in range(1, 60)]
    with pytest.raises(ProjectError, match="over 2,000 characters"):
        expanded("select m59()", "\n".join(["create macro m0() as 1;", *steps]))


@pytest.mark.parametrize(
    ("macro", "place", "reason"),
    [
        ("create macro cost(x) as\n x + ;", f"{MONEY}:3", "cannot parse"),
        ("create macro cost(x) as\n y + 1;", f"{MONEY}:3", "no parameter 'y'"),
        ("create macro cost(x) as\n rounded(x);", f"{MONEY}:3", "rounded"),
        ("create macro cost(x) as\n x * random();", f"{MONEY}:3", f"called from {ITEMS}:6"),
        ("create macro cost(x) as cost(x);", f"{MONEY}:2", "circle: cost -> cost"),
        ("create macro cost(x) as x; create macro cost(y) as y;", f"{MONEY}:2", "has a macro cost too"),
        ("create macro cost(x) x;", f"{MONEY}:2", "write a macro like"),
        ("create macro cost(x) as lower(x);", f"{MONEY}:2", f"explicit type casts. It is called from {ITEMS}:6."),
    ],
)
def test_a_mistake_is_reported_in_the_file_that_has_it(shop, macro, place, reason):
    shop.write(MONEY, f"create macro one() as 1;\n{macro}")
    shop.edit(ITEMS, "shop, price from", "shop, cost(price) as price from")
    [problem] = check_project(shop.project, shop.project.profile("local")).problems
    assert f"{problem.path}:{problem.line}" == place
    assert reason in problem.message
    assert GOLD in shop.project.units


def test_an_edit_rebuilds_only_the_models_that_call_it_and_lineage_sees_through_it(stocked):
    stocked.write(MONEY, "create macro rate() as 2;\ncreate macro cost(x) as x * rate();\ncreate macro idle() as 1;")
    stocked.edit(ITEMS, "shop, price from", "shop, cost(price) as price from")
    stocked.edit(ITEMS, "price < 1000", "price < 500 * rate()")
    stocked.run()
    [price] = [each for each in read_catalog(stocked.project)["silver.items"].columns if each.name == "price"]
    assert price.sources == ["bronze.items.price"]

    stocked.edit(MONEY, "idle() as 1", "idle() as 2")
    stocked.edit(MONEY, "create macro rate", "-- Doubled.\ncreate macro rate")
    assert stocked.states()[SILVER] == "fresh"
    stocked.edit(MONEY, "as 2;\ncreate macro cost", "as 10;\ncreate macro cost")
    results = stocked.run()
    assert "unchanged" in results[SILVER, "shops"].message
    assert stocked.served_shops()["south"] == {"plum": 30}
    story = stocked.command("why", "silver.items", "item=plum").stdout
    assert f"an edit of {MONEY}" in story
    assert "+create macro rate() as 10" in story
