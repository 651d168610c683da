"""Opens a branch for a command, which then works on it as it would on a profile."""

import logging
import shutil
from collections.abc import Iterator
from collections.abc import Set as AbstractSet
from contextlib import contextmanager
from dataclasses import dataclass, replace

from headwater.branches import catching_up
from headwater.branches.base import News, news_of
from headwater.branches.folders import BranchFolder, Record, every_branch
from headwater.branches.stage import BranchStage
from headwater.branches.staleness import left_behind
from headwater.branches.warehouses import BranchPlace
from headwater.errors import TransientError, UsageError, first_few, suggest
from headwater.ledger.warehouse import Warehouse
from headwater.privacy.marks import marks_of
from headwater.project.loading import Project
from headwater.project.settings import Retention
from headwater.running.ledger_access import open_to_read
from headwater.serve.documents.sqlite_store import SQLiteStore
from headwater.serve.store import DocumentStore
from headwater.serve.stores import database_name
from headwater.stores.branch import Borrowed, BranchStores
from headwater.stores.folders import LocalFolder
from headwater.stores.profile import Services

_ONLY_THE_NEWEST = Retention(days=0, releases=1)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OpenBranch:
    project: Project
    services: Services
    """The project and the services are those to give to a step or a report."""
    warehouse: Warehouse
    place: BranchPlace
    record: Record
    given_up: frozenset[str] = frozenset()
    """The units that it had built, and has just borrowed again in order to catch up."""
    moved: frozenset[str] = frozenset()
    """The units in which the profile has moved on since."""

    def warn_if_behind(self) -> None:
        with self.warehouse.transaction() as db:
            if behind := left_behind(db.ledger, self.project, self.services):
                log.warning("Not built in the branch, and so not up to date there: %s.", first_few(behind, 10))

    @property
    def borrowed(self) -> Borrowed:
        assert self.record.base is not None
        return self.record.base.borrowed


@contextmanager
def open_to_run(project: Project, services: Services, name: str, *, copies_personal: bool) -> Iterator[OpenBranch]:
    """Makes the branch, or has it catch up with its profile."""
    place = BranchPlace(BranchFolder.named(services.root, services.profile_name, name), services)
    with place.folder.locked():
        profile, record = open_to_read(services), place.folder.read() or Record()
        record = replace(record, may_copy_personal=record.may_copy_personal or copies_personal)
        record, had = _up_to_date(project, place, record, profile)
        place.folder.write(record)
        with opened(project, place, record, profile) as branch:
            assert record.base is not None
            with branch.warehouse.transaction() as db:
                given_up = had - catching_up.own_units(db.ledger, record.base)
            yield replace(branch, given_up=frozenset(given_up))


def _up_to_date(
    project: Project, place: BranchPlace, record: Record, profile: Warehouse | None
) -> tuple[Record, set[str]]:
    """Returns the branch's new record, and the units that it had releases of before."""
    record, news = _without_erased_rows(place, record, profile)
    record, had, undone = _noting_marks(place, record, marks_of(project).personal), set[str](), list[str]()
    can_catch_up = news is not None and catching_up.can_catch_up(record, news)
    if news and record.base and can_catch_up:
        with place.warehouse(record, record.base, marks_of(project)).transaction() as db:
            had = catching_up.own_units(db.ledger, record.base)
            undone = catching_up.undone_units(db.ledger, project, record.base)
        if not (news.moved or news.lost or undone):
            return record, had
        if news.moved:
            log.info("Catching up with %s, which has moved on in %s.", place.services.profile_name, _few(news.moved))
    fork = catching_up.read_fork(project, place, record, profile)
    record = _noting_marks(place, record, fork.base.personal_columns)
    if can_catch_up and record.base:
        return catching_up.catch_up(project, place, record, fork, undone), had
    return catching_up.start_anew(project, place, record, fork), had


def _noting_marks(place: BranchPlace, record: Record, personal: AbstractSet[str]) -> Record:
    """Empties the branch if it may have copied a column before that was marked as personal."""
    if record.base and not place.may_copy_personal(record) and not personal <= record.personal_columns:
        log.warning("The branch %s is emptied, since more columns are personal now.", place.folder.name)
        record = catching_up.empty(place, record)
    return replace(record, personal_columns=record.personal_columns.union(personal))


