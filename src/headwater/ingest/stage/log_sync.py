"""Keeps a source's log the same in the stage and in the ledger. The stage is written first, and so may be ahead."""

from dataclasses import replace

from headwater import clock
from headwater.earlier_formats import earlier_stages
from headwater.errors import DataError
from headwater.ingest.stage.manifests import Stage
from headwater.ledger.deliveries import LOADED_KINDS, Delivery
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.delivery_log import DeliveryLog
from headwater.ledger.schema import STAGE_FORMAT
from headwater.releases.plans import extents
from headwater.releases.plans.extents import LogHead


def catch_up(ledger: Ledger, stage: Stage) -> LogHead:
    """Records what a killed fetch, a restored backup or a new warehouse lacks. Returns where the log now stands."""
    last = ledger.releases.newest(stage.unit.name)
    released, found = extents.as_released(ledger, stage.unit.name), stage.head()
    head = found or _head_from_manifests(stage, is_in_ledger=last is not None)
    withdrawals = extents.withdrawn_now(released, head)
    log = ledger.deliveries(stage.unit.name, withdrawals.withdrawn_numbers)
    recorded = log.last_number()
    _require_same_log(stage, log, min(recorded, head.through))
    missed = _entries_after(stage, recorded, max(head.through, 0 if recorded else stage.last_listed()), log.withdrawn)
    log.append(missed)

    as_recorded = LogHead(
        format=STAGE_FORMAT,
        through=recorded,
        loads_through=head.loads_through if found else released.through,
        withdrawn=withdrawals.withdrawn,
        revision=withdrawals.revision,
        was_released=head.was_released or last is not None,
        lacking=[*head.lacking, (head.through + 1, recorded)] if head.through < recorded else head.lacking,
    )
    current = _extended(as_recorded, missed)
    # A source with nothing in the stage gets no folder there: it may be about to be given that of its old name.
    if current != found and (found or head.through):
        stage.write_head(current)
    if not found and (newest := stage.manifest(current.through)):
        stage.write_manifest(newest.delivery, newest.load, newest.first_format)  # so a missing head is known to be lost
    return current


def append(ledger: Ledger, stage: Stage, head: LogHead, new: list[Delivery]) -> LogHead:
    numbered = [replace(delivery, delivery=number) for number, delivery in enumerate(new, head.through + 1)]
    if not numbered:
        return head
    if not head.through:
        stage.write_head(head)  # no manifest may be there without one
    for delivery in numbered:
        stage.write_manifest(delivery)
    ledger.deliveries(stage.unit.name, head.withdrawn_numbers).append(numbered)
    stage.write_head(head := _extended(head, numbered))
    return head


def withdraw(stage: Stage, head: LogHead, numbers: frozenset[int]) -> LogHead:
    """Exactly these are withdrawn from now on."""
    extent = head.withdrawing(numbers)
    if extent.revision != head.revision:
        stage.write_head(head := replace(head, withdrawn=extent.withdrawn, revision=extent.revision))
    return head


def _require_same_log(stage: Stage, log: DeliveryLog, number: int) -> None:
    """Two logs that went their own ways from one backup have other deliveries under the same numbers."""
    manifest = stage.manifest(number) if number else None
    if not manifest or (recorded := log.entry(number)).kind == "lost":
        return
    staged = manifest.delivery
    if (staged.path, staged.checksum, staged.received_at) != (recorded.path, recorded.checksum, recorded.received_at):
        there, here = (f"{each.path} of {each.received_at:%Y-%m-%d %H:%M:%S}" for each in (staged, recorded))
        raise DataError(
            f"{stage.location}/{stage.unit.name} is not what this warehouse was loaded from: its delivery {number} is "
            f"{there}, and the warehouse's is {here}. Put the right folder back or, to go by this one, delete the "
            "warehouse or restore a backup from before they differ."
        )


def _extended(head: LogHead, entries: list[Delivery]) -> LogHead:
    loaded = [each.delivery for each in entries if each.kind in LOADED_KINDS]
    return replace(head, through=head.through + len(entries), loads_through=max([head.loads_through, *loaded]))


def _entries_after(stage: Stage, recorded: int, known_end: int, withdrawn: frozenset[int]) -> list[Delivery]:
    """A killed fetch may have written manifests beyond the known end. Before it, none may be missing."""
    entries: list[Delivery] = []
    while True:
        number = recorded + len(entries) + 1
        if manifest := stage.manifest(number):
            entries.append(manifest.delivery)
        elif number > known_end:
            return entries
        elif number in withdrawn:
            entries.append(Delivery(number, "", "", None, clock.now(), clock.now(), kind="lost"))
        else:
            raise DataError(
                f"{stage.location}/{stage.manifest_path(number)} is missing or damaged, so the rows of delivery "
                f'{number} would be lost. Restore it. To go on without them, add {number} to "withdrawn" in '
                f"{stage.location}/{extents.head_path(stage.unit.name)}."
            )


def _head_from_manifests(stage: Stage, *, is_in_ledger: bool) -> LogHead:
    """Works out the head for a source that is new, a stage of an earlier format, or a head that has been lost."""
    unit, listed = stage.unit.name, stage.last_listed()
    newest = stage.manifest(listed)
    if newest and newest.format >= 3 and not is_in_ledger:
        raise DataError(
            f"{stage.location}/{extents.head_path(unit)} is missing or damaged, and says which deliveries were "
            f'withdrawn. Restore it or, if none were, write {{"format": {STAGE_FORMAT}}} to it.'
        )
    earlier = extents.without_head(stage.folder, unit)
    head = LogHead(
        format=STAGE_FORMAT,
        through=max(listed, earlier_stages.last_loaded(stage.folder, unit)),
        withdrawn=earlier.withdrawn,
        revision=earlier.revision,
        was_released=bool(listed),
    )
    if head.through and not is_in_ledger:
        stage.write_head(head)  # a message about a missing manifest points to it
    return head
