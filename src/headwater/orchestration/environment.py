"""How a worker finds its project and its profile. DAG files import this, so it loads nothing else."""

import os
from datetime import UTC, datetime
from pathlib import Path

PROJECT_FILES = "HEADWATER_PROJECT_FILES"
"""In a job: the address of the archive that has its project."""
FILE_DROP = "file_drop"
"""Starts the id of a run that `up` or the watch began for a change in a source's folder."""
CATCH_UP = "catch_up"
"""Starts the id of a run that they began for any other DAG that was stale."""


def profile_name() -> str:
    return os.environ.get("HEADWATER_PROFILE") or "local"


def is_offline() -> bool:
    return bool(os.environ.get("HEADWATER_OFFLINE"))


def project_root(dags_folder: Path) -> Path:
    return Path(os.environ.get("HEADWATER_PROJECT") or dags_folder.parent)


def dags_folder_of(dag_file: str) -> Path:
    return Path(dag_file).parents[1]


def run_id_for(purpose: str) -> str:
    return f"{purpose}__{datetime.now(UTC).isoformat()}"
