"""Users' files name these modules, so they must not move."""

import re
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NAMED = {
    "headwater": "query",
    "headwater.extensions": "Served",
    "headwater.ingest.fetching": "Fetched",
    "headwater.ingest.correcting": "Corrected",
    "headwater.serve.store": "Document",
    "headwater.market.index_source": "fetch",
    "headwater.market.price_files": "correct",
    "headwater.market.yahoo.source": "fetch",
    "headwater.market.dashboard": "market_tab",
}


@pytest.mark.parametrize(("module", "name"), NAMED.items())
def test_what_a_projects_own_files_import_is_there(module, name):
    assert getattr(import_module(module), name)


def test_so_is_what_needs_airflow_or_an_extra():
    [plugin] = entry_points(group="airflow.plugins", name="headwater")
    in_dags = {"operators", "dbt", "new_files", "own_tasks"}
    rendered = {
        each
        for file in ROOT.glob("dags/*/*.py")
        for each in re.findall(r"from (headwater\S*) import", file.read_text())
    }
    for module in {
        plugin.module,
        "headwater.receiver",
        *rendered,
        *(f"headwater.orchestration.{each}" for each in in_dags),
    }:
        assert find_spec(module), module


def test_only_the_ledger_and_its_migrations_name_the_ledgers_tables_in_sql():
    in_sql = re.compile(r"(from|join|into|update) ledger\.\w")
    naming = {
        file.relative_to(ROOT / "src/headwater").parts[0]
        for file in ROOT.glob("src/**/*.py")
        if in_sql.search(file.read_text())
    }
    assert naming == {"ledger", "migrations"}
