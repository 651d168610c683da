"""How a worker finds its project and its profile. DAG files import this, so it loads nothing else."""

import os
from pathlib import Path


def profile_name() -> str:
    return os.environ.get("HEADWATER_PROFILE") or "local"


def is_offline() -> bool:
    return bool(os.environ.get("HEADWATER_OFFLINE"))


def project_root(dags_folder: Path) -> Path:
    return Path(os.environ.get("HEADWATER_PROJECT") or dags_folder.parent)


def dags_folder_of(dag_file: str) -> Path:
    return Path(dag_file).parents[1]
