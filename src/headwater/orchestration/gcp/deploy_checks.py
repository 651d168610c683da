"""Finds what works in a checkout and would not work once it is deployed."""

from collections.abc import Iterator
from os.path import normpath
from pathlib import Path

from headwater.errors import Problem, ProjectError
from headwater.project.files import linked_folders, read_text
from headwater.project.loading import Project
from headwater.project.settings import Profile
from headwater.project.units import DbtUnit, ServingUnit

_TERRAFORM = "deploy/terraform"


def require_all_in_include(project: Project) -> None:
    """Refuses a project that needs a file from outside include/, since only that folder is deployed."""
    problems = [
        Problem(path, None, f"it needs {needed}, and only what is in include/ is deployed. Move that there.")
        for path, needed in dict.fromkeys(_files_needed(project))
        if not Path(normpath(needed)).is_relative_to("include")
    ]
    why = "this is a link to a folder, which is not deployed. Put the folder itself here."
    problems += [Problem(path, None, why) for path in linked_folders(project.root, "include")]
    if problems:
        raise ProjectError(*problems)


def _files_needed(project: Project) -> Iterator[tuple[str, str]]:
    """Yields each declaration or model with a file or folder of the project that it uses."""
    for model in project.models:
        yield from ((model.origin.path, each.path) for each in model.included)
    for unit in project.units.values():
        if isinstance(unit, DbtUnit):
            yield unit.path, unit.dbt.project
    for unit in project.sources:
        for reference in unit.source.functions().values():
            module = reference.partition(":")[0].replace(".", "/")
            files = (f"{module}.py", f"{module}/__init__.py")
            yield from ((unit.path, each) for each in files if (project.root / each).is_file())


def terraform_warnings(project: Project, profile: Profile) -> Iterator[str]:
    """Yields each name of the project's that its Terraform files do not mention. A team may have rewritten those."""
    wanted: dict[tuple[str, str], str] = {}
    for publication in (unit.publication for unit in project.units.values() if isinstance(unit, ServingUnit)):
        control = publication.control_path().partition("/")[0]
        for name in (*publication.collections, control):
            wanted["firestore.rules", f"'{name}'"] = f"apps may not read the collection {name}"
        wanted["receiver.tf", f'"{control}/'] = f"the receiver is not called for the control documents in {control}"
    if datasets := profile.gold_in_bigquery:
        prefix = datasets.dataset_prefix
        wanted["data.tf", f'"{prefix}$'] = f"it makes no datasets whose names start with {prefix}"
    for (file, text), consequence in wanted.items():
        path = Path(_TERRAFORM, file).as_posix()
        if (project.root / path).is_file() and text not in read_text(project.root, path):
            yield f"As {path} stands, {consequence}. Edit it, and apply Terraform."
