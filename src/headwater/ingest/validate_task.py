"""The tasks `validate` and `notify`: what a run loaded, and who hears of what it could not."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from headwater.engines.interface import Transaction
from headwater.errors import DataError, count
from headwater.ingest import delivery_log
from headwater.ingest.stage.manifests import open_stage
from headwater.ledger.deliveries import Delivery, Load
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.incidents import Kind
from headwater.ledger.records.releases import Release
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.privacy.messages import Message, joined, own_words
from headwater.project.units import IngestionUnit
from headwater.releases.step import Outcome, Step
from headwater.tables import versions

PLAIN_NAME = re.compile("[a-z]+(_[a-z]+)*")
"""An undeclared header like this is taken for the name of a column, and not for a value."""
_REASONS_SHOWN = 3
_COLUMNS_SHOWN = 20
_KINDS_OF_LOADS: tuple[Kind, ...] = ("refused", "rejects")


@dataclass(frozen=True)
class Loaded:
    """The result of `load`."""

    undeclared: dict[str, dict[str, str]]
    """By table, each column that it does not declare, and a file that has it."""


@dataclass(frozen=True)
class Validated:
    news: list[str | Message] = field(default_factory=list)
    has_refusals: bool = False


def validate(step: Step[IngestionUnit]) -> Outcome:
    """Counts what was stored against what was loaded, writes the run's metrics, and branches."""
    step.needs_compute()
    stage = open_stage(step.services, step.unit)
    with step.writing() as (db, release):
        _require_counts_agree(db, release)
        loads = db.ledger.loads.between(release.unit, release.release, release.release)
        log = delivery_log.as_of(db.ledger, release)
        history = log.history(since=min(loads, default=log.last_number() + 1))
        read = [(each, loads[each.delivery]) for each in history.deliveries if each.delivery in loads]
        for delivery, load in read:
            stage.write_manifest(delivery, load)
        if (head := stage.head()) and not head.was_released:
            stage.write_head(replace(head, was_released=True))

        undeclared = db.ledger.tasks.result(release, "load", Loaded).undeclared
        # A resume reads again the refused files that have since been delivered anew. Those do not count.
        current = [(delivery, load) for delivery, load in read if history.current[delivery.place] == delivery]
        refusals = [load.refusal for _, load in current if load.error]
        metrics = _metrics(release, read, undeclared, len(refusals))
        stage.write_metrics(release, metrics)

        news: list[str | Message] = [*refusals, *_report_loads(db, step.unit, release, current)]
        news += _report_columns(db.ledger, step, release, undeclared)
        db.ledger.tasks.finish(release, step.task, Validated(news, has_refusals=bool(refusals)))
    counts = {name: value for name, value in metrics.items() if name.endswith("_count")}
    rows, files = count(counts["valid_count"], "row", "rows"), count(counts["refused_count"], "file", "files")
    message = f"{rows} valid, {counts['invalid_count']:,} quarantined, {files} refused"
    message += f", in {len(read):,} deliveries" if len(read) > 1 else ""
    return Outcome(message, skips=() if news else ("notify",), metrics=counts)


def notify(step: Step[IngestionUnit]) -> Outcome:
    """Says what `validate` found. Whoever runs the step then sends its alerts."""
    with step.warehouse.transaction() as db:
        release = db.ledger.releases.of_run(step.unit.name, step.run.id)
        found = release and db.ledger.tasks.result_if_any(release, "validate", Validated)
    if not found or not found.news:
        return Outcome("nothing to report", is_skipped=True)
    return Outcome(
        joined("\n", found.news).shown(marks_of(step.project)), is_warning=True, has_refusals=found.has_refusals
    )


def _require_counts_agree(db: WarehouseTransaction, release: Release) -> None:
    """Counts each changed table against its loads.

    A distributed engine, which would read all of it, counts only a new one.
    """
    for state in db.ledger.tables.of_release(release.unit, release.release).values():
        if state.is_changed and not (state.changes_in and db.engine.is_distributed):
            [(stored,)] = db.engine.rows(f"select count(*) from ({state.select()}) as t")
            if stored != state.rows:
                found = f"{state.name} holds {stored:,} rows, where its loads add up to {state.rows:,}."
                raise DataError(f"{found} To load it all again: headwater replay {release.unit}")


