"""A seeded random walk through what can happen to a changing source. docs/development.md says how to make it longer."""

import os
import random

import pytest

from tests.faults.source_walk import SourceWalk
from tests.faults.table_walk import TableWalk

FIRST_SEED, _, LAST_SEED = os.environ.get("HEADWATER_TEST_WALKS", "1").partition("-")
STEPS = 60


@pytest.mark.long
@pytest.mark.parametrize("seed", range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1))
def test_bronze_and_its_history_are_what_the_database_had(shop, seed, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_APP", '{"conn_type": "sqlite", "host": "app.db"}')
    shop.is_offline = False
    walk = SourceWalk(shop, random.Random(seed))
    walk.start()
    for _ in range(STEPS):
        walk.step()
    walk.run_by_hand()


@pytest.mark.long
@pytest.mark.every_engine
@pytest.mark.parametrize("seed", range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1))
def test_bronze_is_what_a_table_in_the_warehouse_has(shop, seed):
    walk = TableWalk(shop, random.Random(seed))
    walk.start()
    for _ in range(STEPS):
        walk.step()
    walk.run_by_hand()
