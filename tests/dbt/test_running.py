"""A real dbt on DuckDB, between a source and a publication."""

import pytest

from headwater.dbt.listings import write_listings
from headwater.errors import HeadwaterError
from tests.orchestration.scheduled import summary
from tests.preview.test_preview import preview
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.cloud

UNIT, ITEMS = "include/dbt/shop.yaml", "include/dbt/shop/models/items.sql"
FIRST = {"north": {"apple": 1.5, "pear": 2}, "south": {"plum": 3}}


def prices_seen(shop):
    return [price for (price,) in shop.rows("select price from gold.prices_seen order by 1")]


@pytest.mark.parametrize("mode", ["compact", "exploded"])
def test_under_a_real_scheduler_only_what_passes_its_tests_is_served(with_dbt, mode, monkeypatch):
    shop = with_dbt
    shop.edit(UNIT, "outputs:", f"mode: {mode}\noutputs:")
    assert write_listings(shop.project, "local")[1] == []
    calls = shop.write("calls.txt", "")
    script = shop.write("bin/dbt", f'#!/bin/sh\necho "$1" >> {calls}\nexec "$DBT" "$@"\n')
    script.chmod(0o755)
    shop.edit(UNIT, "${DBT}", "bin/dbt")

    with shop.under_airflow():
        assert calls.read_text() == "", "nothing may run dbt while a DAG is parsed"
        runs = shop.trigger(INGEST)
        assert summary(runs)[1:] == [(dag, "asset_triggered", "success") for dag in (SILVER, GOLD, SERVE)]
        assert shop.served_shops() == FIRST
        models = {
            "dbt.items.run",
            "dbt.items.test",
            "dbt.shop_totals.run",
            "dbt.shop_totals.test",
            "dbt.prices_seen_run",
        }
        between = {"dbt_build"} if mode == "compact" else {*models, "collect"}
        assert shop.states(runs[2]) == dict.fromkeys({"plan", *between, "release"}, "success")

        control = shop.control
        for row in ("plum,south,500", "fig,south,1"):  # a test of a model, and then one of a source
            shop.stock("plum,south,3" if "fig" in row else "pear,north,2", row, file="more.csv")
            assert summary(shop.trigger(INGEST))[-1] == (GOLD, "asset_triggered", "failed")
            assert (shop.served_shops(), shop.control, prices_seen(shop)) == (FIRST, control, [1.5, 2, 3])
            assert shop.status(GOLD).state == "failed"

        shop.edit("include/dbt/shop/models/properties.yml", "kiwi", "fig")
        shop.trigger(GOLD)
        assert shop.served_shops()["south"] == {"plum": 3, "fig": 1}
        assert 500 in prices_seen(shop)
        shop.trigger(GOLD, full_refresh=True)
        assert prices_seen(shop) == [1, 1.5, 2, 3]

        calls.write_text("")
        assert summary(shop.trigger(GOLD, force=False)) == [(GOLD, "manual", "success")]
        shop.trigger(GOLD, action="rollback", to_release=1)
        assert (shop.served_shops(), calls.read_text()) == (FIRST, "")

        if mode == "exploded":
            shop.write("include/dbt/shop/models/unrendered.sql", "select 1 as one")
            assert summary(shop.trigger(GOLD, action="resume")) == [(GOLD, "manual", "failed")]
            assert "Run `headwater render`" in shop.status(GOLD).reasons[0]


def test_an_input_that_changes_while_dbt_runs_releases_nothing_and_a_rollback_refreshes(with_dbt):
    shop = with_dbt
    shop.run()
    shop.task(GOLD, "plan", force=True)
    shop.stock("plum,south,4", file="more.csv")
    found = preview(shop)
    assert (list(found.tables), found.documents) == (["bronze.items", "silver.items"], {})
    assert found.not_previewed[0].startswith(f"{GOLD} would run dbt, since silver.items changed.")
    shop.tasks(INGEST)
    shop.tasks(SILVER)
    assert shop.task(GOLD, "dbt_build").is_skipped
    with pytest.raises(HeadwaterError, match="dbt_build has not passed"):
        shop.task(GOLD, "release")
    assert prices_seen(shop) == [1.5, 2, 3]

    shop.run()
    assert (shop.served_shops()["south"], prices_seen(shop)) == ({"plum": 4}, [1.5, 2, 3, 4])
    shop.act(INGEST, "rollback", to_release=1)
    assert (shop.served_shops(), prices_seen(shop)) == (FIRST, [1.5, 2, 3])


@pytest.mark.parametrize(
    ("path", "old", "new", "message"),
    [
        (UNIT, "outputs:", "select: +shop_totals\noutputs:", "dbt builds 0 models 'prices_seen'"),
        (UNIT, "total: double", "total: integer", "dbt.shop_totals has values that these types would alter"),
        (UNIT, "{price: double}}", "{price: double, prise: double}}", "no column 'prise'. Did you mean 'price'?"),
        (
            UNIT,
            "outputs:",
            "sources: []\noutputs:",
            "dbt reads silver.items, but a change there would not start its DAG",
        ),
        (ITEMS, "select", "{{ print('{') }}{{ config(database='other') }} select", "other"),
        (UNIT, "key: [item]", "key: [shop]", "check 'the key is unique' failed"),
        ("include/dbt/shop/profiles.yml", "schema: dbt", "schema: gold", "in gold, which is Headwater's"),
        (ITEMS, "source(", "sorce(", "'sorce' is undefined"),
    ],
    ids=["unselected", "type", "column", "source", "database", "key", "schema", "jinja"],
)
def test_an_output_that_is_not_as_declared_is_not_released(with_dbt, path, old, new, message):
    with_dbt.edit(path, old, new)
    results = with_dbt.attempt()
    assert message in str(results[GOLD, "dbt_build"])
    assert with_dbt.control is None


def test_a_project_that_starts_from_bronze_and_depends_on_the_day_is_built_again_each_day(with_dbt, wait):
    with_dbt.remove("include/sql/shop/silver")
    with_dbt.edit("include/dbt/shop/models/properties.yml", "}}silver", "}}bronze")
    with_dbt.edit("include/dbt/shop.yaml", "outputs:", "depends_on_day: true\noutputs:")
    with_dbt.run()
    assert with_dbt.served_shops() == FIRST
    wait(days=1)
    assert "the day changed" in with_dbt.run()[GOLD, "plan"].message
    assert with_dbt.status(GOLD).state == "fresh"


@pytest.mark.parametrize(
    ("path", "old", "new", "message"),
    [
        (ITEMS, "select", "{{ ref('gone') }} select", "'gone' which was not found"),
        ("include/dbt/shop/models/properties.yml", "}}silver", "}}sliver", "dbt reads sliver.items, and not"),
    ],
    ids=["ref", "schema"],
)
def test_check_has_dbt_parse_the_project(with_dbt, path, old, new, message):
    with_dbt.edit(path, old, new)
    done = with_dbt.command("check")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