@contextmanager
def open_to_look(project: Project, services: Services, name: str) -> Iterator[OpenBranch]:
    """Opens the branch as its last run left it, and says if its profile has moved on."""
    place = existing(services, name)
    run = f"`headwater run --branch {name} --profile {services.profile_name}`"
    with place.folder.locked():
        profile = open_to_read(services)
        record, news = _without_erased_rows(place, place.folder.read() or Record(), profile)
        record = _noting_marks(place, record, marks_of(project).personal)
        if not news or not catching_up.can_catch_up(record, news):
            raise UsageError(f"the branch {name} has to be built again: run {run}.")
        if news.lost:
            raise UsageError(
                f"{services.profile_name} no longer has the releases of {_few(news.lost)} that the branch {name} "
                f"reads. To catch up, run {run}."
            )
        if news.moved:
            log.warning("%s has moved on in %s. To catch up, run %s.", services.profile_name, _few(news.moved), run)
        with opened(project, place, record, profile) as branch:
            branch.warn_if_behind()
            yield replace(branch, moved=frozenset(news.moved))


def existing(services: Services, name: str) -> BranchPlace:
    folder = BranchFolder.named(services.root, services.profile_name, name)
    if folder not in (others := every_branch(services.root)):
        hint = suggest(name, [each.name for each in others if each.profile == folder.profile])
        hint = next((f" Add --profile {each.profile}." for each in others if each.name == name), hint)
        raise UsageError(f"the profile {folder.profile} has no branch '{name}'.{hint or ' `run --branch` makes one.'}")
    return BranchPlace(folder, services)


def drop(place: BranchPlace) -> None:
    with place.folder.locked():
        catching_up.empty(place, place.folder.read() or Record())
        shutil.rmtree(place.folder.path)


@contextmanager
def opened(
    project: Project,
    place: BranchPlace,
    record: Record,
    profile: Warehouse | None,
    documents: DocumentStore | None = None,
) -> Iterator[OpenBranch]:
    """Raises at the end if the profile has lost a borrowed release meanwhile, so show results only after that."""
    assert record.base is not None
    services, warehouse = place.services, place.warehouse(record, record.base, marks_of(project))
    stores = BranchStores(
        stage=BranchStage(services.stage, LocalFolder(place.folder.stage)),
        warehouse=warehouse,
        documents=documents or SQLiteStore(place.folder.documents, database_name()),
        borrowed=record.base.borrowed,
        is_preview=place.is_preview,
        may_copy_personal=place.may_copy_personal(record),
        protection_of=place.protection_of,
    )
    own_profile = services.profile.model_copy(update={"alerts": None, "analytics": None, "ledger": None})
    own_project = replace(project, settings=project.settings.model_copy(update={"retention": _ONLY_THE_NEWEST}))
    with warehouse.session():
        yield OpenBranch(own_project, replace(services, profile=own_profile, branch=stores), warehouse, place, record)
    if lost := news_of(record.base, profile).lost:
        raise TransientError(f"releases of {_few(lost)} were pruned or restored while they were read. Try again.")


def _without_erased_rows(place: BranchPlace, record: Record, profile: Warehouse | None) -> tuple[Record, News | None]:
    """Empties the branch if its profile has had an erasure. Returns its record, and the news if it is not empty."""
    news = news_of(record.base, profile) if record.base else None
    if news and news.has_erasure:
        log.warning("The branch %s is emptied, since it may have rows that have been erased.", place.folder.name)
        return catching_up.empty(place, record), None
    return record, news


def _few(units: list[str]) -> str:
    return first_few(units, 5)


@contextmanager
def profile_or_branch(project: Project, services: Services, name: str | None) -> Iterator[tuple[Project, Services]]:
    """Gives what a report is to read: the branch of that name, or without a name the profile itself."""
    if name is None:
        yield project, services
        return
    with open_to_look(project, services, name) as branch:
        yield branch.project, branch.services
