"""A Cloud Run client that executes a job's arguments here, as its container would.

An Airflow home's config/airflow_local_settings.py calls `install`.
"""

import json
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

from airflow.providers.google.cloud.hooks.cloud_run import CloudRunHook
from google.api_core.exceptions import Aborted
from google.cloud import run_v2
from google.cloud.run_v2 import Container, EnvVar, Execution, Job, RunJobRequest

# The image has no Airflow.
ENTRY_POINT = "import runpy, sys; sys.modules['airflow'] = None; runpy.run_module('headwater', run_name='__main__')"


class JobsClient:
    """`folder` holds job.json, with its image's folder and its variables, and gets a line for each execution."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.job = json.loads((self.folder / "job.json").read_text())

    def run_job(self, request):
        assert request.name == self.job["name"]
        [container] = request.overrides.container_overrides
        if (self.folder / f"slow_{container.args[2]}").exists():
            return self._never_starting(container)
        if (self.folder / f"large_{container.args[2]}").exists():
            return self._out_of_memory()
        started = datetime.now(UTC)
        done = subprocess.run(
            [sys.executable, "-c", ENTRY_POINT, *container.args],
            cwd=self.job["image"],
            env={
                **self.job["env"],
                **{each.name: each.value for each in container.env},
                "PYTHONPATH": self.job["image"],
            },
            capture_output=True,
            text=True,
            check=False,
        )
        with (self.folder / "executions.jsonl").open("a") as executions:
            record = {"request": RunJobRequest.to_dict(request), "output": done.stdout + done.stderr}
            executions.write(json.dumps(record) + "\n")
        error = Aborted(f"The container exited with {done.returncode}.") if done.returncode else None

        def result(timeout):
            if error:
                raise error
            return Execution(job=request.name.rpartition("/")[2], task_count=1, succeeded_count=1)

        metadata = Execution(
            name=f"executions/{uuid4().hex}",
            log_uri="https://console.example/logs",
            start_time=started,
            completion_time=datetime.now(UTC),
        )
        return SimpleNamespace(metadata=metadata, result=result, exception=lambda timeout: error)

    def _never_starting(self, container):
        """It leaves its arguments in starting.json, and ends when it is cancelled."""
        (self.folder / "starting.json").write_text(json.dumps(list(container.args)))

        def result(timeout):
            while not (self.folder / "cancelled").exists():
                time.sleep(0.1)
            raise Aborted("Cancelled by user.")

        metadata = Execution(name="executions/slow")
        return SimpleNamespace(metadata=metadata, result=result, exception=lambda timeout: Aborted("Cancelled"))

    def _out_of_memory(self):
        error = Aborted("Task step-task0 failed with message: The configured memory limit was reached.")

        def result(timeout):
            raise error

        return SimpleNamespace(
            metadata=Execution(name="executions/large"), result=result, exception=lambda timeout: error
        )

    def get_job(self, request):
        """With its secrets in plain sight, as a careless job has them."""
        job = Job(name=request.name)
        variables = [EnvVar(name=name, value=value) for name, value in self.job["env"].items()]
        job.template.template.containers.append(Container(env=variables))
        return job


def install(folder):
    CloudRunHook.get_conn = lambda self, **where: JobsClient(folder)
    CloudRunHook.get_credentials = lambda self: None

    def cancel_execution(name, timeout):
        Path(folder, "cancelled").write_text(name)

    run_v2.ExecutionsClient = lambda credentials: SimpleNamespace(cancel_execution=cancel_execution)
