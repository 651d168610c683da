"""A seeded random walk through all that can happen to a project. docs/development.md says how to make it longer."""

import os
import random

import pytest

from headwater import clock
from tests.faults.walk import Walk

FIRST_SEED, _, LAST_SEED = os.environ.get("HEADWATER_TEST_WALKS", "1").partition("-")
STEPS = 50


@pytest.mark.long
@pytest.mark.every_engine(also=["apart"])
@pytest.mark.parametrize("seed", range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1))
def test_gold_and_the_documents_are_as_an_independent_computation_says_after_every_step(
    shop, engine, backups, seed, request, monkeypatch
):
    def lose_documents():
        if engine == "duckdb":
            for file in shop.root.glob("data/documents.sqlite*"):
                file.unlink()
        else:
            request.getfixturevalue("firestore").documents.clear()

    walk = Walk(shop.use_analytics(), backups, lose_documents, random.Random(seed), kill_share=0.18)
    monkeypatch.setattr(clock, "now", lambda now=clock.now: now() + walk.ahead)
    walk.start()
    for _ in range(STEPS):
        walk.step()
    print(f"walk {seed}: {STEPS} steps, {walk.kills} kills")
