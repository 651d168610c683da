"""The package and the project in one folder, laid out for an Airflow in which Headwater is not installed."""

import json
import shutil
from pathlib import Path

from headwater.dbt.listings import exploded_units, listing_path
from headwater.orchestration.gcp.deploy_checks import require_all_in_include
from headwater.orchestration.rendering.dag_files import render_all
from headwater.project import checkouts
from headwater.project.declarations.airflow_settings import load_airflow_settings
from headwater.project.files import read_text
from headwater.project.loading import Project
from headwater.running.job_code import PACKAGE, archive_of, package_files, project_files
from headwater.stores.folders import LocalFolder

BUNDLE = "build/bundle"
ARCHIVE = "project.zip"
FOR_DAGS_FOLDER = ("headwater", "headwater_project")
FOR_PLUGINS_FOLDER = "headwater_plugin"
_NO_PYTHON_FILE = b"*.py\n\\.py$\n"
"""An .airflowignore, in both of Airflow's syntaxes."""
_PLUGIN = '''\
"""Loads Headwater's plugin. Composer's web server has no DAGs folder, so there it uses the copy beside this file."""

import os
import sys
from pathlib import Path

from airflow.configuration import conf

_folders = Path(conf.get("core", "dags_folder")), Path(__file__).with_name("copy")
_folder = next(each for each in _folders if (each / "headwater_project").is_dir())
sys.path.append(str(_folder))
os.environ.setdefault("HEADWATER_PROJECT", str(_folder / "headwater_project"))

from headwater.orchestration.plugin import HeadwaterPlugin
'''


def write_bundle(project: Project) -> Path:
    """Airflow puts its DAGs folder on the import path, which makes the package importable without an index."""
    require_all_in_include(project)
    target = project.root / BUNDLE
    if target.exists():
        shutil.rmtree(target)
    package, files = (LocalFolder(target / part) for part in FOR_DAGS_FOLDER)
    for name in package_files():
        package.write(name, (PACKAGE / name).read_bytes())
    package.write(".airflowignore", _NO_PYTHON_FILE)
    for name in project_files(project.root):
        files.write(name, (project.root / name).read_bytes())
    files.write(checkouts.DEPLOYED_FILE, checkouts.as_deployed(project.root))
    for name, text in render_all(project).items():
        files.write(f"dags/{name}", text.encode())
    for name in map(listing_path, exploded_units(project)):
        files.write(name, read_text(project.root, name).encode() + b"\n")
    (target / ARCHIVE).write_bytes(archive_of(project.root))
    _write_plugin(target)
    _write_pools(project, target)
    return target


def _write_plugin(bundle: Path) -> None:
    """Airflow would import each Python file in its plugins folder, so it is told to pass over the copy."""
    plugin = LocalFolder(bundle / FOR_PLUGINS_FOLDER)
    for part in FOR_DAGS_FOLDER:
        shutil.copytree(bundle / part, plugin.root / "copy" / part)
    plugin.write("copy/.airflowignore", _NO_PYTHON_FILE)
    plugin.write("headwater_plugin.py", _PLUGIN.encode())


def _write_pools(project: Project, bundle: Path) -> None:
    """Writes the file that `airflow pools import` takes."""
    pools = {
        each.pool_name: {"slots": each.pool_slot, "description": each.pool_description or ""}
        for each in load_airflow_settings(project.root).pools or ()
    }
    (bundle / "pools.json").write_text(json.dumps(pools, indent=2), "utf-8")
