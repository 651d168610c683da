"""The scripts of the GitHub workflows, run as a runner would, with stand-ins for gh and gcloud."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.workspace import GOOD

pytestmark = pytest.mark.long

PULL_REQUEST = ".github/workflows/pull-request.yml"
GCLOUD = """#!/bin/bash
[ "$1 $2 $3 $4 $5" = "run jobs execute headwater-step --args" ] || exit 0
arguments=${6/=gcp/=local}
exec headwater ${arguments//,/ }
"""


def run_step(shop, workflow, job, name):
    [step] = [each for each in YAML().load(shop.root / workflow)["jobs"][job]["steps"] if each.get("name") == name]
    path = os.pathsep.join([str(shop.root / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    command, variables = ["bash", "-e", "-c", step["run"]], os.environ | {"PATH": path, "NUMBER": "7"}
    return subprocess.run(command, cwd=shop.root, env=variables, capture_output=True, text=True, check=False)


def test_a_pull_request_is_checked_tested_and_previewed_in_a_comment(stocked):
    stocked.write("bin/gh", '#!/bin/bash\necho "$1 $2 $3"; cat "$5"').chmod(0o755)
    test = "keeps prices: {given: {silver.items: [{price: 2}]}, expect: [{price: 2}]}"
    stocked.write("include/sql/shop/gold/items.test.yaml", test)
    assert run_step(stocked, PULL_REQUEST, "check", "Check and test").returncode == 0
    assert "it could not be made" in run_step(stocked, PULL_REQUEST, "preview", "Comment").stdout

    stocked.edit("include/sql/shop/gold/items.sql", "price from", "price * 10 as price from")
    assert run_step(stocked, PULL_REQUEST, "check", "Check and test").returncode == 1
    assert run_step(stocked, PULL_REQUEST, "preview", "Preview").returncode == 0
    comment = run_step(stocked, PULL_REQUEST, "preview", "Comment").stdout
    assert comment.startswith("pr comment 7\n### Preview: 2 tables and 3 documents would change.")
    assert stocked.served_shops() == GOOD


def test_promotion_waits_for_a_smoke_run_that_a_failed_check_fails(stocked):
    stocked.write("bin/gcloud", GCLOUD).chmod(0o755)
    workflow = YAML().load(stocked.root / "deploy/promote.yml")
    dev, prod = workflow["jobs"]["dev"], workflow["jobs"]["prod"]
    assert (prod["needs"], "concurrency" in workflow, dev["concurrency"] == prod["concurrency"]) == (
        "dev",
        False,
        False,
    )
    assert run_step(stocked, "deploy/promote.yml", "dev", "Smoke run").returncode == 0
    stocked.edit("include/sql/shop/silver/items.sql", "price < 1000", "price < 1")
    assert run_step(stocked, "deploy/promote.yml", "dev", "Smoke run").returncode == 1
