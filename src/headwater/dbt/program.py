"""Runs dbt for a unit, and reads what it prints."""

import json
import logging
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from headwater.errors import DataError, ProjectError, TransientError
from headwater.project.settings import DuckDBFile, Profile
from headwater.project.units import DbtUnit
from headwater.temporary import temporary_folder

Node = dict[str, Any]
_KEYS = (
    *("name", "unique_id", "resource_type", "depends_on", "original_file_path", "fqn", "config"),
    *("database", "schema", "alias", "identifier"),
)
_ERRORS_SHOWN = 20

log = logging.getLogger(__name__)


def executable(root: Path, unit: DbtUnit) -> str:
    name = Template(unit.dbt.executable).safe_substitute(os.environ)
    if not (found := shutil.which(root / name if "/" in name else name)):
        raise ProjectError(
            unit.origin.problem(("executable",), f"cannot run '{name}'. Install dbt, and give its path.")
        )
    return str(found)


def environment(root: Path, profile: Profile) -> dict[str, str]:
    """Returns what dbt gets on top of the task's own."""
    path = {"HEADWATER_DUCKDB": str(root / profile.warehouse.path)} if isinstance(profile.warehouse, DuckDBFile) else {}
    return {
        "DO_NOT_TRACK": os.environ.get("DO_NOT_TRACK", "1"),
        "HEADWATER_SCHEMA_PREFIX": profile.schema_prefix,
        **path,
    }


@dataclass(frozen=True)
class Program:
    root: Path
    unit: DbtUnit
    profile_name: str
    profile: Profile
    scratch: Path

    def nodes(self, *selection: str) -> list[Node]:
        """It opens no database."""
        events = self._events("ls", *selection, "--output=json", *(f"--output-keys={each}" for each in _KEYS))
        printed = (each["info"]["msg"] for each in events)  # a project's macros may print too
        found = (json.loads(each) for each in printed if each.startswith('{"') and '"unique_id": ' in each)
        return sorted(found, key=lambda node: node["unique_id"])

    def run(self, *arguments: str, is_quiet: bool = False) -> dict[str, str]:
        """Returns the status of each node. If it is quiet, dbt's errors, which may quote values, are not logged."""
        infos = (each["data"].get("node_info") for each in self._events(*arguments, is_quiet=is_quiet))
        return {
            each["unique_id"]: each["node_status"]
            for each in infos
            if each and each.get("node_status") not in (None, "None")
        }

    def _events(self, *arguments: str, is_quiet: bool = False) -> Iterator[dict[str, Any]]:
        dbt = self.unit.dbt
        command = [
            *(executable(self.root, self.unit), *arguments),
            f"--project-dir={self.root / dbt.project}",
            f"--profiles-dir={self.root / (dbt.profiles_dir or dbt.project)}",
            f"--target={dbt.targets.get(self.profile_name, self.profile_name)}",
            f"--target-path={self.scratch}",
            f"--log-path={self.scratch}",
            *("--log-format=json", "--no-use-colors"),
        ]
        errors, env = [], os.environ | environment(self.root, self.profile)
        with subprocess.Popen(
            command,
            cwd=self.root / dbt.project,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            try:
                for line in process.stdout or ():
                    if not line.startswith('{"'):
                        errors.append(line.rstrip())
                        continue
                    info = (event := json.loads(line))["info"]
                    errors += [info["msg"]] if info["level"] == "error" else []
                    is_shown = not is_quiet or info["name"].startswith("Log")  # as a node starts or ends
                    if arguments[0] != "ls" and info["msg"].strip() and is_shown:
                        log.info("%s", info["msg"])
                    yield event
            except BaseException:
                process.kill()  # or a task that timed out would leave it writing
                raise
        if process.returncode:
            # With 1, dbt ran and a model or a test failed. Otherwise it could not start, or could not connect.
            kind = DataError if process.returncode == 1 else TransientError
            is_parsing = arguments[0] == "ls"
            failed = (
                "dbt cannot parse the project" if is_parsing else f"dbt {arguments[0]} failed, and nothing was released"
            )
            error = kind("\n".join([f"{failed}.", *errors[-_ERRORS_SHOWN:]]))
            raise error.passing_on(f"{failed}. Run dbt yourself to see why")


@contextmanager
def program(root: Path, unit: DbtUnit, profile_name: str, profile: Profile) -> Iterator[Program]:
    """dbt's own artifacts go to a temporary folder, so that a run changes no file of the project."""
    with temporary_folder() as scratch:
        yield Program(root, unit, profile_name, profile, scratch)
