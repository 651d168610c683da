import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from headwater.errors import ProjectError, UsageError
from headwater.orchestration.rendering.dag_files import write_dags
from headwater.project.schemas import schemas
from headwater.reports.check import check_project
from tests.workspace import GOLD, INGEST, SERVE, SILVER, Workspace

SOURCE = "include/sources/shop.yaml"
ITEMS = "include/sql/shop/silver/items.sql"
PUBLICATION = "include/publications/shop.yaml"


def problems(workspace):
    project = workspace.project
    return [str(each) for each in check_project(project, project.profile("local")).problems]


def test_the_shipped_project_has_no_problems(tmp_path):
    assert problems(Workspace(tmp_path)) == []


def test_units_come_upstream_first_with_inputs_read_from_the_sql(shop):
    assert [(name, unit.inputs) for name, unit in shop.project.units.items()] == [
        (INGEST, ()),
        (SILVER, ("bronze.items",)),
        (GOLD, ("silver.items", "silver.shops")),
        (SERVE, ("gold.items", "gold.shops")),
    ]


def test_models_run_in_parallel_unless_one_reads_another(shop):
    shop.write("include/sql/shop/silver/dear.sql", "/* key: [item] */ select item from silver.items")
    assert shop.project.units[SILVER].tasks == {
        "plan": (),
        "items": ("plan",),
        "shops": ("plan",),
        "dear": ("items",),
        "release": ("shops", "dear"),
    }


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        (SOURCE, "required:", "requierd:", f"{SOURCE}:10: unknown key 'requierd'. Did you mean 'required'?"),
        (SOURCE, "0 * * * *", "hourly", f"{SOURCE}:3: 'hourly' is not a cron schedule."),
        (SOURCE, "key: [item]", "key: [itme]", f"{SOURCE}:7: unknown column 'itme'. Did you mean 'item'?"),
        (SOURCE, "    key: [item]\n", "", f"{SOURCE}:5: give the `key` that identifies a row."),
        (SOURCE, "type: files", "type: file", f"{SOURCE}:1: unknown type 'file'. Did you mean 'files'?"),
        (SOURCE, "type: double", "type: dobule", f"{SOURCE}:11: unknown type 'dobule'. Did you mean 'double'?"),
        (SOURCE, "type: double", "type: decimal(9,2)", f'{SOURCE}:11: put the type in quotes here: "decimal(9,2)".'),
        (SOURCE, "min: 0", "maximum: 9", f"{SOURCE}:11: unknown key 'maximum'. Did you mean 'max'?"),
        (SOURCE, "min: 0", "prefix: a", f"{SOURCE}:11: prefix is for text, and this column is double."),
        (SOURCE, "folder: items", "folder: items\n    query: x", f"{SOURCE}:7: `query` is for sql sources"),
        (SOURCE, "type: files", "type: files\nfreshness: 26", f"{SOURCE}:2: '26' is not a length of time."),
        (SOURCE, "type: files", "type: files\nairflow: {pool: slow}", f"{SOURCE}:2: airflow_settings.yaml has no pool"),
        (SOURCE, "type: files", f"type: files\noptions: {'[' * 60}{']' * 60}", f"{SOURCE}: nests deeper than 50"),
        (ITEMS, "price from", f"{'(' * 500}price{')' * 500} from", f"{ITEMS}:6: cannot parse the SQL"),
        (SOURCE, "key: [item]", "key: [item", f"{SOURCE}:8: not valid YAML"),
        (SOURCE, "type: files", "type: files\ntype: files", f"{SOURCE}:2: 'type' is given twice."),
        (SOURCE, "folder: items", "folder: items\n    screen: no.such:thing", f"{SOURCE}:7: cannot import"),
        (ITEMS, "bronze.items", "bronze.itemz", f"{ITEMS}:6: unknown table 'bronze.itemz'. Did you mean"),
        (ITEMS, "bronze.items", "items", f"{ITEMS}:6: cannot read items. Name a table with its layer"),
        (ITEMS, "bronze.items", "read_csv('x.csv')", f"{ITEMS}:6: cannot read READ_CSV"),
        (ITEMS, "bronze.items", "gold.items", f"{ITEMS}:6: silver reads only bronze and silver, not gold.items."),
        (ITEMS, "shop, price from", "shop,\n  prise from", f'{ITEMS}:7: Referenced column "prise" not found'),
        (ITEMS, "price from", "price,\n now() as d from", "now() depends on the clock"),
        (ITEMS, "price from", "price, now() as d from", f"{ITEMS}:6: now() depends on the clock"),
        (ITEMS, "price from", "price, random() as d from", "depends on chance"),
        (ITEMS, "price from", "price, time '12:00' as d from", "column 'd' is time, which not every engine has"),
        (ITEMS, "price from", "price, shop from", "two columns are named 'shop'"),
        (ITEMS, "select item,", "select (item,", f"{ITEMS}:6: cannot parse the SQL"),
        (ITEMS, "bronze.items", "bronze.items; drop table x", f"{ITEMS}: write exactly one SELECT."),
        (ITEMS, "expect: price < 1000", "allowed: {column: price, values: [a]}", f"{ITEMS}:4: 'a' is no value of"),
        (ITEMS, "expect: price < 1000", "range: {column: price, min: 2, max: 1}", f"{ITEMS}:4: no value is both"),
        (
            ITEMS,
            "expect: price < 1000",
            "relationship: {columns: [price], to: silver.shops, to_columns: [shop]}",
            f"{ITEMS}:4: price is double, and silver.shops.shop is text",
        ),
        (ITEMS, "key: [item]", "key: [id]", f"{ITEMS}:2: unknown column 'id'."),
        (ITEMS, "price < 1000", "cost < 1000", f'{ITEMS}:4: Referenced column "cost" not found'),
        (PUBLICATION, "id: item", "id: itm", f"{PUBLICATION}:7: marts.shelves: unknown column 'itm'."),
        ("airflow_settings.yaml", "headwater_serving", "other", "add the pool headwater_serving"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(shop, path, old, new, expected):
    shop.edit(path, old, new)
    [found] = problems(shop)
    assert expected in found


def test_models_that_read_each_other_are_refused(shop):
    shop.edit(ITEMS, "bronze.items", "silver.shops")
    shop.edit("include/sql/shop/silver/shops.sql", "bronze.items", "silver.items")
    [found] = problems(shop)
    assert found.startswith(
        f"{ITEMS}:6: these read each other in a circle: silver.items -> silver.shops -> silver.items"
    )


def test_a_table_has_one_owner(shop):
    shop.write("include/sql/zoo/silver/items.sql", "/* key: [item] */ select item from bronze.items")
    assert problems(shop) == [
        f"include/sql/zoo/silver/items.sql:1: silver.items already belongs to {ITEMS}. Rename one."
    ]


def test_a_newcomer_cannot_take_a_rendered_dags_table_or_control_document(shop):
    write_dags(shop.project)
    shop.write("include/sql/arts/silver/items.sql", "/* key: [item] */ select item from bronze.items")
    shop.write(
        "include/publications/arts.yaml", "{description: A., collection: arts, id: item, document: {table: gold.items}}"
    )
    assert sorted(shop.project.broken) == ["serve_arts", "transform_arts_silver"]


def test_mistakes_of_every_kind_are_reported_at_once_even_in_one_domain(shop):
    shop.edit(SOURCE, "0 * * * *", "hourly")
    shop.edit(SOURCE, "description:", "descr: 1\ndescription:")
    shop.edit(SOURCE, "key: [item]", "key: [itme]")
    shop.edit(ITEMS, "price from", "prise from")
    shop.write("include/sql/shop/silver/a.sql", "/* key: [x] */\nselect x from silver.b")
    shop.write("include/sql/shop/silver/b.sql", "/* key: [x] */\nselect x from silver.a")
    shop.write("include/sql/shop/silver/c.sql", "/* key: [x] */\nselect x from bronze.itemz")
    shop.write("include/sql/zoo/gold/items.sql", "/* key: [shop] */ select shop from silver.shops")
    assert sorted(each.partition(": ")[0].removeprefix("include/") for each in problems(shop)) == [
        "sources/shop.yaml:2",
        "sources/shop.yaml:4",
        "sources/shop.yaml:8",
        "sql/shop/silver/a.sql:2",
        "sql/shop/silver/c.sql:2",
        "sql/shop/silver/items.sql:6",
        "sql/zoo/gold/items.sql:1",
    ]


@pytest.mark.parametrize(
    ("name", "files"),
    [("headwater", "headwater.yaml"), ("source", "include/sources/*"), ("publication", "include/publications/*")],
)
def test_the_schemas_are_current_and_accept_the_shipped_files_but_no_unknown_key(name, files):
    root, path = Path(__file__).parents[2], f"schemas/{name}.json"
    assert (root / path).read_text() == schemas()[path], "run `headwater render`"
    validator = jsonschema.Draft202012Validator(json.loads(schemas()[path]))
    documents = [json.loads(json.dumps(YAML(typ="safe").load(file), default=str)) for file in root.glob(files)]
    assert documents
    for document in documents:
        validator.validate(document)
        assert not validator.is_valid(document | {"shedule": ""})


def test_a_broken_file_takes_out_only_its_own_unit(stocked):
    stocked.write(PUBLICATION, "collection: [")
    stocked.stock("apple,north,9")
    stocked.run()
    assert list(stocked.project.broken) == [SERVE]
    assert stocked.rows("select price from gold.items where item = 'apple'") == [(9,)]
    with pytest.raises(ProjectError, match="not valid YAML"):
        stocked.task(SERVE, "plan")


def test_files_saved_on_windows_give_the_same_code(shop):
    before = {name: unit.code_hash for name, unit in shop.project.units.items()}
    for path, encoding in ((SOURCE, "utf-16"), (ITEMS, "utf-8-sig")):
        shop.write(path, (shop.root / path).read_text().replace("\n", "\r\n").encode(encoding))
    assert {name: unit.code_hash for name, unit in shop.project.units.items()} == before


@pytest.mark.parametrize("inbox", ["data/demo/inbox", "data", "data/x/../demo"])
def test_no_profile_can_share_a_folder_with_the_demo(shop, inbox):
    shop.edit("headwater.yaml", "inbox: data/inbox", f"inbox: {inbox}")
    with pytest.raises(UsageError, match="kept for simulated data"):
        shop.run()
