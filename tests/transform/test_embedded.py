"""All of DuckDB's SQL gives the same rows on every warehouse."""

from datetime import date, datetime

import duckdb
import pytest

from headwater.errors import DataError, ProjectError
from headwater.reports.check import advice, check_project
from headwater.sql.parsing import parse_select
from tests.workspace import SERVE, SILVER

FOLDER = "include/sql/shop/silver"
MODELS = {
    "parts": (
        "select item, split_part(shop, 'r', 1) as a, try_cast(item as integer) as b, md5(item)[:4] as c, "
        "regexp_extract(item, 'p+') as d, json_object('x', price) ->> 'x' as e from bronze.items",
        [("apple", "no", None, "1f38", "pp", "1.5"), ("pear", "no", None, "8893", "p", "2.0")],
    ),
    "calendar": (
        "select d::date as item from generate_series(date '2024-02-28', date '2024-02-29', interval 1 day) as g (d)",
        [(date(2024, 2, 28),), (date(2024, 2, 29),)],
    ),
    "letters": (
        "select l as item, count(*) as n from bronze.items, unnest(split(item, '')) u (l) where l > 'l' group by all",
        [("p", 3), ("r", 1)],
    ),
    "wide": (
        "pivot (select shop as item, item as k, price from bronze.items) on k in ('pear', 'fig') using sum(price)",
        [("north", 2, None)],
    ),
    "moments": ("select 1 as item, to_timestamp(86400) as moment", [(1, datetime.fromisoformat("1970-01-02"))]),
    "dearer": (
        "select item, (select count(*) from bronze.items as o where o.price > i.price) as n from bronze.items as i",
        [("apple", 1), ("pear", 0)],
    ),
    # It is within the subset, and PostgreSQL does not compare text with a number.
    "loose": ("select item from bronze.items where cast(length(item) as text) = 4", [("pear",)]),
}


@pytest.mark.every_engine
def test_sql_that_a_warehouse_lacks_is_built_in_the_embedded_engine(shop, engine):
    shop.stock("apple,north,1.5", "pear,north,2")
    for name, (sql, _) in MODELS.items():
        shop.write(f"{FOLDER}/staging/{name}.sql", f"/* key: [item] */\n{sql}")
    results = shop.run()
    for name, (_, rows) in MODELS.items():
        assert sorted(shop.rows(f"select * from silver.{name}")) == rows
    said = f"embedded engine for {FOLDER}/staging/parts.sql:2: `md5(item)[:4]` is not portable"
    assert (said in results[SILVER, "parts"].message) == (engine != "duckdb")
    assert "embedded" not in results[SILVER, "items"].message
    if engine == "postgres":
        assert "once for each row" in results[SILVER, "dearer"].message
        assert "since the warehouse failed on its SQL" in results[SILVER, "loose"].message


@pytest.mark.every_engine
@pytest.mark.long
def test_such_a_model_is_built_in_part_and_checked_in_such_sql(shop):
    shop.write(
        f"{FOLDER}/lists.sql",
        """
        /*
        key: [shop]
        incremental: {by: [shop]}
        checks:
          - expect: not regexp_matches(names, '[0-9]')
        */
        select shop, string_agg(item, ' ' order by item) as names from bronze.items group by shop
        """,
    )
    shop.stock("apple,north,1.5", "plum,south,3")
    shop.run()
    shop.stock("fig,north,1")
    assert "built 1 value of shop" in shop.run()[SILVER, "lists"].message
    shop.stock("7up,south,1")
    assert "names=7up plum" in str(shop.attempt()[SILVER, "lists"])
    assert sorted(shop.rows("select * from silver.lists")) == [("north", "apple fig"), ("south", "plum")]
    assert "7up plum" in shop.command("failing", "silver.lists").stdout


@pytest.mark.every_engine
@pytest.mark.parametrize("expression", ["1 / price", "least(price / price, 5)"])
def test_division_by_zero_is_the_same_error_on_every_engine(shop, expression):
    shop.write(f"{FOLDER}/ratios.sql", f"/* key: [item] */ select item, {expression} as ratio from bronze.items")
    shop.stock("apple,north,0")
    error = shop.attempt()[SILVER, "ratios"]
    assert isinstance(error, DataError)
    assert "Division by zero" in str(error)
    assert str(error).endswith("write x / nullif(y, 0).")


def test_check_says_which_models_are_built_there_and_why(shop):
    shop.write(f"{FOLDER}/hashed.sql", "/* key: [item] */\nselect item,\n  sha256(item) as hash from bronze.items")
    shop.edit(f"{FOLDER}/items.sql", "price < 1000", "item ilike 'a%'")
    checked = check_project(shop.project, shop.project.profile("local"))
    where = "in the embedded engine, and not on bigquery, in the profile 'gcp'"
    assert checked.problems == []
    model, check = advice(checked)
    assert model == f"silver.hashed is built {where}: {FOLDER}/hashed.sql:3: `sha256(item)` is not portable."
    assert check.startswith(f"A check of silver.items runs {where}: {FOLDER}/items.sql:4: `item ILIKE 'a%'`")
    assert SERVE in checked.project.units


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("pivot bronze.items on shop using sum(price)", "List them"),
        ("select * from (pivot bronze.items on shop in ('a'), item using sum(price))", "List them"),
        ("select * from bronze.items pivot (sum(price) for shop in (select 'a'))", "List them"),
        ("select * from read_csv('a.csv')", "cannot read"),
        ("select * from bronze.items, lateral read_text(item)", "cannot read"),
        ("select * from query_table('bronze.items')", "cannot read"),
        ("select age(date '2020-01-01')", "Use current_date"),
    ],
)
def test_what_depends_on_more_than_its_inputs_is_refused(sql, reason):
    with pytest.raises(ProjectError, match=reason):
        parse_select(sql, "x.sql")


def test_each_function_that_duckdb_calls_volatile_is_refused():
    harmless = {"error", "sleep_ms", "stats", "vector_type", "write_log"}
    listed = duckdb.sql("select distinct function_name from duckdb_functions() where stability = 'VOLATILE'")
    names = {name for (name,) in listed.fetchall()} - harmless
    assert "random" in names
    for name in names:
        with pytest.raises(ProjectError, match="depends on chance"):
            parse_select(f"select {name}()", "x.sql")


def test_duckdb_runs_a_model_and_its_checks_as_they_were_written(shop):
    """sqlglot would write each of these back with another meaning."""
    shop.write(
        path := f"{FOLDER}/filled.sql",
        """
        /*
        key: [item]
        checks:
          - expect: jaro_winkler_similarity(item, upper(item)) < 1
          - sql: select 1 from silver.filled where regexp_replace(item, '.', '', 'l') <> item;
        */
        select bronze.items.item, last(price) over (order by item) as price, 'é' as "current_date" -- the end
        from Bronze."items"; -- and after it
        """,
    )
    shop.stock("apple,north,1.5", "pear,north,")
    shop.run()
    shop.edit(path, "last(price)", "last(price ignore nulls)")
    shop.run()
    assert shop.rows("select * from silver.filled order by item") == [("apple", 1.5, "é"), ("pear", 1.5, "é")]
