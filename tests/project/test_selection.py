"""Selecting models in `run`, `preview`, `test` and the trigger form."""

import json

import pytest

from headwater.errors import DataError, UsageError
from headwater.ledger.intent import Build
from headwater.project.selection import select
from headwater.releases.form import intent_of, name_of_run
from tests.workspace import GOLD, INGEST, SERVE, SILVER

GOLD_ITEMS, GOLD_SHOPS = "include/sql/shop/gold/items.sql", "include/sql/shop/gold/shops.sql"


def built(results):
    return {
        f"{dag}.{task}" for (dag, task), each in results.items() if task in ("items", "shops") and not each.is_unchanged
    }


@pytest.mark.parametrize(
    ("words", "tables", "dags"),
    [
        ("gold.items", "gold.items", [GOLD]),
        ("fronts", "marts.fronts", [SERVE]),
        ("silver.shops+", "silver.shops gold.shops marts.fronts", [SILVER, GOLD, SERVE]),
        ("+gold.items", "gold.items silver.items bronze.items", [INGEST, SILVER, GOLD]),
        ("tag:finance", "gold.shops", [GOLD]),
        (f"tag:silver {SERVE}", "silver.items silver.shops", [SILVER, SERVE]),
    ],
)
def test_words_select_as_in_dbt(shop, words, tables, dags):
    shop.edit(GOLD_SHOPS, "key: [shop]", "{key: [shop], tags: [finance]}")
    found = select(shop.project, words.split())
    assert (found.tables, found.dags) == (set(tables.split()), dags)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("gold.itmes+", "Did you mean 'gold.items'"),
        ("items", "several models"),
        ("tag:silvre", "'silver'"),
        ("serve_shp", "unknown DAG"),
    ],
)
def test_a_word_that_selects_nothing_is_refused(shop, word, message):
    with pytest.raises(UsageError, match=message):
        select(shop.project, [word])


def test_a_selected_model_is_built_again_and_the_rest_of_its_layer_only_if_it_is_stale(stocked):
    assert built(stocked.run(GOLD, intent=Build(models=("gold.items",)))) == {f"{GOLD}.items"}
    stocked.edit(GOLD_SHOPS, "sum(i.price)", "sum(i.price) * 2")
    assert stocked.command("run", "gold.items").returncode == 0
    assert stocked.rows("select total from gold.shops where shop = 'south'") == [(6,)]
    assert set(stocked.states().values()) == {"fresh"}


def test_a_selected_model_is_not_released_while_another_of_its_layer_fails(stocked):
    before = stocked.layers()
    stocked.edit(GOLD_ITEMS, "price from", "price + 1 as price from")
    stocked.edit(GOLD_SHOPS, "key: [shop]", "{key: [shop], checks: [expect: total < 0]}")
    with pytest.raises(DataError):
        stocked.run(GOLD, intent=Build(models=("gold.items",)))
    assert stocked.layers() == before


def test_the_form_selects_among_its_own_dags_models_and_a_run_that_died_is_made_up_for(stocked):
    form = {"action": "run", "models": "silver.shops+, gold.shops"}
    asked = intent_of(form, is_by_hand=True)
    assert stocked.task(GOLD, "plan", intent=asked).message.endswith("asked for gold.shops")
    assert (built(stocked.run(GOLD)), name_of_run(form)) == ({f"{GOLD}.shops"}, "rerun_models")
    with pytest.raises(UsageError, match="has no model"):
        stocked.task(SILVER, "plan", intent=Build(models=("gold.shops",)))


def test_a_preview_shows_the_selected_tables_and_names_the_others_that_would_change(stocked):
    stocked.edit("include/sql/shop/silver/items.sql", "price from", "price + 1 as price from")
    shown = json.loads(stocked.command("preview", "+gold.items", "--format", "json").stdout)
    assert (list(shown["tables"]), shown["documents"]) == (["silver.items", "gold.items"], {})
    assert shown["notices"] == ["These are not selected, and would change too: gold.shops."]


def test_tests_run_for_those_selected_models_that_have_any(shop):
    shop.write("include/sql/shop/gold/items.test.yaml", "empty: {given: {}, expect: []}")
    assert shop.command("test", "silver.items+").stdout == "1 test passed.\n"
    assert "no model of silver.shops+ has tests" in shop.command("test", "silver.shops+").stderr
