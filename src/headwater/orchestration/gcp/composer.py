"""Deploys a bundle to Cloud Composer, with gcloud."""

import json
import logging
import os
import re
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from headwater.errors import TransientError, UsageError
from headwater.orchestration.gcp.bundle import ARCHIVE, BUNDLE, FOR_DAGS_FOLDER, FOR_PLUGINS_FOLDER, write_bundle
from headwater.orchestration.gcp.deploy_checks import terraform_warnings
from headwater.project.declarations.airflow_settings import load_airflow_settings
from headwater.project.files import read_text
from headwater.project.loading import Project
from headwater.project.settings import WATCH_DAG
from headwater.running.job_code import DEPLOYED
from headwater.stores.profile import fill, services_for, variables_in_use, variables_of

NOT_FOR_COMPOSER = {
    *("apache-airflow", "sqlalchemy"),  # it has its own
    *("exchange-calendars", "python-calamine", "xlrd", "yfinance"),  # only the job reads files and fetches
    *("psutil", "rich", "typer"),  # for the command
}
_IMAGE_REQUIREMENTS = "deploy/requirements.txt"
_OLDEST_GCLOUD = 582
_PARSE_WAIT_SECONDS = 900

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Gcloud:
    project: Project
    google_project: str
    region: str
    environment: str
    show: Callable[[str], None]
    is_dry_run: bool

    def run(self, *arguments: str, after: tuple[str, ...] = ()) -> str:
        command = ["gcloud", *arguments, f"--project={self.google_project}", *(("--", *after) if after else ())]
        self.show(shlex.join(command))
        if self.is_dry_run:
            return ""
        try:
            done = subprocess.run(command, cwd=self.project.root, stdout=subprocess.PIPE, text=True, check=False)
        except FileNotFoundError:
            raise UsageError("gcloud is not installed. `--dry-run` prints the commands that it would run.") from None
        if done.returncode:
            raise TransientError(f"that command failed. Mend the cause, and deploy again.\n{done.stdout}".strip())
        return done.stdout

    def composer(self, verb: str, *arguments: str, after: tuple[str, ...] = ()) -> str:
        where = f"--location={self.region}"
        return self.run("composer", "environments", verb, self.environment, where, *arguments, after=after)

    def paused_by_dag(self) -> dict[str, bool]:
        """Airflow's logs share the output, and the list is its one line of JSON."""
        output = self.composer("run", "dags", "list", after=("--output=json",))
        lists = [json.loads(line) for line in output.splitlines() if line.startswith(('[{"', "[]"))]
        return {each["dag_id"]: str(each["is_paused"]) == "True" for dags in lists for each in dags}


def deploy(
    project: Project,
    profile: str,
    environment: str,
    image: str | None,
    show: Callable[[str], None],
    *,
    is_dry_run: bool,
) -> None:
    """A deploy can be repeated. A dry run asks Google nothing, and so shows what a first deploy would run."""
    settings = services_for(project, profile).profile
    if not settings.google or not settings.cloud_run:
        raise UsageError(f"the profile '{profile}' has no `cloud_run`, whose region a deploy needs.")
    gcloud = _Gcloud(project, settings.google.project, settings.cloud_run.region, environment, show, is_dry_run)
    airflow = load_airflow_settings(project.root)
    _require_recent(gcloud)
    write_bundle(project)
    for warning in terraform_warnings(project, settings):
        log.warning("%s", warning)

    config = json.loads(gcloud.composer("describe", "--format=json") or "{}").get("config", {})
    _update_software(gcloud, config.get("softwareConfig", {}), profile)
    # Pools come before the DAGs, whose tasks would never start without them.
    for pool in airflow.pools or ():
        gcloud.composer("run", "pools", "set", after=(pool.pool_name, str(pool.pool_slot), pool.pool_description or ""))
    for variable in airflow.variables or ():
        gcloud.composer("run", "variables", "set", after=(variable.variable_name, variable.variable_value or ""))

    before = gcloud.paused_by_dag()
    gcloud.run("storage", "cp", f"{BUNDLE}/{ARCHIVE}", f"{settings.stage.rstrip('/')}/{DEPLOYED}")
    if image:
        gcloud.run("run", "jobs", "update", settings.cloud_run.job, f"--region={gcloud.region}", f"--image={image}")
    bucket = config.get("dagGcsPrefix", "gs://COMPOSER_BUCKET/dags").removesuffix("/dags")
    for part, folder in (dict.fromkeys(FOR_DAGS_FOLDER, "dags") | {FOR_PLUGINS_FOLDER: "plugins"}).items():
        mirror = ("--recursive", "--checksums-only", "--delete-unmatched-destination-objects")
        gcloud.run("storage", "rsync", f"{BUNDLE}/{part}", f"{bucket}/{folder}/{part}", *mirror)
    gcloud.composer("restart-web-server", "--async")  # which reads its plugins only when it starts
    _unpause_new(gcloud, before)


