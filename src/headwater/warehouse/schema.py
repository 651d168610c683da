"""The ledger's own tables. docs/releases.md says what each one holds."""

import json

from headwater.errors import DataError, UsageError
from headwater.project.columns import Columns
from headwater.warehouse import ledger, metrics
from headwater.warehouse.engine import Database, Transaction, insert_row

FORMAT = 2

_RELEASE: Columns = {"unit": "text", "release": "integer"}

TABLES: dict[str, Columns] = {
    "ledger.format": {"version": "integer"},
    "ledger.releases": {
        **_RELEASE,
        "run_id": "text",
        "cause": "text",
        "is_forced": "boolean",
        "code_hash": "text",
        "fingerprint": "text",
        "opened_at": "timestamp",
        "committed_at": "timestamp",
    },
    "ledger.pins": {**_RELEASE, "input_unit": "text", "input_release": "integer"},
    "ledger.steps": {
        **_RELEASE,
        "task": "text",
        "try_number": "integer",
        "started_at": "timestamp",
        "finished_at": "timestamp",
        "result": "text",
    },
    "ledger.tables": {
        **_RELEASE,
        "table_name": "text",
        "stored_as": "text",
        "column_types": "text",
        "key_columns": "text",
        "fingerprint": "text",
        "changed_in": "integer",
        "row_count": "integer",
        "added_count": "integer",
        "changed_count": "integer",
        "removed_count": "integer",
    },
    "ledger.failures": {
        "unit": "text",
        "run_id": "text",
        "task": "text",
        "message": "text",
        "failed_at": "timestamp",
        "resolved_at": "timestamp",
    },
    "ledger.deliveries": {
        "unit": "text",
        "delivery": "integer",
        "table_name": "text",
        "path": "text",
        "checksum": "text",
        "saved_at": "timestamp",
        "received_at": "timestamp",
        "source_cursor": "text",
    },
    "ledger.loads": {
        **_RELEASE,
        "delivery": "integer",
        "valid_count": "integer",
        "invalid_count": "integer",
        "error": "text",
        "is_doubted": "boolean",
    },
    "ledger.snapshots": {"unit": "text", "root_id": "text", "snapshot_id": "text", "retired_at": "timestamp"},
    "ledger.reports": {"unit": "text", "task": "text", "run_id": "text", "try_number": "integer", "report": "text"},
    "ledger.checks": {**_RELEASE, "table_name": "text", "check_name": "text", "outcome": "text"},
    "ledger.publications": {**_RELEASE, "publish_id": "text", "root_count": "integer", "changed_count": "integer"},
    "ledger.alerts": {
        **dict.fromkeys(("unit", "kind", "scope", "subject", "message"), "text"),
        **dict.fromkeys(("raised_at", "sent_at", "resolved_at"), "timestamp"),
    },
}
KEYS = {
    "ledger.releases": [*_RELEASE],
    "ledger.pins": [*_RELEASE, "input_unit"],
    "ledger.steps": [*_RELEASE, "task"],
    "ledger.tables": [*_RELEASE, "table_name"],
    "ledger.deliveries": ["unit", "delivery"],
    "ledger.loads": [*_RELEASE, "delivery"],
}
SCHEMAS = ("ledger", "store", "pending", "bronze", "quarantine", "silver", "gold", "metrics")


def prepare(db: Transaction) -> None:
    """Makes the ledger in a new warehouse, brings an earlier one up to date, and refuses a later one."""
    if _format(db) == FORMAT:
        return
    db.lock("ledger")
    require_format("the warehouse", found := _format(db), FORMAT)  # again, now that nobody else can be changing it
    if found < FORMAT:
        for name in SCHEMAS:
            db.create_schema(name)
        for table, columns in TABLES.items():
            if not db.has_table(table):
                db.create_table(table, columns, KEYS.get(table, ()))
        if found == 1:
            _tabulate_results(db)
        for view, select in metrics.views(db).items():
            db.create_view(view, select)
        db.execute("delete from ledger.format")
        db.execute("insert into ledger.format values (?)", FORMAT)


def prepare_to_read(warehouse: Database) -> None:
    """Writes only to a warehouse of an earlier format."""
    try:
        [(found,)] = warehouse.ask("select version from ledger.format")[1]
    except (DataError, UsageError):
        return  # it has no ledger yet, or is out of reach, and the query will say so
    require_format("the warehouse", found, FORMAT)
    if found < FORMAT:
        with warehouse.transaction() as db:
            prepare(db)


def _tabulate_results(db: Transaction) -> None:
    """Format 1 kept checks and publications only in its steps' results."""
    published = set()
    rows = db.rows(
        "select unit, release, task, result from ledger.steps where result is not null order by unit, release"
    )
    for unit, release, task, text in rows:
        result = json.loads(text)
        for name in result.get("checks_passed", ()):
            table = f"{unit.rpartition('_')[2]}.{task}"
            insert_row(
                db, "ledger.checks", unit=unit, release=release, table_name=table, check_name=name, outcome="passed"
            )
        if (control := result.get("control")) and "outcome" in result and control["publish_id"] not in published:
            published.add(control["publish_id"])
            ledger.record_publication(db, unit, release, control)


def _format(db: Transaction) -> int:
    return int(db.rows("select version from ledger.format")[0][0]) if db.has_table("ledger.format") else 0


def require_format(what: str, found: int, known: int) -> None:
    if found > known:
        raise UsageError(f"{what} has format {found}, and this Headwater reads up to {known}. Upgrade Headwater.")
