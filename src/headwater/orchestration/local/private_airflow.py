"""A private Airflow on a loopback port, for `up` and `demo`."""

import json
import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from headwater.errors import TransientError, UsageError
from headwater.orchestration.local.api import AirflowApi
from headwater.orchestration.local.processes import Processes, supervised
from headwater.project.declarations.airflow_settings import load_airflow_settings
from headwater.project.loading import Project
from headwater.project.settings import airflow_home

HOST = "127.0.0.1"
_USER = "admin"
_ADDRESS = "address"


@dataclass(frozen=True)
class LocalAirflow:
    api: AirflowApi
    processes: Processes

    def wait_until(self, is_done: Callable[[], object], what: str, *, seconds: float = 300) -> None:
        deadline = time.monotonic() + seconds
        while not is_done():
            self.processes.require_alive()
            if time.monotonic() > deadline:
                raise TransientError(f"gave up waiting for {what} after {seconds:.0f} s.")
            time.sleep(0.4)


@contextmanager
def only_airflow(project: Project, profile: str) -> Iterator[None]:
    """Makes sure that a profile has only one Airflow. The lock lies beside its home, which the demo deletes."""
    home = project.root / airflow_home(profile)
    home.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{home}.lock", is_singleton=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UsageError(f"Airflow is already running for the profile '{profile}'. Stop that one first.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def local_airflow(
    project: Project,
    profile: str,
    *,
    port: int = 0,
    is_offline: bool = False,
    starts_paused: bool = False,
    slots: int = 3,
    prefix: str = "",
    settings: Mapping[str, str] = {},
) -> Iterator[LocalAirflow]:
    """Yields once Airflow knows every DAG and has the settings of airflow_settings.yaml. Port 0 is any free one.

    `prefix` is the path that it is served under, and `settings` are more of Airflow's own variables.
    """
    declared = load_airflow_settings(project.root)
    home = project.root / airflow_home(profile)
    with only_airflow(project, profile):
        home.mkdir(exist_ok=True)
        home.chmod(0o700)  # Airflow leaves its password file and keys readable by all
        (home / _ADDRESS).unlink(missing_ok=True)
        port = _free_port(port)
        url = f"http://{HOST}:{port}{prefix}"
        environment = _environment(project.root, home, port, url) | {
            "HEADWATER_PROFILE": profile,
            "HEADWATER_OFFLINE": "1" if is_offline else "",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": str(starts_paused),
            "AIRFLOW__CORE__PARALLELISM": str(slots),
            **settings,
        }
        with (
            supervised(home, environment) as processes,
            closing(AirflowApi(url, _USER, _password(home))) as api,
        ):
            processes.start("migration", "-m", "airflow", "db", "migrate")
            processes.finish("migration")
            processes.start("api-server", "-m", "headwater.orchestration.local.api_server")
            processes.start("dag-processor", "-m", "airflow", "dag-processor")

            airflow = LocalAirflow(api, processes)
            airflow.wait_until(lambda: _is_listening(port), "Airflow's API")
            api.apply(declared)
            # A scheduler whose tasks lack their pools keeps SQLite so busy that the pools cannot be written.
            processes.start("scheduler", "-m", "headwater.orchestration.local.scheduler")
            airflow.wait_until(lambda: project.units.keys() <= api.dags().keys(), "Airflow to read dags/")
            if project.profile(profile).file_events:
                processes.start("triggerer", "-m", "airflow", "triggerer", "--skip-serve-logs")
            (home / _ADDRESS).write_text(url, encoding="utf-8")
            yield airflow


def running_airflow(project: Project, profile: str) -> AirflowApi | None:
    """Returns the one that the environment names, or else the one that `up` or `demo` is running for this profile."""
    if url := os.environ.get("HEADWATER_AIRFLOW_URL"):
        if not (token := os.environ.get("HEADWATER_AIRFLOW_TOKEN")):
            raise UsageError("HEADWATER_AIRFLOW_URL is set, and HEADWATER_AIRFLOW_TOKEN is not.")
        return AirflowApi(url, "", "", token)
    home = project.root / airflow_home(profile)
    if not (home / _ADDRESS).exists():
        return None
    # The address outlives its Airflow, and the lock does not.
    with suppress(Timeout), FileLock(f"{home}.lock", timeout=0):
        return None
    return AirflowApi((home / _ADDRESS).read_text(encoding="utf-8"), _USER, _password(home))


def _environment(root: Path, home: Path, port: int, url: str) -> dict[str, str]:
    """The user's own Airflow settings are left out: they may name another Airflow's database."""
    config: dict[str, dict[str, object]] = {
        "core": {
            "dags_folder": root / "dags",
            "load_examples": False,
            "execution_api_server_url": f"{url}/execution/",
            "hostname_callable": "socket.gethostname",  # the default asks DNS, and stalls with no network
            "min_serialized_dag_update_interval": 0,
        },
        "api": {"host": HOST, "port": port, "base_url": url, "instance_name": "Headwater"},
        "api_auth": {"jwt_secret": secrets.token_urlsafe(64)},
        # The defaults suit a large deployment, and cost a laptop a second for every task.
        # And after a restart, they would leave its tasks for five minutes.
        "scheduler": {"scheduler_idle_sleep_time": 0.1, "orphaned_tasks_check_interval": 10},
        "workers": {"min_heartbeat_interval": 1},
        "dag_processor": {"refresh_interval": 5, "parsing_processes": 1},
    }
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW__", "AIRFLOW_CONFIG"))
    }
    return {
        "DO_NOT_TRACK": "1",  # for Cosmos
        **inherited,
        **{f"AIRFLOW__{part}__{key}".upper(): str(value) for part in config for key, value in config[part].items()},
        "AIRFLOW_HOME": str(home),
        "HEADWATER_PROJECT": str(root),
        **{name: f"{HOST},{os.environ.get(name, '')}" for name in ("NO_PROXY", "no_proxy")},
    }


def _password(home: Path) -> str:
    file = home / "simple_auth_manager_passwords.json.generated"
    if not file.exists():
        file.write_text(json.dumps({_USER: secrets.token_urlsafe(12)}), encoding="utf-8")
    return str(json.loads(file.read_text(encoding="utf-8"))[_USER])


def _free_port(wanted: int) -> int:
    try:
        with socket.create_server((HOST, wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise UsageError(f"cannot listen on port {wanted}: {error.strerror}. Choose another.") from None


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
