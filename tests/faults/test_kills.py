"""Kills steps with SIGKILL at seeded moments. HEADWATER_TEST_KILLS sets how many times."""

import os
import random

import pytest

from headwater.ledger.intent import Build, Resume, Rollback
from tests.faults.killing import kill_after
from tests.workspace import INGEST, Workspace

KILLS = int(os.environ.get("HEADWATER_TEST_KILLS", "51"))


@pytest.mark.long
@pytest.mark.every_engine(also=["apart"])
def test_readers_see_only_whole_releases_and_the_next_run_ends_as_an_undisturbed_one(shop, tmp_path_factory, capsys):
    rng, twin = random.Random(6), Workspace(tmp_path_factory.mktemp("twin")).become_shop()
    tasks = [(unit.name, task) for unit in shop.project.units.values() for task in unit.tasks if task != "notify"]
    kills, lengths = dict.fromkeys(tasks, 0), dict.fromkeys(tasks, 0.2)

    def deliver(name):
        rows = [
            f"item{at},shop{at % 3},{rng.choice([rng.randint(1, 99)] * 9 + [-1])}" for at in range(rng.randint(20, 40))
        ]
        for each in (shop, twin):
            each.stock(*rows, file=f"{name}.csv")

    deliver("first")
    shop.run()
    twin.run()
    for turn in range(KILLS):
        old = twin.layers()
        if turn % 5 == 2:
            intent = Rollback(1)
        else:
            intent = Resume() if turn % 5 == 3 else Build()
            deliver(turn)
        twin.run(INGEST, intent=intent)
        new = twin.layers()

        for dag, task in tasks:
            # Some tasks are tried again, as Airflow would. After the others, a whole new run starts.
            if task == shop.project.unit(dag).first_task:
                run_id = f"run{turn}"
            own = intent if (dag, task) == (INGEST, "fetch") else Build()
            while took := kill_after(rng.random() * lengths[dag, task], shop, "task", dag, task, run_id, intent=own):
                lengths[dag, task] = took  # too late: it is repeated, and so killed as a retry
            kills[dag, task] += 1
            seen = shop.layers()
            assert all(seen[layer] in (old[layer], new[layer]) for layer in seen), (turn, dag, task)
            may_have_published = task == "update_control_document"  # then a new run would only note that
            if rng.random() < 0.3 and not may_have_published and shop.status(dag).state == "building":
                run_id = f"run{turn}-{task}"
                shop.tasks(dag, stop_before=task, run_id=run_id)
            shop.task(dag, task, run_id, intent=own)
        shop.run()
        assert shop.layers() == new, turn
        if sum(kills.values()) >= KILLS:
            break
    assert sum(kills.values()) >= KILLS
    with capsys.disabled():
        print(f"\n{sum(kills.values())} kills, at least {min(kills.values())} of each of {len(tasks)} tasks")
