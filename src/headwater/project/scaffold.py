"""Writes a new project."""

import shutil
from pathlib import Path
from string import Template

from headwater.errors import UsageError
from headwater.project.declarations.publications import Publication
from headwater.project.loading import Project
from headwater.project.settings import Profile
from headwater.project.spec import parse_yaml

_PACKAGE = Path(__file__).parents[1]
_FILES = ("headwater.yaml", "airflow_settings.yaml", "requirements.txt")
_FOLDERS = ("include", "deploy")
_WORKFLOW = ".github/workflows/pull-request.yml"
_PRIVATE = ("__pycache__", ".terraform", "*.tfstate*", "*.tfvars")
_ONLY_FOR_EXAMPLES = "# Only the examples need the rest."
_RULES = "deploy/terraform/firestore.rules"


def write_project(target: Path, *, is_empty: bool = False) -> None:
    """Never overwrites. The files come from the wheel or, in a checkout, from the checkout itself."""
    template = _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parents[1]
    if target.is_file():
        raise UsageError(f"{target} is a file. Give a new or empty folder.")
    if taken := [name for name in (*_FILES, *_FOLDERS, "dags") if (target / name).exists()]:
        raise UsageError(f"{target} already has {', '.join(taken)}. Give a new or empty folder.")
    for name in ("deploy",) if is_empty else _FOLDERS:
        shutil.copytree(template / name, target / name, ignore=shutil.ignore_patterns(*_PRIVATE))
    for name in _FILES:
        shutil.copyfile(template / name, target / name)
    if is_empty:
        _make_empty_folders(target)
        for file in (target / "requirements.txt", target / "deploy/requirements.txt"):
            file.write_text(file.read_text("utf-8").partition(_ONLY_FOR_EXAMPLES)[0], "utf-8")
    _let_apps_read(target)
    if not (workflow := target / _WORKFLOW).exists():
        workflow.parent.mkdir(parents=True, exist_ok=True)
        (target / "deploy" / workflow.name).rename(workflow)
    with (target / ".gitignore").open("a", encoding="utf-8") as ignored:
        ignored.write("\n".join(["", "/build/", "/data/", *_PRIVATE, ""]))


def _make_empty_folders(target: Path) -> None:
    for name in ("sources", "sql", "publications"):
        (target / "include" / name).mkdir(parents=True)
        (target / "include" / name / ".gitkeep").touch()
    (target / "data/inbox").mkdir(parents=True, exist_ok=True)


def _let_apps_read(target: Path) -> None:
    """Fills the collections of the project's publications into Firestore's rules."""
    files = sorted(target.glob("include/publications/*.yaml"))
    collections = [parse_yaml(Publication, each.read_text("utf-8"), each.name).spec.collection for each in files]
    rules = Template((target / _RULES).read_text("utf-8"))
    (target / _RULES).write_text(rules.substitute(collections=[*collections, "serving_control"]), "utf-8")


def make_inbox(project: Project, profile: Profile) -> None:
    """Makes the folders that files are dropped in, so that nobody has to guess their names."""
    for unit in filter(lambda each: each.source.reads_folder, project.sources):
        inbox = profile.folders[unit.source.folder]
        for table in unit.source.tables.values():
            if table.folder and not inbox.startswith("gs://"):
                (project.root / inbox / table.folder).mkdir(parents=True, exist_ok=True)
