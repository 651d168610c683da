"""The tasks `validate` and `notify`: what a run loaded, and who hears of what it could not."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from headwater import alerts
from headwater.errors import DataError, count, first_few
from headwater.ingest import deliveries
from headwater.ingest.deliveries import MOVED, Delivery, Load
from headwater.ingest.stage import open_stage
from headwater.project.units import IngestionUnit
from headwater.releasing import leave_to_release
from headwater.step import Outcome, Step
from headwater.warehouse import ledger, tables
from headwater.warehouse.engine import Transaction
from headwater.warehouse.ledger import Release

_REASONS_SHOWN = 3


def validate(step: Step[IngestionUnit]) -> Outcome:
    """Counts what was stored against what was loaded, writes the run's metrics, and branches."""
    step.needs_compute()
    stage = open_stage(step)
    with step.writing() as (db, release):
        history = deliveries.history(db, release.unit, release)
        stage.write_withdrawn(history.withdrawn)
        if release.cause == "rollback":
            return replace(leave_to_release(step, db, release), skips=("notify",))
        for state in tables.states(db, release.unit, release.release).values():
            if state.is_changed:
                [(stored,)] = db.rows(f"select count(*) from ({state.select()}) as t")
                if stored != state.rows:
                    found = f"{state.name} holds {stored:,} rows, where its loads add up to {state.rows:,}."
                    raise DataError(f"{found} To load it all again: headwater replay {release.unit}")
        loads = deliveries.loads(db, release.unit, release.release, release.release)
        read = [(each, loads[each.delivery]) for each in history.deliveries if each.delivery in loads]
        for delivery, load in read:
            stage.write_manifest(delivery, load)

        undeclared: dict[str, dict[str, str]] = ledger.results(db, release)["load"]["undeclared"]
        metrics = _metrics(release, read, undeclared)
        stage.write_metrics(release, metrics)

        current = set(history.current.values())
        standing = [(delivery, load) for delivery, load in read if delivery in current]
        refusals = [f"refused {load.error}" for _, load in standing if load.error]
        news = [
            *refusals,
            *_report_loads(db, step.unit, release, standing),
            *_report_columns(db, step.unit, undeclared),
        ]
        counts = {name: value for name, value in metrics.items() if name.endswith("_count")}
        ledger.finish(db, release, step.task, {**counts, "news": news, "has_refusals": bool(refusals)})
    rows, files = count(counts["valid_count"], "row", "rows"), count(counts["refused_count"], "file", "files")
    message = f"{rows} valid, {counts['invalid_count']:,} quarantined, {files} refused"
    return Outcome(message, skips=() if news else ("notify",), metrics=counts)


def notify(step: Step[IngestionUnit]) -> Outcome:
    """Says what `validate` found. Whoever runs the step then sends its alerts."""
    with step.warehouse.transaction() as db:
        release = ledger.of_run(db, step.unit.name, step.run.id)
        found = ledger.results(db, release).get("validate", {}) if release else {}
    if not found.get("news"):
        return Outcome("nothing to report", is_skipped=True)
    return Outcome("\n".join(found["news"]), is_warning=True, has_refusals=found["has_refusals"])


def _metrics(
    release: Release, read: list[tuple[Delivery, Load]], undeclared: dict[str, dict[str, str]]
) -> dict[str, Any]:
    return {
        "dag": release.unit,
        "run_id": release.run_id,
        "release": release.release,
        "delivery_count": len(read),
        "valid_count": sum(load.valid_count for _, load in read),
        "invalid_count": sum(load.invalid_count for _, load in read),
        "refused_count": sum(load.error is not None for _, load in read),
        "undeclared_columns": {table: list(names) for table, names in undeclared.items() if names},
        "deliveries": [{"table": each.table_name, "path": each.path, **vars(load)} for each, load in read],
    }


def _report_loads(
    db: Transaction, unit: IngestionUnit, release: Release, standing: list[tuple[Delivery, Load]]
) -> Iterator[str]:
    """Raises an alert for each delivery that was refused or has rejects, and says what became of the rejects."""
    stored = tables.states(db, release.unit, release.release)
    for delivery, load in standing:
        place = f"{delivery.table_name} {delivery.path}"
        # A service that keeps sending what cannot be read is one incident. Each bad file is its own.
        subject = delivery.checksum if unit.source.type == "files" else ""
        alerts.update(db, unit.name, "refused", {subject: f"refused {load.error}"} if load.error else {}, scope=place)

        rejects = f"quarantine.{delivery.table_name}"
        reasons = _reasons(db, stored[rejects], delivery) if load.invalid_count and not load.error else {}
        found = {}
        if reasons:
            message = f"{delivery.path}: {count(sum(reasons.values()), 'row', 'rows')} went to {rejects}"
            commonest = list(reasons.items())[:_REASONS_SHOWN]
            found[delivery.checksum] = message + "".join(f"\n    {rows:,} where {why}" for why, rows in commonest)
        elif not (load.valid_count or load.invalid_count or load.error) and delivery.checksum != MOVED:
            is_emptied = (table := stored[f"bronze.{delivery.table_name}"]).removed and not table.rows
            if unit.source.type == "files" or (is_emptied and unit.source.type != "python"):
                found[delivery.checksum] = f"{delivery.path}: it has no rows" + f", and emptied {table.name}" * bool(
                    is_emptied
                )
        alerts.update(db, unit.name, "rejects", found, scope=place)
        yield from found.values()


def _reasons(db: Transaction, rejects: tables.TableState, delivery: Delivery) -> dict[str, int]:
    sql = (
        f"select reason, count(*) from ({rejects.select()}) as t where delivery = ? group by reason order by 2 desc, 1"
    )
    return dict(db.rows(sql, delivery.delivery))


def _report_columns(db: Transaction, unit: IngestionUnit, undeclared: dict[str, dict[str, str]]) -> Iterator[str]:
    """Each new column is reported once, ever."""
    for table, found in undeclared.items():
        messages = {name: f"{path} has a new column, '{name[:80]}'" for name, path in found.items()}
        if new := alerts.update(db, unit.name, "column", messages, scope=table, resolves_others=False):
            listed = first_few([f"'{name[:80]}'" for name in new], 20)
            yield (
                f"{found[new[0]]} has {count(len(new), 'column', 'columns')} that bronze.{table} leaves out: {listed}. "
                f"To load one, declare it in {unit.path}."
            )
