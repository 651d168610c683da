"""Notices files that would replace a table one after the other, but look like the parts of one export.

They were saved together, no date in their names tells them apart, and they have no row in common. Two versions of one
table nearly always have.
"""

from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise

from headwater.engines.interface import quote_all
from headwater.ingest.files.datasets import SUCCESS, dates_in
from headwater.ingest.merge.spools import Spool
from headwater.ingest.merge.workbench import Workbench
from headwater.ingest.stage import staged
from headwater.ingest.stage.manifests import Stage
from headwater.ingest.values.cells import folder_columns
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import SourceTable

_TOGETHER = timedelta(minutes=10)


def suspected_parts(bench: Workbench, stage: Stage, table: SourceTable, new: Sequence[Delivery]) -> dict[int, str]:
    """Returns the evidence, by delivery. All such files are doubted, so that none is served as the whole table."""
    if table.apply != "replace" or stage.unit.source.type != "files":
        return {}
    found: dict[int, str] = {}
    for one, other in pairwise(each for each in new if each.kind == "delivered" and not each.accepted_by):
        if _came_together(table, one, other) and _have_nothing_in_common(bench, stage, table, one, other):
            found.setdefault(one.delivery, _evidence(other))
            found[other.delivery] = _evidence(one)
    return found


def _came_together(table: SourceTable, one: Delivery, other: Delivery) -> bool:
    is_partitioned = bool(folder_columns(table, one.path, ())) and "*" not in one.path
    are_of_other_days = dates_in(one.path) != dates_in(other.path) and not is_partitioned
    return one.path != other.path and not are_of_other_days and abs(one.saved_at - other.saved_at) <= _TOGETHER


def _have_nothing_in_common(bench: Workbench, stage: Stage, table: SourceTable, *pair: Delivery) -> bool:
    """Rows are told by their key, or else by all their values."""
    columns = table.key or list(table.columns)
    try:
        one, other = (_spooled(bench, stage, each, columns) for each in pair)
    except staged.UNREADABLE:
        return False  # that one is refused
    if not one.row_count or not other.row_count:
        return False
    content = f"select md5_number(json_array({quote_all(columns)})) from"
    with bench.scanning(one, columns, "one"), bench.scanning(other, columns, "other"):
        shared = bench.db.rows(f"{content} one intersect {content} other limit 1")
    one.discard()
    other.discard()
    return not shared


def _spooled(bench: Workbench, stage: Stage, delivery: Delivery, columns: list[str]) -> Spool:
    with staged.open_staged(stage, delivery) as file, file.rows() as reading:
        return Spool(bench.space, (batch.select(columns) for batch in reading.batches))


def _evidence(other: Delivery) -> str:
    return (
        f"it came together with {other.path} and has no row in common with it, yet each would replace the whole table. "
        f"If they are parts of one export, put an empty file named {SUCCESS} beside them."
    )
