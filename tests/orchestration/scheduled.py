"""A workspace under a real Airflow."""

import json
import os
from contextlib import contextmanager
from urllib.parse import quote

from headwater.orchestration.local.private_airflow import local_airflow
from headwater.orchestration.rendering.dag_files import render_all, write_dags
from tests.workspace import Workspace

NEVER = "0 0 29 2 *"


class Scheduled(Workspace):
    @property
    def folder(self):
        """It has the project and all its data."""
        return self.root

    @contextmanager
    def under_airflow(self, **options):
        write_dags(self.project)
        with local_airflow(self.project, "local", is_offline=True, **options) as self.airflow:
            self.api = self.airflow.api
            self.mark()
            self.settle()
            self.remember()
            yield self

    def remember(self):
        """Notes the project and its data as they are, for `reset`."""
        self._saved = {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in self._own_files()}

    def reset(self):
        """Puts the project and its data back, so that tests can share one Airflow and run in any order."""
        for name, dag in self.api.dags().items():
            if dag["is_paused"] and name in self.project.units:
                self.api.set_paused(name, False)
        self.settle()
        for file in set(self._own_files()) - self._saved.keys():
            file.unlink()
        for file, (content, written_at) in self._saved.items():
            if not file.exists() or file.stat().st_mtime_ns != written_at:
                os.utime(self.write(file, content), ns=(written_at, written_at))
        self.mark()
        return self

    def _own_files(self):
        files = (each for each in self.folder.rglob("*") if each.is_file() and each.suffix not in (".lock", ".pyc"))
        return [each for each in files if not each.is_relative_to(self.root / "data/airflow")]

    def mark(self):
        self.known = {(run["dag_id"], run["dag_run_id"]) for run in self.api.runs()}

    def new_runs(self):
        """But for those of the watch's own cron, which can come at any moment."""
        runs = [run for run in self.api.runs() if (run["dag_id"], run["run_type"]) != ("watch_freshness", "scheduled")]
        return [run for run in runs if (run["dag_id"], run["dag_run_id"]) not in self.known]

    def settle(self):
        self.airflow.wait_until(self.api.is_quiet, "the runs to end")
        return self.new_runs()

    def trigger(self, dag, **conf):
        self.mark()
        self.api.trigger(dag, **conf)
        return self.settle()

    def states(self, run):
        return {name: task["state"] for name, task in self.api.tasks(run).items()}

    def clear(self, run, task):
        body = {"dry_run": False, "only_failed": False, "dag_run_id": run["dag_run_id"], "task_ids": [task]}
        self.api.call("POST", f"/dags/{run['dag_id']}/clearTaskInstances", json=body)
        self.settle()

    def log(self, run, task, try_number):
        path = f"/dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'])}/taskInstances/{task}/logs/{try_number}"
        return str(self.api.call("GET", path, headers={"Accept": "application/json"}))

    def login_of(self, user):
        passwords = self.root / "data/airflow/local/simple_auth_manager_passwords.json.generated"
        return {"username": user, "password": json.loads(passwords.read_text())[user]}

    def set_sweep(self, dag, cron):
        """Edits one rendered file, as a change to `sweep` would edit all."""
        [file] = self.root.glob(f"dags/*/{dag}.py")
        text = render_all(self.project)[file.relative_to(self.root / "dags").as_posix()]
        self.write(file, text.replace(NEVER, cron).encode())
        self.api.call("PUT", f"/parseDagFile/{self.api.dags()[dag]['file_token']}")
        self.airflow.wait_until(lambda: cron in self.api.dags()[dag]["timetable_summary"], "the new schedule")


def log_in(page, scene, user="admin"):
    page.goto(f"{scene.api.url}/")
    for field, text in scene.login_of(user).items():
        page.fill(f"input[name={field}]", text)
    page.click("button[type=submit]")
    page.get_by_role("link", name="Dags").first.wait_for()


def summary(runs):
    return [(run["dag_id"], run["run_type"], run["state"]) for run in runs]
