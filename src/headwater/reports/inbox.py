"""What `status` says of a source: the files that wait, and what was refused, rejected, withdrawn or misplaced."""

from contextlib import nullcontext
from dataclasses import dataclass

from headwater.errors import count
from headwater.ingest import doubts
from headwater.ingest.delivery_log import DeliveryLog
from headwater.ingest.fetchers import files
from headwater.ingest.fetchers.fetch import SourceReader
from headwater.ingest.inbox import path_of
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit
from headwater.releases import extents, ledger, states
from headwater.services.folders import Folder
from headwater.services.profile import Services
from headwater.warehouse.engine import Transaction

_WITHDRAWN = "was withdrawn by a rollback. Correct it, remove it, or backfill its day to load it."


@dataclass(frozen=True)
class InboxNews:
    waiting: list[str]
    """Why the unit is stale, if files wait."""
    notices: list[str]
    doubts: list[str]
    refusals: list[str]
    """Of the deliveries that nothing has replaced, and that are still there."""


def inbox_news(db: Transaction, project: Project, services: Services, unit: IngestionUnit) -> InboxNews:
    last = ledger.newest(db, unit.name)
    notices = [
        f"{count(each.rows, 'row is', 'rows are')} in {each.name}"
        for each in states.of_release(db, unit.name, last.release if last else 0).values()
        if each.name.startswith("quarantine.") and each.rows
    ]
    extent = extents.withdrawn_now(extents.as_released(db, unit.name), extents.read_head(services.stage, unit.name))
    log = DeliveryLog(db, unit.name, extent.withdrawn_numbers)
    if unit.source.type != "files":
        newest = filter(None, map(log.last_of, unit.source.tables))
        refusals = [load.refusal for _, load in newest if load.error and not load.is_doubted]
        return InboxNews([], notices, [load.refusal for _, load in doubts.waiting(log, unit)], refusals)

    reader = SourceReader(services, unit, extent, lambda: nullcontext(db), nullcontext)
    look = files.look(reader)
    new = [each.file.place for each in look.arrivals if each.verdict == "new"]
    withdrawn = [each.file.place for each in look.arrivals if each.verdict == "withdrawn"]
    unchanged = set(look.listing.present).difference(new, withdrawn)
    notices += [f"{path} {_WITHDRAWN}" for _, path in withdrawn]
    refused = [load for delivery, load in log.refusals() if delivery.place in unchanged]
    doubted = [load.refusal for _, load in doubts.waiting(log, unit) if load in refused] if refused else []
    notices += _misplaced(project, unit, reader.folder)
    waiting = [f"{count(len(new), 'file waits', 'files wait')} in the inbox, such as {new[0][1]}"] if new else []
    return InboxNews(waiting, notices, doubted, [load.refusal for load in refused if not load.is_doubted])


def _misplaced(project: Project, unit: IngestionUnit, inbox: Folder) -> list[str]:
    """Of the sources that share a folder, the first reports them."""
    sharers = [
        each for each in project.sources if each.source.reads_folder and each.source.folder == unit.source.folder
    ]
    if unit is not next(each for each in sharers if each.source.type == "files"):
        return []
    read = tuple(f"{table.folder}/" for each in sharers for table in each.source.tables.values() if table.folder)
    paths = (path for path in map(path_of, inbox.entries()) if not path.startswith(read))
    return [f"{path} is in no folder that a source reads, such as {', '.join(read[:5])}" for path in paths]
