"""`headwater demo`: the simulated market, through a real Airflow."""

import json
import math
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TaskID, TextColumn

from headwater.cli.output.factsheet import print_factsheets
from headwater.cli.output.printing import err, note, say
from headwater.cli.up import print_login
from headwater.dashboard.report import write_report
from headwater.errors import DataError, ProjectError, UsageError
from headwater.market.simulation import Size, write_market
from headwater.orchestration.local.api import Record
from headwater.orchestration.local.private_airflow import LocalAirflow, local_airflow, only_airflow
from headwater.orchestration.rendering.dag_files import write_dags
from headwater.project.loading import Project
from headwater.project.settings import DEMO, DEMO_FOLDER
from headwater.project.units import ServingUnit
from headwater.reports.status import read_status
from headwater.serve.stores import open_documents
from headwater.stores.profile import services_for

_SERVING = "serve_stoxx"


def run_demo(project: Project, *, keep: bool, port: int) -> None:
    if project.problems:
        raise ProjectError(*project.problems)
    if _SERVING not in project.units:
        raise UsageError(
            "the demo runs the example pipeline. Try it in a project from `headwater init` without --empty."
        )
    write_dags(project)
    with only_airflow(project, DEMO):
        _simulate(project)
        note("Starting a private Airflow...")
        with local_airflow(project, DEMO, port=port, is_offline=True, starts_paused=True) as airflow:
            _ingest(project, airflow)
            _print_result(project)
            report, _ = write_report(project, services_for(project, DEMO), DEMO, is_offline=True)
            say(f"The dashboard, as one file: {report}")
            if keep:
                print_login(airflow)
                note("Ctrl-C stops Airflow.")
                with suppress(KeyboardInterrupt):
                    airflow.wait_until(lambda: False, "Ctrl-C", seconds=math.inf)
    command = "headwater" if shutil.which("headwater") else Path(sys.executable).with_name("headwater")
    say(f"To see these runs and their Assets in Airflow's UI: {_relative(command)} up --profile demo")


def _relative(command: str | Path) -> str | Path:
    return (
        command.relative_to(Path.cwd()) if isinstance(command, Path) and command.is_relative_to(Path.cwd()) else command
    )


def _simulate(project: Project) -> None:
    for path in (project.root / DEMO_FOLDER).iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != "airflow.lock":
            path.unlink()
    size, folders = Size(), project.profile(DEMO).folders
    note(f"Simulating {size.indices} indices of {size.members} invented companies over {size.years} years...")
    write_market(project.root / folders["inbox"], project.root / folders["indices"], size)


def _ingest(project: Project, airflow: LocalAirflow) -> None:
    """Unpausing a DAG starts the run that its cron last asked for. Nothing else is triggered.

    The order only saves time. The sweeps go first, while they have nothing to do, and silver sleeps through
    the index definitions, so that it is built once.
    """
    needed = {_SERVING}
    for unit in reversed(project.units.values()):
        needed.update(project.upstream(unit) if unit.name in needed else ())
    sources = [unit for unit in project.sources if unit.name in needed]
    definitions = [unit.name for unit in sources if unit.source.type != "files"]
    files = [unit.name for unit in sources if unit.source.type == "files"]
    consumers = [name for name in project.units if name in needed and name not in definitions + files]
    readers = [name for name in consumers if set(project.upstream(project.units[name])) & set(definitions)]

    columns = (SpinnerColumn(), TextColumn("{task.description:<24}"), BarColumn(24), MofNCompleteColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        follower = _Follower(project, airflow, progress)
        follower.run(consumers)
        for name in readers:
            airflow.api.set_paused(name, True)
        follower.run(definitions)
        follower.run(readers + files)


class _Follower:
    """Shows each run from the moment it starts. Idle sweeps are passed over."""

    def __init__(self, project: Project, airflow: LocalAirflow, progress: Progress) -> None:
        self._project, self._airflow, self._progress = project, airflow, progress
        self._bars: dict[str, TaskID] = {}
        self._ended: set[str] = set()

    def run(self, dags: list[str]) -> None:
        for name in dags:
            self._airflow.api.set_paused(name, False)
        self._airflow.wait_until(lambda: self._are_done(dags), "the demo's runs", seconds=900)

    def _are_done(self, dags: list[str]) -> bool:
        runs = self._airflow.api.runs()
        for run in runs:
            self._show(run)
        have_ended = all(run["state"] == "success" for run in runs)
        return have_ended and {run["dag_id"] for run in runs} >= set(dags) and self._airflow.api.is_quiet()

    def _show(self, run: Record) -> None:
        unit, key = self._project.units[run["dag_id"]], f"{run['dag_id']} {run['dag_run_id']}"
        if run["state"] == "failed":
            statuses = read_status(self._project, services_for(self._project, DEMO))
            reasons = [reason for each in statuses if each.state == "failed" for reason in each.reasons]
            raise DataError("\n".join([f"{unit.name} failed. Its logs are in {DEMO_FOLDER}/airflow/logs.", *reasons]))
        if key in self._ended or (unit.inputs and run["run_type"] != "asset_triggered"):
            return
        if key not in self._bars:
            layers = " and ".join(sorted({table.partition(".")[0] for table in unit.inputs}))
            note(f"{unit.name:<24} {f'woken by {layers} Assets' if layers else 'started'}", "")
            self._bars[key] = self._progress.add_task(unit.name, total=len(unit.tasks))
        if run["state"] == "success":
            self._ended.add(key)
            self._progress.remove_task(self._bars[key])
            note(f"{unit.name:<24} done: {len(unit.tasks)} tasks in {run['duration']:.0f} s", "green")
        elif err.is_terminal:
            states = [each["state"] for each in self._airflow.api.tasks(run).values()]
            self._progress.update(self._bars[key], completed=states.count("success") + states.count("skipped"))


def _print_result(project: Project) -> None:
    unit = project.unit(_SERVING)
    assert isinstance(unit, ServingUnit)
    store, path = open_documents(services_for(project, DEMO)), unit.publication.control_path()
    if (control := store.get(path)) is None:
        raise DataError("nothing was published. `headwater status --profile demo` says why.")
    print_factsheets(list(store.collection(unit.publication.collection).values()))
    say(f"\n{path} (simulated)", "bold")
    say(json.dumps(control, indent=2) + "\n")
