"""The code that a job runs: Headwater's own from its image, and the project's files from the stage, by their hash."""

import hashlib
import io
import zipfile
from pathlib import Path

from headwater.errors import TransientError
from headwater.project import checkouts
from headwater.project.settings import SETTINGS_FILE, Google
from headwater.stores.connections import EnvironmentConnections
from headwater.stores.folders import LocalFolder
from headwater.stores.profile import Services, bucket_folder

PACKAGE = Path(__file__).parents[1]
DEPLOYED = "projects/deployed.zip"
"""In the stage, for the commands that a person runs in the job. A task names its own archive."""


def package_files() -> list[str]:
    return [
        each.name
        for each in LocalFolder(PACKAGE).entries()
        if each.name.endswith((".py", ".js", ".css", ".html")) and not each.name.startswith("template/")
    ]


def project_files(root: Path) -> list[str]:
    names = (each.name for each in LocalFolder(root).entries("include"))
    return [SETTINGS_FILE, *(name for name in names if "__pycache__" not in name)]


def package_version() -> str:
    """Stands for Headwater's own code, wherever it is installed."""
    total = hashlib.sha256()
    for name in package_files():
        total.update(hashlib.sha256(name.encode()).digest() + hashlib.sha256((PACKAGE / name).read_bytes()).digest())
    return total.hexdigest()[:16]


def require_package(expected: str) -> None:
    """Transient, because it is what a deploy looks like from half way."""
    if (own := package_version()) != expected:
        raise TransientError(f"the job has Headwater {own} and the DAG has {expected}. Deploy with a new image.")


def archive_of(root: Path) -> bytes:
    """The same files give the same bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in project_files(root):
            archive.writestr(zipfile.ZipInfo(name), (root / name).read_bytes(), zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo(checkouts.DEPLOYED_FILE), checkouts.as_deployed(root))
    return content.getvalue()


def upload_project(services: Services) -> str:
    """Returns where it lies."""
    content = archive_of(services.root)
    services.stage.write(name := f"projects/{hashlib.sha256(content).hexdigest()}.zip", content)
    return f"{services.profile.stage.rstrip('/')}/{name}"


def unpack_project(address: str, target: Path) -> None:
    """Uses the job's own credentials, since the profile is among those files."""
    folder, _, name = address.rpartition("/")
    content = bucket_folder(folder, EnvironmentConnections(), Google(project="")).read(name)
    if name not in (Path(DEPLOYED).name, f"{hashlib.sha256(content).hexdigest()}.zip"):
        raise TransientError(
            f"the project's files in {address} do not have that hash. The next try uploads them again."
        )
    zipfile.ZipFile(io.BytesIO(content)).extractall(target)