def _require_recent(gcloud: _Gcloud) -> None:
    """An older one refuses Airflow's commands, and would say so only after the slow updates."""
    version = json.loads(gcloud.run("version", "--format=json") or "{}").get("Google Cloud SDK")
    if version and int(version.partition(".")[0]) < _OLDEST_GCLOUD:
        raise UsageError(f"gcloud {version} is too old for Airflow 3.3. Update it to {_OLDEST_GCLOUD} or later.")


def _update_software(gcloud: _Gcloud, software: Mapping[str, Any], profile: str) -> None:
    """Each update restarts Airflow and takes minutes, and Composer refuses one that changes nothing."""
    installed = software.get("pypiPackages", {})
    packages = _packages_for_composer(gcloud.project)
    if changed := [name + rest for name, rest in packages.items() if installed.get(name) != rest]:
        gcloud.composer("update", *(f"--update-pypi-package={each}" for each in changed))

    templates = {unit.path: unit.source.template for unit in gcloud.project.sources if unit.source.template}
    for path, template in templates.items():
        fill(template, f"the template in {path}")
    of_templates = {name: os.environ[name] for each in templates.values() for name in variables_of(each)}
    wanted = {"HEADWATER_PROFILE": profile} | variables_in_use(gcloud.project, profile) | of_templates
    if not wanted.items() <= software.get("envVariables", {}).items():
        if commas := [name for name, value in wanted.items() if "," in value]:
            raise UsageError(f"{commas[0]} holds a comma, which gcloud would take for the start of another variable.")
        gcloud.composer("update", f"--update-env-variables={','.join(map('='.join, wanted.items()))}")


def _packages_for_composer(project: Project) -> dict[str, str]:
    """Composer plans what the job builds, so both must read and translate SQL with the same sqlglot."""
    packages = _requirements(project, "requirements.txt")
    in_image = _requirements(project, _IMAGE_REQUIREMENTS) if (project.root / _IMAGE_REQUIREMENTS).exists() else {}
    return packages | {"sqlglot": in_image.get("sqlglot") or f"=={metadata.version('sqlglot')}"}


def _requirements(project: Project, path: str) -> dict[str, str]:
    """Returns each package of the file that Composer needs, with its extras and versions."""
    lines = (line.partition("#")[0].replace(" ", "") for line in read_text(project.root, path).splitlines())
    matches = filter(None, (re.fullmatch(r"(\w[\w.-]*)(.*)", line) for line in lines))
    return {match[1].lower(): match[2] for match in matches if match[1].lower() not in NOT_FOR_COMPOSER}


def _unpause_new(gcloud: _Gcloud, before: dict[str, bool]) -> None:
    """A DAG that was already there and paused stays so: someone may have paused it for a reason."""
    dags = [*gcloud.project.units, WATCH_DAG]
    if paused := [name for name in dags if before.get(name)]:
        log.warning("Left paused: %s. Unpause them in Airflow when they should run.", ", ".join(paused))
    new = [name for name in dags if name not in before]
    deadline = time.monotonic() + _PARSE_WAIT_SECONDS
    while new and not gcloud.is_dry_run and (missing := set(new) - gcloud.paused_by_dag().keys()):
        if time.monotonic() > deadline:
            raise TransientError(
                f"Airflow has not read {', '.join(sorted(missing))}. Look for import errors in its UI."
            )
        time.sleep(20)
    for name in new:
        gcloud.composer("run", "dags", "unpause", after=(name,))
