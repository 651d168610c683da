"""After any moves, a branch equals a fresh project with its code, and has left production as it was."""

import json
import os
from contextlib import contextmanager, nullcontext

import pytest

from tests.faults.branch_walk import BranchWalk

pytestmark = [pytest.mark.long, pytest.mark.every_engine]

FIRST, _, LAST = os.environ.get("HEADWATER_TEST_WALKS", "1").partition("-")
STEPS = int(os.environ.get("HEADWATER_TEST_STEPS", "8"))
WAREHOUSE = "AIRFLOW_CONN_HEADWATER_WAREHOUSE"


def read_only_login(team):
    with team.warehouse.transaction() as db:
        [(reader,)] = db.rows("select current_database()")
        db.execute(f"create role {reader} login password 'reads' in role pg_read_all_data")
        db.execute(f"alter role {reader} set default_transaction_read_only = on")
    connection = json.loads(os.environ[WAREHOUSE]) | {"login": reader, "password": "reads"}

    @contextmanager
    def login():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(WAREHOUSE, json.dumps(connection))
            yield

    return login


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_a_branch_equals_a_fresh_project(new_team, engine, seed, tmp_path):
    login = read_only_login(new_team) if engine == "postgres" else nullcontext
    walk = BranchWalk(seed, new_team, tmp_path / "fresh", login)
    for _ in range(STEPS):
        walk.step()
