"""A stage that was restored from an older copy, or lost, lacks deliveries that the warehouse has loaded."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from headwater.errors import count, first_few
from headwater.ingest.files.inbox import files_of, local_file
from headwater.ingest.stage.manifests import ERASED, Stage, checksum
from headwater.ledger.deliveries import Delivery, as_runs
from headwater.ledger.ledger import Ledger
from headwater.releases.plans import extents
from headwater.releases.plans.extents import LogHead
from headwater.stores.folders import Entry, Folder


def mend(ledger: Ledger, stage: Stage, head: LogHead, inbox: Folder | None) -> LogHead:
    """The ledger has their manifests, and the inbox may still have their bytes."""
    if not (numbers := extents.as_numbers(head.lacking)):
        return head
    history = ledger.deliveries(stage.unit.name, head.withdrawn_numbers).history(since=min(numbers))
    kept = {
        PurePosixPath(each.name).name.removesuffix(ERASED)
        for each in stage.folder.entries(f"{stage.unit.name}/objects")
    }
    still_lacking = []
    for delivery in (each for each in history.received if each.delivery in numbers):
        if not stage.manifest(delivery.delivery):
            stage.write_manifest(delivery, history.loads.get(delivery.delivery))
        is_needed = delivery.checksum and delivery.delivery not in history.withdrawn
        is_whole = kept.issuperset(filter(None, (delivery.checksum, delivery.removed)))
        if not is_needed or is_whole:
            continue
        if inbox and _keep_again(stage, inbox, delivery):
            _note_erased_values(ledger, stage, delivery)
        else:
            still_lacking.append(delivery.delivery)
    mended = replace(head, lacking=list(as_runs(still_lacking)))
    if mended != stage.head():
        stage.write_head(mended)
    return mended


def describe(location: str, unit: str, numbers: Collection[int]) -> str:
    listed = first_few(list(map(str, sorted(numbers))), 10)
    return (
        f"the stage lacks the bytes of {count(len(numbers), 'delivery', 'deliveries')} ({listed}), so bronze could not "
        f"be loaded again. Restore {location}/{unit}/objects, or put the files back in the inbox"
    )


def _note_erased_values(ledger: Ledger, stage: Stage, delivery: Delivery) -> None:
    """The inbox still has the rows that a load had cut out of the stage's copy."""
    from headwater.ingest.personal.keeping_erased_out import erased_values, note_unread

    if delivery.table_name in stage.unit.source.tables and (
        erased := erased_values(ledger, stage, delivery.table_name)
    ):
        note_unread(stage, erased, [delivery])


def _keep_again(stage: Stage, inbox: Folder, delivery: Delivery) -> bool:
    entry, parts = Entry(delivery.path, 0, delivery.saved_at), tuple[Entry, ...]()
    if "*" in delivery.path and (table := stage.unit.source.tables.get(delivery.table_name)):
        parts = next((own for each, own in files_of(table, inbox)[1].items() if each.name == entry.name), ())
    with suppress(FileNotFoundError), local_file(inbox, entry, parts) as file:
        return checksum(file) == delivery.checksum and stage.keep(file) == delivery.checksum
    return False
