"""The dashboard as one file."""

from collections.abc import Iterator
from pathlib import Path

from headwater.branches.folders import BRANCHES_FOLDER
from headwater.dashboard.contents import Contents, Piece
from headwater.dashboard.operations import WAIT_SECONDS
from headwater.dashboard.page import Data, read_data, render
from headwater.errors import HeadwaterError, UsageError, describe
from headwater.files import write_whole
from headwater.ledger.opening import open_warehouse
from headwater.project.loading import Project
from headwater.project.settings import DEMO, DEMO_FOLDER
from headwater.stores.profile import Services

_TITLE = b"<title>Headwater</title>"
_SAVED_ROOTS = 3
_SAVED_FILES = 10
"""Of each quarantine."""


def write_report(
    project: Project,
    services: Services,
    profile: str,
    file: Path | None = None,
    *,
    is_offline: bool = False,
    branch: str | None = None,
) -> tuple[Path, list[str]]:
    """Returns the file, and why any part of it is missing."""
    file = file or (Path(BRANCHES_FOLDER, profile, branch, "report.html") if branch else _usual_place(profile))
    if (project.root / file).is_dir():
        file /= "report.html"
    _require_free(project, services, file)
    data = read_data(lambda: (project, services), profile, is_offline=is_offline)
    if branch:
        data["profile"] = f"{profile}, branch {branch}"
    parts = [data["operations"], data["catalog"], data["tabs"], *data["tabs"].get("by_title", {}).values()]
    errors = [each["error"] for each in parts if "error" in each]
    data["saved"] = {} if "error" in data["operations"] else dict(_pieces(project, services, data))
    write_whole(project.root / file, render(data).encode())
    return file, errors


def delete_usual_report(project: Project, profile: str) -> None:
    """It holds sample rows."""
    if (file := project.root / _usual_place(profile)).is_file() and _is_a_report(file):
        file.unlink()


def _usual_place(profile: str) -> Path:
    return Path(DEMO_FOLDER if profile == DEMO else "data", "report.html")


def _is_a_report(file: Path) -> bool:
    with file.open("rb") as found:
        return _TITLE in found.read(2000)


def _require_free(project: Project, services: Services, file: Path) -> None:
    place = (project.root / file).resolve()
    for folder in (services.profile.stage, *services.profile.folders.values()):
        if place.is_relative_to((project.root / folder).resolve()):
            raise UsageError(f"{file} is in {folder}, which the pipeline reads. Choose another folder.")
    if place.is_file() and place.stat().st_size and not _is_a_report(place):
        raise UsageError(f"{file} exists, and is not an earlier report. Choose another name, or delete it.")


def _pieces(project: Project, services: Services, data: Data) -> Iterator[tuple[str, Piece]]:
    """Yields what each table and collection shows when it is opened, under the names that the page asks by."""
    warehouse = open_warehouse(services, WAIT_SECONDS)

    def read(*asked: str) -> tuple[str, Piece]:
        try:
            with warehouse.transaction() as db:
                return " ".join(asked), Contents(db, project, services).piece(*asked)
        except HeadwaterError as error:
            return " ".join(asked), {"error": describe(error)}

    with warehouse.session():
        for quarantine in data["operations"]["quarantine"]:
            files = list(dict.fromkeys(each["file"] for each in quarantine["rows"]))
            yield from (read("rejected", quarantine["table"], each) for each in files[:_SAVED_FILES])
        for entry in data["catalog"].get("entries", ()):
            name = entry["name"]
            key, piece = read("collection" if entry["is_collection"] else "table", name)
            yield key, piece
            yield from (read("root", name, root) for root in piece.get("roots", [])[:_SAVED_ROOTS])
            yield from (read("difference", name, str(each["release"])) for each in piece.get("releases", [])[:1])
