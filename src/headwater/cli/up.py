"""`headwater up`."""

import time
from contextlib import suppress

from headwater.cli.output.printing import note, say
from headwater.dbt.listings import write_listings
from headwater.errors import ProjectError
from headwater.orchestration.local.folder_watch import Watcher
from headwater.orchestration.local.private_airflow import LocalAirflow, local_airflow
from headwater.orchestration.rendering.dag_files import write_dags
from headwater.project.loading import Project
from headwater.project.scaffold import make_inbox
from headwater.stores.profile import Services


def run_up(project: Project, services: Services, profile: str, *, is_offline: bool, port: int) -> None:
    if problems := write_listings(project, profile)[1]:
        raise ProjectError(*problems)
    write_dags(project)
    make_inbox(project, services.profile)
    note("Starting Airflow...")
    with (
        suppress(KeyboardInterrupt),
        local_airflow(project, profile, port=port, is_offline=is_offline) as airflow,
    ):
        print_login(airflow)
        folders = " and ".join(services.profile.folders.values())
        note(f"Watching {folders}. Ctrl-C stops Airflow.")
        watcher = Watcher(project, services, airflow.api, is_offline)
        while True:
            watcher.look()
            airflow.processes.require_alive()
            time.sleep(1)
    note("Airflow has stopped.")


def print_login(airflow: LocalAirflow) -> None:
    say(
        f"Airflow's UI: {airflow.api.url}  user: {airflow.api.username}  password: {airflow.api.password}",
        "bold",
    )
