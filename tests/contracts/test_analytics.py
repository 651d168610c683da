"""What serving needs from an analytics engine."""

import pytest

from headwater.errors import HeadwaterError
from headwater.serve.analytics.interface import Shape
from headwater.serve.stores import open_analytics
from tests.backends import on, unique
from tests.contracts.samples import COLUMNS, ROWS, as_arrow, as_records

SHAPE = Shape(COLUMNS, ["code", "day"])


@pytest.fixture(params=on("duckdb", "bigquery"))
def analytics(request, shop):
    real = request.param == "bigquery" and request.getfixturevalue("real_google")
    if real:
        settings = {"engine": "bigquery", "location": real["location"], "dataset_prefix": f"{unique()}_"}
        shop.use(analytics=settings, google={"project": real["project"]})
    elif request.param == "bigquery":
        shop.use(analytics=request.getfixturevalue("bigquery"))
    analytics = open_analytics(shop.use_analytics().services)
    yield analytics
    for layer in ("gold", "marts", "pending") if real else ():
        analytics.client.delete_dataset(settings["dataset_prefix"] + layer, delete_contents=True, not_found_ok=True)


def replace(analytics, rows, shape=SHAPE):
    analytics.load("gold.sample", shape, as_arrow(rows, shape.columns).to_reader())
    analytics.promote({"gold.sample": shape})


def read(analytics, table="gold.sample", columns=COLUMNS):
    with analytics.read(table, columns) as rows:
        return sorted(rows.read_all().to_pylist(), key=lambda row: row["code"])


def test_every_type_survives_and_a_decimal_keeps_its_scale(analytics):
    replace(analytics, ROWS)
    assert read(analytics) == as_records(ROWS)
    assert str(read(analytics)[0]["amount"]) == "249.90"


def test_readers_see_new_rows_only_once_they_are_promoted_and_a_repeated_load_adds_none(analytics):
    replace(analytics, ROWS)
    for _ in range(2):
        analytics.load("gold.sample", SHAPE, as_arrow(ROWS[:1]).to_reader())
    assert len(read(analytics)) == len(ROWS)
    analytics.promote({"gold.sample": SHAPE})
    assert read(analytics) == as_records(ROWS[:1])
    replace(analytics, [])
    assert read(analytics) == []


@pytest.mark.parametrize("key", [["code", "day"], ["code"]], ids=["same key", "new key"])
def test_a_table_can_change_its_columns(analytics, key):
    replace(analytics, ROWS)
    shape = Shape({"code": "text", "day": "date", "quantity": "text"}, key)
    rows = [("a", ROWS[3][1], "many")]
    replace(analytics, rows, shape)
    assert read(analytics, columns=shape.columns) == as_records(rows, shape.columns)


def test_tables_are_promoted_together_or_not_at_all(analytics):
    both = {"gold.sample": SHAPE, "gold.second": SHAPE}
    for table in both:
        analytics.load(table, SHAPE, as_arrow(ROWS).to_reader())
    analytics.promote(both)
    analytics.load("gold.sample", SHAPE, as_arrow(ROWS[:1]).to_reader())
    with pytest.raises(HeadwaterError, match="gold_second"):
        analytics.promote(both)
    assert len(read(analytics)) == len(ROWS)


def test_a_dropped_table_is_gone_with_its_version(analytics):
    analytics.load("gold.sample", SHAPE, as_arrow(ROWS).to_reader())
    assert analytics.versions() == {}
    analytics.promote({"gold.sample": SHAPE}, {"gold.sample": "a@1"})
    assert read(analytics) == as_records(ROWS)
    for _ in range(2):
        analytics.drop("gold.sample")
    assert analytics.versions() == {}
    with pytest.raises(HeadwaterError):
        read(analytics)


def test_changes_replace_and_remove_rows_by_key_and_the_version_moves_with_them(analytics):
    assert analytics.versions() == {}
    analytics.load("gold.sample", SHAPE, as_arrow(ROWS).to_reader())
    analytics.promote({"gold.sample": SHAPE}, {"gold.sample": "a@1"})
    changed = (*ROWS[1][:2], *ROWS[2][2:])
    changes = as_arrow([(*ROWS[0], True), (*changed, False)], SHAPE.of_changes.columns)
    analytics.load("gold.sample", SHAPE.of_changes, changes.to_reader())
    assert analytics.versions() == {"gold.sample": "a@1"}
    analytics.promote({"gold.sample": SHAPE}, {"gold.sample": "a@2"}, in_part={"gold.sample"})
    assert (read(analytics), analytics.versions()) == (as_records([changed, *ROWS[2:]]), {"gold.sample": "a@2"})
