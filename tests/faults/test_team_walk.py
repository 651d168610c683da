"""A seeded random walk through what can happen to a team's project. docs/development.md says how to make it longer."""

import os
import random

import pytest

from headwater import clock
from tests.backups import backups_of
from tests.faults.team_walk import TeamWalk

FIRST_SEED, _, LAST_SEED = os.environ.get("HEADWATER_TEST_WALKS", "1").partition("-")
STEPS = 100


@pytest.mark.long
@pytest.mark.every_engine
@pytest.mark.parametrize("seed", range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1))
def test_all_that_is_served_is_of_one_moment_and_fresh_means_that_nothing_waits(
    new_team, engine, seed, request, monkeypatch, tmp_path_factory
):
    if engine == "sqlserver":
        pytest.skip("no test backs SQL Server up")
    new_team.use(retention={"days": 2, "releases": 3})
    with backups_of(new_team, request, tmp_path_factory.mktemp("backups")) as backups:
        walk = TeamWalk(new_team, backups, random.Random(seed), kill_share=0.05)
        monkeypatch.setattr(clock, "now", lambda now=clock.now: now() + walk.ahead)
        walk.start()
        for _ in range(STEPS):
            walk.step()
        walk.settle()
        walk.check()
    print(f"walk {seed}: {STEPS} steps, {walk.kills} kills")
