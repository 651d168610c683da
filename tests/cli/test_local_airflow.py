"""`demo` and `up`, as processes."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from headwater.orchestration.local.api import AirflowApi
from tests.workspace import INGEST, Workspace

pytestmark = pytest.mark.airflow


def processes_in(folder):
    return [each for each in psutil.process_iter(["cwd"]) if (each.info["cwd"] or "").startswith(str(folder))]


@contextmanager
def started(workspace, *arguments):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-m", "headwater", *arguments], cwd=workspace.root, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            if not process.stdout.closed:
                process.communicate()


def line_with(process, words):
    return next(line for line in process.stdout if words in line)


def eventually(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def test_ctrl_c_leaves_no_process_and_the_next_demo_runs_to_the_control_document(tmp_path):
    workspace = Workspace(tmp_path)
    with started(workspace, "demo") as demo:
        line_with(demo, "woken by bronze")
        assert len(processes_in(tmp_path)) > 4
        os.killpg(demo.pid, signal.SIGINT)
        time.sleep(0.3)
        os.killpg(demo.pid, signal.SIGINT)
        assert "Traceback" not in demo.communicate()[0]
    assert demo.returncode == 130
    assert processes_in(tmp_path) == []

    second = workspace.command("demo")
    assert second.returncode == 0, second.stderr
    woken = [line.split()[0] for line in second.stderr.splitlines() if "woken by" in line]
    assert woken == ["transform_stoxx_silver", "transform_stoxx_gold", "serve_stoxx"]
    assert all(f"Simulated {name} 50" in second.stdout for name in ("Europe", "USA", "Asia"))
    control = json.loads(second.stdout[second.stdout.index("{") : second.stdout.rindex("}") + 1])
    assert (control["sequence"], control["root_doc_count"], control["constituent_doc_count"]) == (1, 3, 150)
    assert "up --profile demo" in second.stdout
    assert control["publish_id"] in (tmp_path / "data/demo/report.html").read_text()
    assert processes_in(tmp_path) == []
    assert [each.name for each in (tmp_path / "data").iterdir()] == ["demo"]


def test_up_starts_new_sources_picks_up_a_file_and_makes_no_empty_runs(shop):
    shop.stock("apple,north,1")
    with started(shop, "up", "--offline") as up:
        _, _, url, _, user, _, password = line_with(up, "Airflow's UI").split()
        api = AirflowApi(url, user, password)
        eventually(lambda: shop.served_shops() == {"north": {"apple": 1}} and api.is_quiet())
        assert "already running" in shop.command("up").stderr

        before = len(api.runs(INGEST, run_type="manual"))
        shop.stock("apple,north,2")
        eventually(lambda: shop.served_shops() == {"north": {"apple": 2}} and api.is_quiet())
        [run] = api.runs(INGEST, run_type="manual")[before:]
        assert run["dag_run_id"].startswith("file_drop__")
        api.close()
    assert up.returncode == 0
    assert processes_in(shop.root) == []
