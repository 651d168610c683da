"""From format 1 or 2 to 3: releases get ids and intents, tables owners and holds, and every ledger table a key."""

import json
from collections import Counter
from datetime import datetime
from uuid import uuid4

from headwater.earlier_formats import earlier_stages
from headwater.engines.interface import LedgerTransaction, quote_table
from headwater.ledger import intent, metrics, schema
from headwater.ledger.deliveries import Delivery, Load
from headwater.ledger.intent import Backfill, Build, Intent, Replay, Resume, Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.delivery_log import as_row
from headwater.ledger.records.holds import Hold
from headwater.ledger.records.releases import run_key
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.migrations import rewriting
from headwater.migrations.code_hashes import translate_code_hashes
from headwater.migrations.rewriting import Row, read
from headwater.project.loading import Project
from headwater.project.spec import digest
from headwater.project.units import ServingUnit
from headwater.stores.profile import Services
from headwater.tables import versions

Key = tuple[str, int]
"""A unit, and the number of one of its releases."""
_REMEMBERED = ("rollback", "resume", "backfill")


def migrate(db: WarehouseTransaction, project: Project, services: Services, found: int) -> str:
    """Returns the warehouse's id. It and the releases' ids are the same for every backup of one warehouse."""
    orders = _orders(db.ledger.database)
    releases = _releases(db.ledger.database, orders)
    newest = {row["unit"]: row for row in sorted(releases, key=lambda row: row["release"]) if row["committed_at"]}
    for view in reversed(metrics.views(db.ledger.database)) if not db.ledger.database.adds_keys_in_place else ():
        db.ledger.database.execute(f"drop view if exists {quote_table(view)}")

    db.ledger.database.execute("alter table ledger.releases drop column is_forced")
    rewriting.reshape(db.ledger.database, "ledger.releases", releases, first_new="release_id", has_key=True)
    rewriting.reshape(
        db.ledger.database,
        "ledger.deliveries",
        _deliveries(db.ledger.database, project, newest),
        first_new="kind",
        has_key=True,
    )
    schema.create_indexes(db.ledger.database, "ledger.pins")
    _give_keys(db.ledger.database, found)
    units = [
        {"unit": unit, "newest": row["release"], "sequence": row["sequence"], "is_retired": False}
        for unit, row in newest.items()
    ]
    rewriting.replace(db.ledger.database, "ledger.units", units)
    rewriting.replace(db.ledger.database, "ledger.owners", _owners(db.ledger.database, project, newest))
    holds = _holds(db.ledger, project, releases, orders)
    rewriting.replace(db.ledger.database, "ledger.holds", list(map(vars, holds)))
    rewriting.replace(db.ledger.database, "ledger.actions", _actions(releases, holds))
    rewriting.replace(db.ledger.database, "ledger.snapshots", _snapshots(db.ledger.database, project))
    for table in ("ledger.inbox", "ledger.reports", "ledger.format"):
        schema.create_table(db.ledger.database, table)
    db.ledger.forget_answers()
    translate_code_hashes(db.ledger, project, services)
    for unit, row in newest.items():
        for state in db.ledger.tables.of_release(unit, row["release"]).values():
            if db.ledger.database.has_table(state.stored_as):
                versions.index_dates(db.ledger.database, state)
    first = min((row for row in releases if row["committed_at"]), key=lambda row: row["sequence"], default=None)
    return first["release_id"] if first else uuid4().hex


def _orders(db: LedgerTransaction) -> dict[Key, Row]:
    """What an operator had asked of a release lay in its first task's result."""
    condition = "task in ('fetch', 'plan') and result like '%\"order\"%'"
    rows = read(db, "ledger.steps", "unit release result", condition)
    return {(row["unit"], row["release"]): order for row in rows if (order := json.loads(row["result"]).get("order"))}


def _releases(db: LedgerTransaction, orders: dict[Key, Row]) -> list[Row]:
    rows = read(
        db, "ledger.releases", "unit release run_id cause is_forced code_hash fingerprint opened_at committed_at"
    )
    kept = set(db.rows("select distinct unit, release from ledger.steps"))
    for sequence, row in enumerate(sorted(rows, key=lambda row: row["committed_at"] or datetime.max), 1):  # noqa: DTZ901
        key, is_committed = (row["unit"], row["release"]), row["committed_at"] is not None
        row |= {
            "release_id": digest(*key, row["run_id"], row["opened_at"]),
            "run_key": run_key(row["run_id"]),
            "intent": intent.encode(_intent(row, orders.get(key, {}))),
            "follows_rollback": row["cause"] in ("rollback", "resume"),
            "sequence": sequence if is_committed else None,
            "is_kept": key in kept,
            # The run that has it open cannot go on. The next one starts over, and does what it was for.
            "code_hash": row["code_hash"] if is_committed else "",
        }
    return rows


def _intent(release: Row, order: Row) -> Intent:
    match release["cause"]:
        case "rollback":
            return Rollback(order.get("to_release"))
        case "resume":
            return Resume()
        case "replay":
            return Replay(order.get("days"), order.get("is_full_refresh", False))
        case "backfill":
            return Backfill(order.get("start"), order.get("end"))
    return Build(release["is_forced"])


