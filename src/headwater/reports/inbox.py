"""What `status` says of a source: the files that wait, and what was refused, rejected, withdrawn or misplaced."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import PurePosixPath
from zoneinfo import ZoneInfo

from headwater.errors import count, first_few
from headwater.ingest import delivery_log, doubts, outdated
from headwater.ingest.fetchers import files
from headwater.ingest.fetchers.fetch import SourceReader
from headwater.ingest.files.datasets import is_marker
from headwater.ingest.files.inbox import InboxFile, path_of
from headwater.ingest.stage import comparisons
from headwater.ingest.stored import positions_name
from headwater.ingest.validate_task import Loaded
from headwater.ledger.deliveries import Load
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.delivery_log import DeliveryLog
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.privacy.messages import Message
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, is_source
from headwater.releases.plans import extents
from headwater.releases.stage_notes import stage_erasures
from headwater.stores.profile import Services
from headwater.tables.versions import peek

_ALIKE = 0.8
"""By this measure, `ordres` is like `orders`, and `orders_old` is not."""


@dataclass(frozen=True)
class InboxNews:
    waiting: list[str]
    """Why the unit is stale, if files wait."""
    notices: list[str]
    doubts: list[str]
    refusals: list[str]
    """Of the deliveries that nothing has replaced, and that are still there."""
    mistyped_folders: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    """Of the rows that bronze serves though their source has changed or deleted them."""
    unerased: list[str] = field(default_factory=list)
    """Why the stage or the warehouse may have what was erased."""


def inbox_news(db: WarehouseTransaction, project: Project, services: Services, unit: IngestionUnit) -> InboxNews:
    last = db.ledger.releases.newest(unit.name)
    notices = [
        f"{count(each.rows, 'row is', 'rows are')} in {each.name}"
        for each in db.ledger.tables.of_release(unit.name, last.release if last else 0).values()
        if each.name.startswith("quarantine.") and each.rows
    ]
    extent = extents.withdrawn_now(
        extents.as_released(db.ledger, unit.name), extents.read_head(services.stage, unit.name)
    )
    log = db.ledger.deliveries(unit.name, extent.withdrawn_numbers)
    notices += _how_to_give_up(db.ledger, unit, log)
    notices += _lacking_values(db, unit, last.release if last else 0)
    old, marks = outdated_rows(db, services, unit), marks_of(project)
    unerased = stage_erasures.describe(db.ledger, services.stage, unit)
    if unit.source.type != "files":
        newest = filter(None, map(log.last_of, unit.source.tables))
        refusals = [load.refusal.shown(marks) for _, load in newest if load.error and not load.is_doubted]
        return InboxNews(
            [],
            notices,
            [load.refusal.shown(marks) for _, load in doubts.waiting(log, unit)],
            refusals,
            [],
            old,
            unerased,
        )

    reader = SourceReader.within(db, services, unit, extent)
    look = files.look(reader)
    new = [each.file.place for each in look.arrivals if each.verdict == "new"]
    withdrawn = [each.file.place for each in look.arrivals if each.verdict == "withdrawn"]
    unchanged = set(look.listing.present).difference(new, withdrawn)
    notices += [_ways_on_from_withdrawal(unit, each.file) for each in look.arrivals if each.verdict == "withdrawn"]
    renamed = {each.origin: each.place for found in look.arrivals for each in found.entries if each.kind == "renamed"}
    places = {load: renamed.get(delivery.delivery, delivery.place) for delivery, load in log.refusals()}
    refused = {load: _refusal(log, load, place[1]).shown(marks) for load, place in places.items() if place in unchanged}
    doubted = [refused[load] for _, load in doubts.waiting(log, unit) if load in refused] if refused else []
    paths, read = list(map(path_of, reader.folder.entries())), folders_read(project, unit)
    strays = [path for path in paths if not path.startswith(read) and not is_marker(path)]
    notices += _misplaced(project, unit, strays)
    mistyped = list(_mistyped_folders(db.ledger, project, unit, paths))
    waiting = [f"{count(len(new), 'file waits', 'files wait')} in the inbox, such as {new[0][1]}"] if new else []
    refusals = [refused[each] for each in refused if not each.is_doubted]
    return InboxNews(waiting, notices, doubted, refusals, mistyped, old, unerased)


def outdated_rows(db: WarehouseTransaction, services: Services, unit: IngestionUnit) -> list[str]:
    """A run that has loaded its deliveries goes by those, though it has yet to release them."""
    unfinished, log = db.ledger.releases.uncommitted(unit.name), delivery_log.as_released(db.ledger, unit.name)
    has_loaded = unfinished and db.ledger.tasks.result_if_any(unfinished, "load", Loaded)
    release = unfinished.release if unfinished and has_loaded else db.ledger.releases.newest_number(unit.name)
    rejected = [_describe(unit, each, log) for each in outdated.outdated_rows(db, log, unit, release)]
    return [*rejected, *comparisons.undecided_deletions(services.stage, unit), *_unmatched_streams(log, unit)]


def _unmatched_streams(log: DeliveryLog, unit: IngestionUnit) -> Iterator[str]:
    for name, table in unit.source.tables.items():
        if table.changes_of and (seen := delivery_log.event_tables(log, name)).passed_over and not seen.taken:
            listed = first_few(sorted(seen.passed_over), 10)
            message = f"no event has been of {table.changes_of} yet. The files have those of {listed}."
            yield str(unit.origin.problem(("tables", name, "changes_of"), message))


def _describe(unit: IngestionUnit, found: outdated.Outdated, log: DeliveryLog) -> str:
    rows = count(found.row_count, "row", "rows")
    what = f"bronze.{found.table} still has the old values of {rows}, since the update is in quarantine.{found.table}"
    if unit.source.type == "table":
        return (
            f"{what}. Correct it in {unit.source.tables[found.table].table}, change the rule or, to go on without "
            f"those rows, run: headwater replay {unit.name} --full-refresh --table {found.table}"
        )
    last = log.entry(found.deliveries[-1])
    return (
        f"doubted {last.path}: {what}. Deliver it corrected, change the rule or, to go on with the old values, run: "
        f"headwater accept {shlex.quote(doubts.name_of(unit, last))}\n"
        f"In Airflow, trigger {unit.name} with the action 'accept' and the delivery {last.delivery}."
    )


def _lacking_values(db: WarehouseTransaction, unit: IngestionUnit, release: int) -> Iterator[str]:
    """Debezium leaves a large value out of an update, so only an earlier event can bring it."""
    for name in (name for name, table in unit.source.tables.items() if table.changes == "debezium"):
        if state := db.ledger.tables.one(unit.name, release, positions_name(name)):
            [(rows,)] = peek(
                db.engine, state, f"select count(*) from ({state.select()}) as t where _lacks_a_value = ?", True
            )
            if rows:
                yield (
                    f"bronze.{name} has a null in {count(rows, 'row', 'rows')} for a large value that no event has "
                    "brought yet. If no earlier file is still to come, have Debezium take a snapshot."
                )


def _ways_on_from_withdrawal(unit: IngestionUnit, file: InboxFile) -> str:
    day = file.entry.saved_at.astimezone(ZoneInfo(unit.source.timezone)).date()
    backfill = f"headwater backfill {unit.name} --from {day} --to {day}"
    return f"{file.place[1]} was withdrawn. Correct it or remove it. To load it as it is, run: {backfill}"


def _refusal(log: DeliveryLog, load: Load, path_now: str) -> Message:
    return (
        load.refusal if log.entry(load.delivery).path == path_now else load.refusal + f"\nIt is now named {path_now}."
    )


def _how_to_give_up(ledger: Ledger, unit: IngestionUnit, log: DeliveryLog) -> list[str]:
    """A delivery that fails its load, or gets it killed, keeps every later one out."""
    unfinished = ledger.releases.uncommitted(unit.name)
    loaded = ledger.tasks.result_if_any(unfinished, "load", Loaded) if unfinished else None
    if not unfinished or loaded or not (waiting := log.waiting()):
        return []
    listed = first_few([f"{each.delivery} ({each.path})" for each in waiting], 5)
    return [
        f"yet to be loaded: {listed}. If one cannot be, go on without it: headwater withdraw {unit.name} "
        f"{waiting[0].delivery}, or the action 'withdraw' in Airflow"
    ]


def _misplaced(project: Project, unit: IngestionUnit, strays: list[str]) -> list[str]:
    """Of the sources that share a folder, the first reports them. A source with a mistake may read any folder."""
    if any(map(is_source, project.broken)):
        return []
    if unit.source.is_seed or unit is not next(each for each in _sharers(project, unit) if each.source.type == "files"):
        return []
    examples = ", ".join(folders_read(project, unit)[:5])
    return [f"{path} is in no folder that a source reads, such as {examples}" for path in strays]


def mistyped_folders(db: WarehouseTransaction, project: Project, services: Services, unit: IngestionUnit) -> list[str]:
    if unit.source.type != "files":
        return []
    inbox = services.folder(services.profile.folders[unit.source.folder])
    return list(_mistyped_folders(db.ledger, project, unit, list(map(path_of, inbox.entries()))))


def _mistyped_folders(ledger: Ledger, project: Project, unit: IngestionUnit, paths: list[str]) -> Iterator[str]:
    """Yields a message for each table whose folder is empty, while files that seem meant for it lie unread.

    They seem so if their folder has nearly the name of the table or of its folder, or if nothing has ever been read
    from this inbox. Other unread files are only a notice: an inbox may well have a folder of old files.
    """
    read = folders_read(project, unit)
    strays = [path for path in paths if "/" in path and not path.startswith(read)]
    if not strays or any(map(is_source, project.broken)):  # which folders a broken source reads cannot be told
        return
    by_folder = {str(folder).casefold(): path for path in strays for folder in PurePosixPath(path).parents[:-1]}
    is_unused = len(strays) == len(paths) and not any(
        extents.as_released(ledger, each.name).through for each in _sharers(project, unit)
    )
    for name, table in unit.source.tables.items():
        if not table.folder or any(path.startswith(f"{table.folder}/") for path in paths):
            continue
        alike = get_close_matches(table.folder.casefold(), by_folder, 1, _ALIKE)
        alike = alike or get_close_matches(name, by_folder, 1, _ALIKE)
        if alike or (is_unused and not unit.source.optional):
            stray = by_folder[alike[0]] if alike else strays[0]
            message = f"{table.folder}/ has no file, and no source reads {stray}. Mend `folder`, or move the file."
            yield str(unit.origin.problem(("tables", name, "folder"), message))


def folders_read(project: Project, unit: IngestionUnit) -> tuple[str, ...]:
    """Returns the subfolders of this source's inbox that any source reads, each with a slash at its end."""
    tables = (table for each in _sharers(project, unit) for table in each.source.tables.values())
    return tuple(f"{table.folder}/" for table in tables if table.folder)


def _sharers(project: Project, unit: IngestionUnit) -> list[IngestionUnit]:
    return [each for each in project.sources if each.source.reads_folder and each.source.folder == unit.source.folder]
