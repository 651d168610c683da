"""Each probe must give DuckDB's answer on every other engine, and what is outside the subset is refused."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from headwater.engines.duckdb.engine import DuckDB
from headwater.errors import ProjectError
from headwater.ledger import schema
from headwater.project.models.model import parse_model
from headwater.project.settings import DuckDBFile
from headwater.reports.check import advice, check_project, in_each_dialect
from headwater.sql.dialects.translate import translate
from headwater.sql.parsing import parse_select
from headwater.sql.query import Query, rows_of, whole
from headwater.tables.binding import bind_model
from tests.backends import SERVERS, WAREHOUSES, ledger_on, on, warehouse_on
from tests.contracts.samples import as_arrow
from tests.workspace import Workspace

COLUMNS = {
    "id": "integer",
    "n": "integer",
    "x": "double",
    "m": "decimal(9,2)",
    "s": "text",
    "d": "date",
    "b": "boolean",
    "t": "timestamp",
    "u": "text",
    "v": "text",
    "j": "json",
}
ROWS = [
    (1, 1, 2.5, Decimal("2.50"), "GBp", date(2023, 12, 31), True),
    (2, 2, 3.5, Decimal("-2.50"), "GBP", date(2024, 1, 1), False),
    (3, 2, -2.5, Decimal("1.25"), "東京 é", date(2024, 2, 29), None),
    (4, None, None, None, None, None, True),
    (5, -7, 1000.0, Decimal("10.00"), " a%b ", date(1899, 5, 7), False),
    (6, 10, 0.126, Decimal("0.01"), "", date(2024, 11, 30), True),
]
TIMES = [
    "2024-01-31 23:59:59.9",
    "2024-02-01",
    "2024-02-29 12:30:45.5",
    None,
    "1899-05-07 06:07:08",
    "2023-03-31 00:01",
]
TEXTS = ["a😀b😀", "e\u0301é", "ends  ", None, "東京", ""]
SPELLED = [" -12 ", "2.5", "2024-02-29", None, "n/a,,x\ny", "2023-02-29"]
DOCUMENTS = [
    '{"a": "x\\u00e9\\n", "n": 1.50, "b": {"c": [7, true]}}',
    '{"a": null, "n": -3, "b": {"c": [], "n": "n", "b": 2}}',
    '{"a": "", "n": 100.0, "b": 1}',
    None,
    "[1]",
    '{"a": false, "n": 0.001, "b": {"c": {"0": 1}}}',
]
ROWS = [
    (*row, at and datetime.fromisoformat(at), *texts)
    for row, at, *texts in zip(ROWS, TIMES, TEXTS, SPELLED, DOCUMENTS, strict=True)
]
EXPRESSIONS = [
    "n / 4", "m / 3", "1 / 3", "n % 3", "-n * 2 + 1", "n - (id - 1)", "m * 1.1", "abs(x)", "sign(x)",
    "floor(n) / 2", "upper(trim(lower(s || 'X')))", "min(case when b then 'a' else 'B' end) over ()",
    "floor(x)", "ceil(m)", "power(id, -1)", "id ** 0.5", "sqrt(id)", "exp(ln(id))", "log(id * 10)", "log(2, id)",
    "round(x)", "round(x, 2)", "round(x, -1)", "round(m)", "round(m, 1)", "round(n / 4, 1)",
    "cast(x as bigint)", "cast(m as integer)", "cast(floor(x) as bigint)", "cast(n as double)", "cast(b as integer)",
    "cast(n as boolean)", "cast(x as decimal(9, 1))", "cast(n as text)", "cast(d as varchar)", "cast(d as timestamp)",
    "greatest(n, 2)", "least(x, n, 1)", "greatest(d, date '2024-01-15')", "coalesce(n, x, 0)", "nullif(n, 2)",
    "n > 1", "not b", "b and n > 1", "b or null", "b is not true", "b is false", "(n > 1) is not true", "b = (n > 1)",
    "n is distinct from 2", "s is not distinct from null", "n in (1, 2)", "n not between 1 and 2", "true",
    "if(b, 'yes', 'no')", "case when b then n > 1 else false end", "case n when 1 then 'é' when 2 then s end",
    "coalesce(b, n is null)", "s = 'GBP'", "s < 'a'", "s like 'GBp%'", "s not like '%B_'", "'a' = 'A'",
    "concat(s, '·', n, d)", "s || '東' || n", "upper(s)", "lower(s)", "trim(s)", "replace(s, 'p', 'x')",
    "'it''s \\ %s ?'",
    "year(d)", "month(d) * 100 + day(d)", "quarter(d)", "extract(year from d)", "make_date(2024, id, 1)",
    "d - date '2024-01-01'", "d + 30", "d - 1", "d - interval 3 day", "date_diff('day', date '2024-01-01', d)",
    "date_diff('month', date '2023-12-31', d)", "date_diff('quarter', d, date '2024-04-01')",
    "date_diff('year', d, date '2024-01-01')", "date_trunc('week', d)", "date_trunc('month', d)",
    "date_trunc('quarter', d)", "cast(date_trunc('year', d) as date)",
    "t + interval 90 minute", "t - interval '36 hours'", "t + interval 45 second", "t - interval 2 week",
    "t + interval 1 month", "t - interval 1 year", "t + interval 1 quarter", "t - interval (n + 1) day",
    "d + interval '3' month", "d + interval 5 hour", "t + interval 1 day - interval '-1' second",
    "date_diff('hour', timestamp '2024-01-31 23:30:00', t)", "date_diff('minute', t, timestamp '2024-02-01 00:00:30')",
    "date_diff('second', t, date '2024-02-01')", "date_diff('hours', d, t)", "date_diff('day', t, d)",
    "hour(t) * 10000 + minute(t) * 100 + second(t)", "extract(hour from t)", "date_part('minute', t)", "hour(d)",
    "year(t) * 100 + month(t)", "dayofweek(t)", "isodow(d)", "extract(dow from d)", "date_trunc('hour', t)",
    "date_trunc('minute', t)", "date_trunc('second', t)", "date_trunc('day', t)", "cast(t as date)",
    "length(s)", "length(u)", "substring(u, 2, 2)", "substr(u, 3)", "substring(s from 2 for 1)", "substring(u, 9, 0)",
    "left(u, 2)", "left(s, 0)", "left(s, 3) = 'GBp'", "upper(substring(u, 1, 2)) || left(s, 1)", "length(left(u, 5))",
    "cast(x * 0 + 1.005 as decimal(18, 2))", "cast(x / 20 as decimal(9, 2))", "cast(x * -0.406 as decimal(9, 2))",
    "cast(x as decimal(9, 0))", "round(x * 0 + 0.49999999999999994e0)",
    "round(x * 0 + 2.675e0, 2)", "round(x * 0 - 0.015e0, 2)", "round(x * 0 + 1.45e0, 1)", "round(x * 0 + 8.345e0, 2)",
    "round(x * 0 - 0.125e0, 2)", "round(x * 0 + 25, -1)",
    "cast(x * 0 + 4503599627370497 as bigint)",
    "upper(s || 'ß')", "lower(s || 'İ ΟΔΟΣ')", "d < '2024-01-15'", "t >= '2024-02-01 00:00:00'",
    "avg(n) over ()", "avg(m) over ()", "sum(n) over (order by id)", "count(n) over (order by d)",
    "row_number() over (order by n, id)", "rank() over (order by n desc)", "dense_rank() over (order by s nulls first)",
    "lag(x, 2, 0) over (order by d, id)", "lead(s) over (partition by b order by id)",
    "first_value(n) over (order by x desc)", "max(s) over ()", "stddev_samp(n) over ()",
    "replace(s, '', 'x')", "replace(u, left(s, 0), 'x')", "t > '2024-02-01T00:00'", "coalesce(d, '2020-01-01')",
    "t + interval 1 second > timestamp '2024-02-29 12:30:46.499999'", "d between '2024-01-01' and '2024-02-01'",
    "avg(x) over (order by id rows between 1 preceding and current row)", "'dir' || sign(x)", "'dir' || sign(m)",
    "case d when date '2024-01-01' then '2024-02-01 17:30' end", "case d when '2024-01-01' then 1 else 0 end",
]  # fmt: skip
QUERIES = [
    "select n as id, avg(id) as mean, count(*) filter (where b) as kept from gold.t group by n",
    "select count(distinct s) as id, sum(distinct n) as total, stddev(x) as spread, min(d) as first from gold.t",
    "select n / 2 as id, count(*) as size from gold.t group by n / 2 having count(*) > 0",
    "select id, n * 2 as twice, twice + 1 as odd from gold.t",
    "select id, a.n, z.x from gold.t as a inner join gold.t as z using (id) where z.b",
    "select a.id, z.id as other from gold.t as a left join gold.t as z on a.d < z.d and z.b",
    "select id, sum(n) over w as total from gold.t window w as (order by id)",
    "select id, n from gold.t qualify row_number() over (partition by n order by id desc) = 1",
    "select distinct n as id, rank() over (order by n) as place from gold.t qualify place < 4",
    "select id, n from gold.t order by n, id limit 5",
    "with a as (select id, s from gold.t order by s) select * from a where id in (select n from gold.t)",
    "(select s as id from gold.t union select 'gbp') except select 'GBP'",
    "select v.id, v.k from (values (1, 'a'), (2, 'A')) as v (id, k) where v.k = 'a'",
    "select ID as Id, (select max(x) from gold.t) as Top from GOLD.T",
    "select n as id, 'all' as kind, n + 1 as next, next * 2 as twice, sum(x) as total from gold.t group by all",
    "select count(*) as id from gold.t group by all",
    "select id, count(*) over (partition by abs(x) * 0) as zeros, count(*) over (partition by abs(x)) as n from gold.t",
    "select id from gold.t as t where not exists (select 1 from gold.t as z where z.n = t.n and z.id > t.id)",
    "select n.n as id, sum(n.id) as t from gold.t as n group by n.n having sum(n.id) > 1",
]
NOT_ON_SQL_SERVER = [
    *(f"select id, {each} as v from gold.t" for each in [
        "md5(s)", "split_part(v, ',', 1)", "split_part(v, ',', 3)", "split_part(v, '-0', 2)", "split_part(s, '%', 9)",
        r"regexp_matches(v, '^\s*-?\d+')", "regexp_matches(v, 'x.y|2.5')", r"regexp_matches(s, '^\w+ ?\w*$')",
        "regexp_full_match(s, 'G|GB.')", "v ~ '[^,]{2,3}'", r"regexp_extract(v, '\d+')", "regexp_extract(u, '.(.)', 1)",
        r"regexp_extract(v, '(\d+)-(\d*)', 2)", r"regexp_replace(v, '(\d)(\d)', '\2&\1', 'g')",
        "regexp_matches(s || '\n', 'p$')", r"regexp_matches(u, '^\w+$')", r"regexp_replace(v, '(2)', '\10$', 'g')",
        "regexp_replace(v, '^[ 2]+', '')", "try_cast(v as date)", "try_cast(s as bigint)",
        *(f"try_cast(case when id <> 3 then v end as {kind})" for kind in ("integer", "double", "decimal(9, 2)")),
        "case when id < 3 then cast(v as bigint) end",
        "j ->> 'a'", "j ->> '$.n'", "j -> 'b' -> 'c' ->> 0", "json_extract_string(j, '$.b.c[1]')",
        "cast(j ->> 'n' as double)", "cast(j ->> 'n' as decimal(9, 2))",
    ]),
    "select b as id, arg_max(s, id) as last, arg_min(id, x) as least, max_by(n, d) as newest from gold.t group by b",
    "select id, unnest(string_split(v, ',')) as part from gold.t",
    "select t.id, upper(p.part) as part from gold.t as t, unnest(string_split(t.s, 'B')) as p (part)",
]  # fmt: skip


def load(warehouse):
    with warehouse.transaction() as db:
        for name in schema.SCHEMAS:
            db.create_schema(name)
        db.create_table("gold.t", COLUMNS)
        db.insert_arrow("gold.t", COLUMNS, as_arrow(ROWS, COLUMNS).to_reader())

    def answer(model, columns):
        with warehouse.transaction() as db:
            db.create_table("pending.answer", columns)
            db.insert_query("pending.answer", columns, Query(model.query, {"gold.t": whole("gold.t", COLUMNS)}))
            assert db.not_pushed_down == []
            return [tuple(each.values()) for each in db.records(rows_of(whole("pending.answer", columns)))]

    return answer


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    warehouse = DuckDB(tmp_path_factory.mktemp("reference"), DuckDBFile(engine="duckdb", path="reference.duckdb"))
    with warehouse.session():
        yield load(warehouse)


@pytest.fixture(scope="module", params=on(*SERVERS, "analyzer", *{"trino"} & set(WAREHOUSES)))
def answer(request, tmp_path_factory):
    if request.param == "analyzer":
        from tests.standins.analyzer import run_on_analyzer

        yield lambda model, columns: run_on_analyzer(model.query, {"gold.t": (COLUMNS, ROWS)}, columns)
        return
    with (
        pytest.MonkeyPatch.context() as patch,
        warehouse_on(request.param, request, patch) as settings,
        ledger_on(request.param, request, patch) as ledger,
    ):
        workspace = Workspace(tmp_path_factory.mktemp("probes"))
        workspace.use(warehouse=settings, ledger=ledger)
        warehouse = workspace.warehouse
        with warehouse.session():
            yield load(warehouse)


def comparable(rows):
    """A decimal's trailing zeros, a double's last digits and the sign of a zero are no difference."""

    def plain(value):
        return float(f"{value:.12g}") + 0.0 if isinstance(value, float | Decimal) else value

    return sorted(repr(list(map(plain, row))) for row in rows)


@pytest.mark.parametrize(
    "sql", [*(f"select id, {each} as v from gold.t" for each in EXPRESSIONS), *QUERIES, *NOT_ON_SQL_SERVER]
)
def test_a_probe_gives_duckdbs_answer(reference, answer, sql, request):
    if sql in NOT_ON_SQL_SERVER and request.node.callspec.params["answer"] == "sqlserver":
        pytest.skip("the embedded engine runs it there")
    key = "Id" if "as Id" in sql else "id"
    model = parse_model("include/sql/x/marts/probe.sql", f"/* key: [{key}] */ {sql}")
    columns = bind_model(model, {"gold.t": COLUMNS})
    expected = reference(model, columns)
    assert expected
    assert comparable(answer(model, columns)) == comparable(expected)


@pytest.mark.parametrize(
    ("expression", "rest", "reason"),
    [
        ("last_value(price ignore nulls) over (order by item)", "", "Fill forward with"),
        ("median(price) over ()", "", "is not portable. Number the rows"),
        ("arg_max(shop, price) over ()", "", "Use `qualify"),
        ("arg_max_null(shop, price)", " group by 1, 2, 3", "Use `qualify"),
        ("regexp_extract(shop, 'x', 0, 'i')", "", "with no options"),
        ("sha256(shop)", "", "`sha256(shop)` is not portable."),
        ("regexp_matches(shop, '\\bx')", "", "a portable pattern is a literal"),
        ("regexp_matches(shop, 'x', 'i')", "", "with no options"),
        ("regexp_replace(shop, 'x', 'y')", "", "replace every match"),
        ("regexp_replace(shop, 'x*', 'y', 'g')", "", "a match that is empty"),
        ("split_part(shop, ',', -1)", "", "counted from 1"),
        ("try_cast(price as bigint)", "", "only from a column of text"),
        ("shop ->> 'a'", "", "a column of the type json"),
        ("date '2024-01-31' < 'today'", "", "only as a literal like"),
        ("cast('01/02/2024' as date)", "", "only as a literal like"),
        ("substring(shop, -2)", "", "from a fixed place"),
        ("left(shop, -1)", "", "not negative"),
        ("cast(price as text)", "", "engines differ in casting double to text"),
        ("cast(shop as boolean)", "", "engines differ in casting text to boolean"),
        ("cast(price as real)", "", "cast to text, bigint"),
        ("concat(shop, price)", "", "spell only text, integers and dates alike"),
        ("price % 2", "", "only between integers"),
        ("max(price > 1) over ()", "", "not a boolean"),
        ("shop like '[a]%'", "", "`like` pattern"),
        ("date '2024-01-31' + interval '1.5 months'", "", "a whole number of one unit"),
        ("date_diff('week', date '2024-01-01', date '2024-02-01')", "", "not in weeks"),
        ("sum(price) over (order by price range between 1 preceding and current row)", "", "only `rows between`"),
        ("1", " asof join (select 1 as p) as o on price >= o.p", "asof joins are not portable"),
        ("cast(price as decimal(18, 4)) * 1.005", "", "cut a product of decimals"),
        ("cast(timestamp '2024-01-31 17:30:00' as timestamp(3))", "", "cutting a time"),
        ("cast(price as decimal(38, 12))", "", "more than 9 places"),
        ("lag(length(item), 1, 0.5) over (order by item)", "", "a default of its column's type"),
        ("row_number() over ()", "", "needs an `order by`"),
        ("sum(price) over (order by shop)", "", "ordered by text"),
        ("max((select 1)) over ()", "", "subquery inside an aggregate"),
        ("'tag'", " group by 1, 2, 3, 4", "leave constants out"),
        ("1", " qualify rank() over (order by price) = 1 order by price + 1", "in an outer query"),
        ("(select 1)", " group by all", "name the columns to group by"),
        ("1", " limit 5", "`limit` needs an `order by`"),
    ],
)
def test_what_is_outside_the_subset_is_named_with_its_line(expression, rest, reason):
    sql = f"select item, shop, price,\n{expression} as v from gold.items{rest}"
    items = whole("gold.items", {"item": "text", "shop": "text", "price": "double"})
    with pytest.raises(ProjectError) as raised:
        translate(Query(parse_select(sql, "m.sql"), {"gold.items": items}, "m.sql"), "bigquery")
    [problem] = raised.value.problems
    assert (problem.path, reason in problem.message) == ("m.sql", True)
    assert problem.line == 2 or rest


def test_every_shipped_model_and_check_is_pushed_down_to_bigquery(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.use(warehouse={"engine": "bigquery", "location": "EU"}, ledger={"engine": "postgres", "connection": "x"})
    checked = check_project(workspace.project, workspace.project.profile("local"))
    assert (len(checked.project.models) > 50, advice(checked)) == (True, [])


@pytest.mark.parametrize("engine", on("postgres"))
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("try_cast(shop as bigint)", 1000),
        ("cast('[1e3]' || left(shop, 0) as json) ->> 0", "1000.0"),
        ("""cast('{"a": "first", "a": "last"}' || left(shop, 0) as json) ->> 'a'""", "first"),
        ("""cast('{"a": {"b": "first"}, "a": {"b": "last"}}' || left(shop, 0) as json) ->> '$.a.b'""", "first"),
    ],
)
def test_a_spelling_that_only_duckdb_reads_is_left_to_it(shop, expression, expected):
    shop.write("include/sql/shop/silver/odd.sql", f"/* key: [item] */ select item, {expression} as v from bronze.items")
    shop.stock("apple,1_000,1")
    assert "embedded engine" in shop.run()["transform_shop_silver", "odd"].message
    assert shop.rows("select v from silver.odd") == [(expected,)]


def test_a_model_is_shown_in_each_dialect(shop):
    shop.edit("include/sql/shop/silver/items.sql", "price from", "price, shop = 'é' as is_odd from")
    checked = check_project(shop.project, shop.project.profile("local"))
    shown = in_each_dialect(checked, "silver.items")
    assert list(shown) == ["duckdb", "postgres", "sqlserver", "bigquery", "trino"]
    assert "N'é'" in shown["sqlserver"]
