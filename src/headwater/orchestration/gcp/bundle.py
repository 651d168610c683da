"""The package and the project in one folder. Composer gets both, and the image the package."""

import shutil
from pathlib import Path

from headwater.dbt.listings import exploded_units, listing_path
from headwater.orchestration.rendering.dag_files import render_all
from headwater.project import checkouts
from headwater.project.files import read_text
from headwater.project.loading import Project
from headwater.running.job_code import PACKAGE, archive_of, package_files, project_files
from headwater.stores.folders import LocalFolder

BUNDLE = "build/bundle"
ARCHIVE = "project.zip"
PARTS = ("headwater", "headwater_project")


def write_bundle(project: Project) -> Path:
    """Airflow puts its DAGs folder on the import path, which makes the package importable without an index."""
    target = project.root / BUNDLE
    if target.exists():
        shutil.rmtree(target)
    package, files = (LocalFolder(target / part) for part in PARTS)
    for name in package_files():
        package.write(name, (PACKAGE / name).read_bytes())
    package.write(".airflowignore", b"*.py\n\\.py$\n")  # in both of Airflow's syntaxes
    for name in project_files(project.root):
        files.write(name, (project.root / name).read_bytes())
    files.write(checkouts.DEPLOYED_FILE, checkouts.as_deployed(project.root))
    for name, text in render_all(project).items():
        files.write(f"dags/{name}", text.encode())
    for name in map(listing_path, exploded_units(project)):
        files.write(name, read_text(project.root, name).encode() + b"\n")
    (target / ARCHIVE).write_bytes(archive_of(project.root))
    return target
