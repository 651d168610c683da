"""Finds what works in a checkout and would not work once it is deployed."""

from collections.abc import Iterator
from os.path import normpath
from pathlib import Path

from headwater.errors import Problem, ProjectError
from headwater.project.files import linked_folders, read_text
from headwater.project.loading import Project
from headwater.project.models.python_models import modules_imported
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
    problems += _exports_into_include(project)
    if problems:
        raise ProjectError(*problems)


def _exports_into_include(project: Project) -> Iterator[Problem]:
    """A job has its own copy of include/, which it can read sources from, and which ends with the job."""
    serving = [unit for unit in project.units.values() if isinstance(unit, ServingUnit)]
    for profile in (each for each in project.settings.profiles.values() if each.has_jobs):
        for unit in serving:
            for folder in {profile.folders.get(each.folder, "") for each in unit.publication.exports.values()}:
                if normpath(folder).startswith("include/"):
                    advice = "Give the profile a folder that starts with gs://."
                    yield Problem(unit.path, None, f"what a job exports to {folder} would be lost with it. {advice}")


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
            for file in (each for each in (f"{module}.py", f"{module}/__init__.py") if (project.root / each).is_file()):
                yield unit.path, file
                imported = modules_imported(project.root, file, read_text(project.root, file))
                yield from ((file, each.path) for each in imported)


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