def _metrics(
    release: Release, read: list[tuple[Delivery, Load]], undeclared: dict[str, dict[str, str]], refused_count: int
) -> dict[str, Any]:
    return {
        "dag": release.unit,
        "run_id": release.run_id,
        "release": release.release,
        "delivery_count": len(read),
        "valid_count": sum(load.valid_count for _, load in read),
        "invalid_count": sum(load.invalid_count for _, load in read),
        "refused_count": refused_count,
        "undeclared_columns": {table: list(names) for table, names in undeclared.items() if names},
        "deliveries": [{"table": each.table_name, "path": each.path, **_counts_of(load)} for each, load in read],
    }


def _counts_of(load: Load) -> dict[str, Any]:
    return {name: getattr(load, name) for name in ("delivery", "valid_count", "invalid_count", "error", "is_doubted")}


def _report_loads(
    db: WarehouseTransaction, unit: IngestionUnit, release: Release, current: list[tuple[Delivery, Load]]
) -> Iterator[str]:
    """Raises an alert for each delivery that was refused or has rejects, and says what became of the rejects."""
    stored = db.ledger.tables.of_release(release.unit, release.release)
    alerted = {scope for kind in _KINDS_OF_LOADS for scope, _ in db.ledger.incidents.unresolved(unit.name, kind)}
    for delivery, load in current:
        scope, content = " ".join(delivery.place), delivery.checksum or str(delivery.size)
        news = None if load.error else _news_of(db.engine, unit, stored, delivery, load)
        if load.error or news or scope in alerted:
            # A service that keeps sending what cannot be read is one incident. Each bad file is its own.
            subject = content if unit.source.type == "files" else ""
            refused = {subject: load.refusal} if load.error else {}
            db.ledger.incidents.update(unit.name, "refused", refused, scope=scope)
            db.ledger.incidents.update(unit.name, "rejects", {content: own_words(news)} if news else {}, scope=scope)
        if news:
            yield news


def _news_of(
    db: Transaction, unit: IngestionUnit, stored: dict[str, versions.TableState], delivery: Delivery, load: Load
) -> str | None:
    rejects, table = (stored[f"{layer}.{delivery.table_name}"] for layer in ("quarantine", "bronze"))
    if load.invalid_count and (message := say_why_rejected(db, rejects, delivery.path, delivery.delivery)):
        return message
    if load.valid_count or load.invalid_count or delivery.kind == "vacated" or unit.source.type == "python":
        return None
    if table.removed and not table.rows:
        return f"{delivery.path}: it has no rows, and emptied {table.name}"
    return f"{delivery.path}: it has no rows" if unit.source.type == "files" else None


def say_why_rejected(db: Transaction, rejects: versions.TableState, path: str, delivery: int) -> str | None:
    """Returns how many of a delivery's rows are in the quarantine, and the commonest reasons, if it has any there."""
    rows = f"({rejects.select()}) as t where delivery = ?"
    if not (reasons := db.rows(f"select reason, count(*) from {rows} group by reason order by 2 desc, 1", delivery)):
        return None
    message = f"{path}: {count(sum(number for _, number in reasons), 'row', 'rows')} went to {rejects.name}"
    return message + "".join(f"\n    {number:,} where {why}" for why, number in reasons[:_REASONS_SHOWN])


def _report_columns(
    ledger: Ledger, step: Step[IngestionUnit], release: Release, undeclared: dict[str, dict[str, str]]
) -> Iterator[Message]:
    """Each new column is reported once, ever."""
    unit, stored = step.unit, ledger.tables.of_release(release.unit, release.release)
    for table, found in undeclared.items():
        mask = Mask(marks_of(step.project), stored[f"quarantine.{table}"].origins)
        names = {name: "'" + _header(mask, name) + "'" for name in found}
        messages = {name: f"{path} has a new column, " + names[name] for name, path in found.items()}
        if new := ledger.incidents.update(unit.name, "column", messages, scope=table, resolves_others=False):
            listed = joined(
                ", ", [*(names[name] for name in new[:_COLUMNS_SHOWN]), *["…"] * bool(new[_COLUMNS_SHOWN:])]
            )
            start = f"{found[new[0]]} has {count(len(new), 'column', 'columns')} that bronze.{table} leaves out: "
            yield start + listed + f". To load one, declare it in {unit.path}."


def _header(mask: Mask, name: str) -> Message:
    return own_words(name[:80]) if PLAIN_NAME.fullmatch(name) else mask.quote("row_values", name[:80])
