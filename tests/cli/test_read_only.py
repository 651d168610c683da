"""The commands that only read work on a disk that cannot be written to."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.long


@pytest.fixture(params=["with lock files", "without"])
def read_only(stocked, request):
    stocked.edit("include/sql/shop/gold/items.sql", "shop, price", "shop, price * 2 as price")
    for file in stocked.root.glob("data/*.lock") if request.param == "without" else ():
        file.unlink()
    subprocess.run(["chmod", "-R", "a-w", stocked.root], check=True)
    yield stocked
    subprocess.run(["chmod", "-R", "u+w", stocked.root], check=True)


def command(workspace, *arguments):
    """Root may write anywhere, unless it gives that right up."""
    as_anyone = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    line = [*as_anyone, sys.executable, "-m", "headwater", *arguments]
    done = subprocess.run(line, cwd=workspace.root, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def test_they_give_their_answers_and_a_run_says_why_it_cannot(read_only):
    answers = {
        ("status",): "its code changed",
        ("sql", "select sum(price) from gold.items"): "6.5",
        ("sql", "select sum(price) from marts.shelves"): "6.5",
        ("sql", "--as-of", "2999-01-01", "select sum(price) from gold.items"): "6.5",
        ("preview",): "gold.items: 3 rows, 3 changed",
        ("history",): "serve_shop",
        ("doc", "shops/south"): '"total": 3',
    }
    for arguments, answer in answers.items():
        status, said = command(read_only, *arguments)
        assert (status, answer in said) == (0, True), said
    status, said = command(read_only, "run")
    assert (bool(status), "Traceback" in said) == (True, False)
