"""What is known of a dbt project without running dbt."""

import pytest

from headwater.reports.check import check_project
from tests.workspace import GOLD, SERVE, SILVER

UNIT, PROPERTIES = "include/dbt/shop.yaml", "include/dbt/shop/models/properties.yml"


def problems(shop):
    return "\n".join(map(str, check_project(shop.project, shop.project.profile("local")).problems))


def test_it_is_woken_by_what_its_sources_name_and_its_outputs_can_be_read(declared):
    assert problems(declared) == ""
    assert declared.project.unit(GOLD).inputs == ("silver.items",)
    assert [each.name for each in declared.project.with_downstream([SILVER])] == [SILVER, GOLD, SERVE]

    declared.write(
        "include/dbt/shop/models/more/more.yaml",
        """
        shared: &layer {schema: Silver}
        sources:
          - {<<: *layer, name: counted, tables: [name: shops]}
          - {name: crm, tables: [name: people]}
        """,
    )
    assert declared.project.unit(GOLD).inputs == ("silver.items", "silver.shops")
    declared.edit(UNIT, "outputs:", "sources: [counted]\noutputs:")
    assert declared.project.unit(GOLD).inputs == ("silver.shops",)


def test_its_code_is_what_people_write(declared):
    before = declared.project.unit(GOLD).code_hash
    for path in ("target/run/items.sql", "logs/a.csv", ".user.yml", "env/pyvenv.cfg", "env/a.py"):
        declared.write(f"include/dbt/shop/{path}", "x")
    assert declared.project.unit(GOLD).code_hash == before
    declared.write("include/dbt/shop/macros/cents.sql", "x")
    assert declared.project.unit(GOLD).code_hash != before


@pytest.mark.parametrize(
    ("path", "old", "new", "message"),
    [
        (PROPERTIES, "identifier: items", "identifier: itms", "properties.yml:5: unknown table 'silver.itms'. Did you"),
        (PROPERTIES, "}}silver", "}}{{ var(1) }}", "only dbt can tell the schema of silver"),
        (UNIT, "dbt/shop", "dbt/shp", "shop.yaml:1: there is no include/dbt/shp/dbt_project.yml"),
        (UNIT, "key: [item]", "key: [itm]", "shop.yaml:4: unknown column 'itm'"),
        (UNIT, ", total: double", "", "marts/fronts.sql:2"),
        (UNIT, "outputs:", "sources: [slver]\noutputs:", "unknown source 'slver'. Did you mean 'silver'?"),
        (UNIT, "outputs:", "layer: silver\noutputs:", f"there already is a DAG {SILVER}"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_layers_above_running(declared, path, old, new, message):
    declared.edit(path, old, new)
    assert message in problems(declared)
    assert SILVER in declared.project.units


def test_a_circle_through_dbt_is_found(declared):
    declared.write("include/sql/other/gold/again.sql", "/* key: [item] */ select item from gold.items")
    declared.write("include/dbt/shop/models/more.yml", "sources: [{name: gold, tables: [name: again]}]")
    assert "read each other in a circle" in problems(declared)


def test_a_missing_dbt_is_named(declared):
    assert "shop.yaml:2: cannot run '${DBT}'" in str(declared.attempt()[GOLD, "dbt_build"])


def test_it_may_read_bronze(declared):
    declared.write("include/dbt/shop/models/raw.yml", "sources: [{name: raw, schema: bronze, tables: [name: items]}]")
    assert problems(declared) == ""
    assert declared.project.unit(GOLD).inputs == ("bronze.items", "silver.items")


def test_it_depends_on_the_day_if_it_names_the_clock_or_says_so(declared):
    assert not declared.project.unit(GOLD).reads_day
    declared.write("include/dbt/shop/models/ages.sql", "select {{ dbt.current_timestamp() }} as at")
    assert declared.project.unit(GOLD).reads_day
    declared.edit(UNIT, "outputs:", "depends_on_day: false\noutputs:")
    assert not declared.project.unit(GOLD).reads_day