def _holds(ledger: Ledger, project: Project, releases: list[Row], orders: dict[Key, Row]) -> list[Hold]:
    """A unit was held while its newest release was a rollback, or a replay that brought a held source back."""
    by_key = {(row["unit"], row["release"]): row for row in releases}
    last = {row["unit"]: row for row in sorted(releases, key=lambda row: row["release"]) if _decides_hold(row)}
    holds: dict[str, Hold] = {}
    for unit, row in last.items():
        order = orders.get((unit, row["release"]), {})
        if row["cause"] != "rollback" and not order.get("stays_held"):
            continue
        target = by_key.get((unit, order.get("to_release", 0)), {})
        known = (target.get("release"), target.get("release_id"), target.get("code_hash"))
        for name in earlier_stages.names_held(ledger, project, unit):
            holds[name] = Hold(
                name, unit, earlier_stages.FORMAT_2_RUN, *known, is_applied=row["committed_at"] is not None
            )
    return list(holds.values())


def _decides_hold(release: Row) -> bool:
    return release["committed_at"] is not None or release["cause"] in ("rollback", "resume")


def _actions(releases: list[Row], holds: list[Hold]) -> list[Row]:
    """Records each action, so that clearing its run does not make it again, and each hold that the stage has too."""
    made = {(row["unit"], row["run_id"]): row["cause"] for row in releases if row["cause"] in _REMEMBERED}
    made |= {(hold.unit, hold.run_id): "rollback" for hold in holds}
    return [
        {"unit": unit, "run_key": run_key(run_id), "run_id": run_id, "action": action}
        for (unit, run_id), action in made.items()
    ]


def _owners(db: LedgerTransaction, project: Project, newest: dict[str, Row]) -> list[Row]:
    """A table's owner is the unit that released it last."""
    owners: dict[str, str] = {}
    for unit, row in sorted(newest.items(), key=lambda each: each[1]["sequence"]):
        sql = "select table_name from ledger.tables where unit = ? and release = ?"
        owners |= {name: unit for (name,) in db.rows(sql, unit, row["release"])}
        if isinstance(declared := project.units.get(unit), ServingUnit):
            owners |= dict.fromkeys(declared.owns, unit)
    return [{"name": name, "unit": unit} for name, unit in owners.items()]


def _deliveries(db: LedgerTransaction, project: Project, newest: dict[str, Row]) -> list[Row]:
    loads = {
        unit: Ledger(db).loads.between(unit, 1, row["release"])
        for unit, row in newest.items()
        if unit.startswith("ingest_")
    }
    types = {unit.name: unit.source.type for unit in project.sources}
    rows = []
    for row in read(
        db, "ledger.deliveries", "unit delivery table_name path checksum saved_at received_at source_cursor"
    ):
        unit = row.pop("unit")
        delivery = Delivery(**row)
        load: Load | None = loads.get(unit, {}).get(delivery.delivery)
        # A source that is broken or gone cannot say, but only a file lies in a folder.
        is_file = types[unit] == "files" if unit in types else "/" in delivery.path
        rows.append(as_row(unit, earlier_stages.typed(delivery, is_file=is_file), load))
    return rows


def _snapshots(db: LedgerTransaction, project: Project) -> list[Row]:
    """They were listed by unit, and are now by collection."""
    rows = {}
    for row in read(db, "ledger.snapshots", "unit root_id snapshot_id retired_at"):
        if isinstance(unit := project.units.get(row.pop("unit")), ServingUnit):
            place = {
                "collection": unit.publication.collection,
                "snapshot_key": digest(row["root_id"], row["snapshot_id"]),
            }
            rows[*place.values()] = row | place | {"subcollections": json.dumps(list(unit.publication.subcollections))}
    return list(rows.values())


def _give_keys(db: LedgerTransaction, found: int) -> None:
    checks = read(db, "ledger.checks", "unit release table_name check_name outcome")
    publications = read(db, "ledger.publications", "unit release publish_id root_count changed_count")
    if found == 1:
        checks, publications = _from_results(db)
    failures = read(db, "ledger.failures", "unit run_id task message failed_at resolved_at")
    alerts = read(db, "ledger.alerts", "unit kind scope subject message raised_at sent_at resolved_at")
    failures.sort(key=lambda row: row["failed_at"])
    for rows, column, group in (
        (checks, "check_number", ("unit", "release", "table_name")),
        (failures, "failure_number", ("unit",)),
    ):
        counter: Counter[tuple[object, ...]] = Counter()
        for row in rows:
            counter[key := tuple(row[name] for name in group)] += 1
            row[column] = counter[key]
    alerts = [row | {"alert_id": uuid4().hex} for row in alerts]
    rewriting.reshape(db, "ledger.checks", checks, first_new="check_number", has_key=False)
    rewriting.reshape(db, "ledger.publications", publications, first_new="", has_key=False)
    rewriting.reshape(db, "ledger.failures", failures, first_new="failure_number", has_key=False)
    rewriting.reshape(db, "ledger.alerts", alerts, first_new="alert_id", has_key=False)


def _from_results(db: LedgerTransaction) -> tuple[list[Row], list[Row]]:
    """Format 1 kept checks and publications only in its steps' results."""
    checks: list[Row] = []
    publications: dict[str, Row] = {}
    steps = read(db, "ledger.steps", "unit release task result", "result is not null")
    for step in sorted(steps, key=lambda row: (row["unit"], row["release"])):
        result, own = json.loads(step["result"]), {"unit": step["unit"], "release": step["release"]}
        table = f"{step['unit'].rpartition('_')[2]}.{step['task']}"
        for name in result.get("checks_passed", ()):
            checks.append(own | {"table_name": table, "check_name": name, "outcome": "passed"})
        if (control := result.get("control")) and "outcome" in result:
            counts = {"root_count": control["root_doc_count"], "changed_count": len(control["changed"])}
            publications.setdefault(control["publish_id"], own | {"publish_id": control["publish_id"]} | counts)
    return checks, list(publications.values())
