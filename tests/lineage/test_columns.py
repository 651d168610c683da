"""Column lineage, from SQL alone."""

import json

import pytest

from headwater.errors import UsageError
from headwater.lineage.catalog import read_catalog
from headwater.lineage.graph import related_to
from headwater.sql.column_lineage import lineage_of
from headwater.sql.parsing import parse_select
from tests.workspace import GOLD, Workspace

INPUTS = {"bronze.t": dict.fromkeys("abc", "integer"), "bronze.u": dict.fromkeys("ad", "integer")}


@pytest.mark.parametrize(
    ("sql", "of_x", "is_copy", "of_rows"),
    [
        ("select b as x from bronze.t where c > 0", "t.b", True, "t.c"),
        ("select b + d as x from bronze.t join bronze.u using (a)", "t.b u.d", False, "t.a u.a"),
        ("with s as (select * from bronze.t) select s.c as x from s", "t.c", True, ""),
        ("select sum(b) as x from bronze.t group by a having min(c) > 0", "t.b", False, "t.a t.c"),
        ("select count(*) as x from bronze.t", "", False, ""),
        ("select lag(b) over (partition by a order by c) as x from bronze.t", "t.a t.b t.c", False, ""),
        ("select b as x from bronze.t qualify row_number() over (order by c) = 1", "t.b", True, "t.c"),
        ("select b as x from bronze.t union all select d from bronze.u", "t.b u.d", True, ""),
        ("select b as x from bronze.t except select d from bronze.u", "t.b", True, "t.b u.d"),
        ("select distinct b as x from bronze.t", "t.b", True, "t.b"),
        ("select b as x from bronze.t order by c limit 1", "t.b", True, "t.c"),
        ("select (select max(d) from bronze.u where u.a = t.a) as x from bronze.t", "t.a u.a u.d", False, ""),
        ("select b as x from bronze.t where a in (select d from bronze.u)", "t.b", True, "t.a u.d"),
    ],
)
def test_a_column_has_its_sources_and_a_table_those_that_decide_its_rows(sql, of_x, is_copy, of_rows):
    found = lineage_of(parse_select(sql, "model.sql"), {"x": "integer"}, INPUTS)
    names = [sorted(name.removeprefix("bronze.") for name in each) for each in (found.columns["x"].sources, found.rows)]
    assert (names, found.columns["x"].is_copy) == ([of_x.split(), of_rows.split()], is_copy)


def test_a_column_is_followed_from_its_source_to_the_served_fields(shop):
    found = json.loads(shop.command("lineage", "bronze.items.price", "--json").stdout)
    assert sorted(found["served"]) == ["shops/items/price", "shops/total"]
    assert found["decides_rows_of"] == ["shops"], "a price of 0 holds a shop"
    catalog = read_catalog(shop.project)
    assert list(related_to(catalog, "shops/total").upstream) == [
        "shops/total",
        "marts.fronts.total",
        "gold.shops.total",
        "silver.items.price",
        "bronze.items.price",
    ]
    with pytest.raises(UsageError, match=r"gold\.items\.price"):
        related_to(catalog, "gold.items.prize")


def test_a_straight_copy_inherits_its_description_and_prose_rebuilds_nothing(stocked):
    stocked.edit("include/sources/shop.yaml", "min: 0}", "min: 0, description: In euros.}")
    stocked.edit(
        "include/sql/shop/gold/shops.sql", "key: [shop]", "{key: [shop], owner: ann, columns: {total: Summed.}}"
    )
    stocked.write("include/sql/shop/gold/_layer.yaml", "{owner: finance, tags: [daily]}")
    catalog = read_catalog(stocked.project)
    described = {each.full_name: each.description for entry in catalog.values() for each in entry.columns}
    assert [described[name] for name in ("shops/items/price", "shops/total", "gold.shops.is_held")] == [
        "In euros.",
        "Summed.",
        "",
    ]
    assert [catalog[name].owner for name in ("gold.shops", "gold.items")] == ["ann", "finance"]
    assert "daily" in stocked.project.unit(GOLD).tags
    assert set(stocked.states().values()) == {"fresh"}

    stocked.edit("include/sql/shop/gold/shops.sql", "{total:", "{totl:")
    assert "Did you mean 'total'" in stocked.command("check").stderr


@pytest.mark.long
def test_every_shipped_column_is_described(tmp_path):
    catalog = read_catalog(Workspace(tmp_path).project)
    assert [each.full_name for entry in catalog.values() for each in entry.columns if not each.description] == []
    assert all(entry.columns for entry in catalog.values())
