"""On the shipped models, changing an input column changes only what lineage names."""

import duckdb
import pandas as pd
import pytest

from headwater.engines.interface import arrow_schema, quote
from headwater.lineage.catalog import read_catalog
from headwater.project.units import ServingUnit, TransformUnit
from tests.market.market import Market
from tests.transform.increments.test_stock_pipeline import Story
from tests.workspace import Workspace

pytestmark = pytest.mark.long

OTHER_VALUE = {"text": "{} || 'x'", "boolean": "not {}", "date": "{} + 3", "timestamp": "{} + interval 3 days"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Every table in one DuckDB, on data with all kinds of event in it."""

    shipped, market = Workspace(tmp_path_factory.mktemp("shipped")), Market(tmp_path_factory.mktemp("market"))
    story = Story(0, market)
    for event in ("split", "split", "corporate_action", "corporate_action", "ticker_change", "dividend_without_close"):
        getattr(story, event)()
    market.run("ingest_stoxx_files", "ingest_stoxx_indices")
    shipped.drop(
        "sales/a.csv", "product,price,quantity\n" + "".join(f"Halal {n % 3},{n}.50,{n}\n" for n in range(1, 9))
    )
    shipped.run("ingest_sales")

    db, project = duckdb.connect(config={"threads": 1}), shipped.project
    db.execute("create schema bronze; create schema silver; create schema gold; create schema marts")
    stored = {}
    for each in (shipped, market):
        with each.transaction() as warehouse:
            newest = warehouse.ledger.tables.pinned(
                warehouse.ledger.releases.newest_numbers(each.project.units), project.declared
            )
            stored |= {name: warehouse.engine.arrow(state.relation()).read_all() for name, state in newest.items()}
    for name, columns in project.declared.items():
        db.from_arrow(stored.get(name) or arrow_schema(columns).empty_table()).to_table(name)
    units = (each for each in project.units.values() if isinstance(each, TransformUnit | ServingUnit))
    for model in (model for unit in units for model in unit.models.values()):
        db.execute(f"create table {model.table} as {model.text}")
    return db, read_catalog(project)


def differs(before, after, columns):
    """As sets of rows. A double may move in its last digits, since rows are summed in another order."""
    if len(before) != len(after):
        return True
    one, other = (each[columns].sort_values(columns, ignore_index=True) for each in (before, after))
    try:
        pd.testing.assert_frame_equal(one, other, rtol=1e-9, atol=1e-12, check_dtype=False)
    except AssertionError:
        return True
    return False


def test_changing_an_input_column_changes_only_the_columns_that_lineage_names(built):
    db, catalog = built
    models = [each for each in catalog.values() if each.sql]
    results = {each.name: db.sql(each.sql).df() for each in models}
    wrong, tried, cleared, seen_to_change = [], 0, 0, 0
    for table in catalog.values():
        readers = [each for each in models if table.name in each.inputs]
        for column in table.columns if readers else ():
            name = quote(column.name)
            other = OTHER_VALUE.get(column.type, "{} * 2 + 1").format(name)
            db.begin()
            changed = f"case hash(rowid) % 4 when 0 then {name} when 1 then null else {other} end"
            db.execute(f"update {table.name} set {name} = {changed}")
            for model in readers:
                if column.full_name in model.row_sources:
                    continue  # any value may change with the rows
                before, after = results[model.name], db.sql(model.sql).df()
                named = [each.name for each in model.columns if column.full_name in each.sources]
                unnamed = sorted({*before.columns} - {*named}, key=lambda each: (each not in model.key, each))
                tried, cleared = tried + 1, cleared + len(unnamed) * bool(len(before))
                seen_to_change += sum(differs(before, after, [each]) for each in named)
                if differs(before, after, unnamed):
                    wrong.append((column.full_name, model.name))
            db.rollback()
    print(f"{tried} changes: {cleared} columns were not named and stayed, {seen_to_change} were named and changed")
    assert wrong == []
    assert (tried > 500, cleared > 5000, seen_to_change > 200) == (True, True, True)
