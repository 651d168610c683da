"""The ledger's own tables. docs/releases.md says what each one holds.

Every table has a key, and every UPDATE and DELETE names the start of it. On SQL Server, a statement that scans would
wait for the uncommitted rows of every other DAG. A later format adds its columns at the end.
"""

from dataclasses import dataclass

from headwater.engines.interface import TABLE_SCHEMAS, LedgerTransaction, standard_literal
from headwater.errors import UsageError
from headwater.sql.types import Columns

FORMAT = 5
STAGE_FORMAT = 4
LEDGER_SCHEMAS = ("ledger", "metrics")
SCHEMAS = (*LEDGER_SCHEMAS, *TABLE_SCHEMAS)


@dataclass(frozen=True)
class Table:
    columns: Columns
    key: tuple[str, ...]
    indexes: tuple[tuple[str, ...], ...] = ()


_RELEASE: Columns = {"unit": "text", "release": "integer"}

TABLES = {
    "ledger.format": Table({"version": "integer", "warehouse_id": "text", "is_apart": "boolean"}, key=("version",)),
    "ledger.units": Table(
        {"unit": "text", "newest": "integer", "sequence": "integer", "is_retired": "boolean"}, key=("unit",)
    ),
    "ledger.releases": Table(
        {
            **_RELEASE,
            "run_id": "text",
            "cause": "text",
            "code_hash": "text",
            "fingerprint": "text",
            "opened_at": "timestamp",
            "committed_at": "timestamp",
            "release_id": "label",
            "run_key": "label",
            "intent": "text",
            "follows_rollback": "boolean",
            "tasks": "text",
            "publish_id": "text",
            "sequence": "integer",
            "is_kept": "boolean",
            "code_origin": "text",
            "day": "date",
            "head_token": "text",
        },
        key=(*_RELEASE,),
        indexes=(("release_id",), ("unit", "run_key"), ("unit", "committed_at"), ("unit", "is_kept", "release")),
    ),
    "ledger.pins": Table(
        {**_RELEASE, "input_unit": "text", "input_release": "integer"},
        key=(*_RELEASE, "input_unit"),
        indexes=(("input_unit", "input_release"),),
    ),
    "ledger.steps": Table(
        {
            **_RELEASE,
            "task": "text",
            "try_number": "integer",
            "started_at": "timestamp",
            "finished_at": "timestamp",
            "result": "text",
        },
        key=(*_RELEASE, "task"),
    ),
    "ledger.tables": Table(
        {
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
            "reads": "text",
            "code_hash": "text",
            "origins": "text",
            "changes_in": "text",
            "reaches": "text",
        },
        key=(*_RELEASE, "table_name"),
    ),
    "ledger.owners": Table({"name": "text", "unit": "label"}, key=("name",), indexes=(("unit",),)),
    "ledger.holds": Table(
        {
            "name": "text",
            "unit": "text",
            "run_id": "text",
            "to_release": "integer",
            "release_id": "text",
            "code_hash": "text",
            "is_applied": "boolean",
        },
        key=("name",),
    ),
    "ledger.actions": Table(
        {"unit": "text", "run_key": "text", "run_id": "text", "action": "text"}, key=("unit", "run_key")
    ),
    "ledger.erasures": Table(
        {
            **dict.fromkeys(("erasure_key", "table_name"), "text"),
            "erased_at": "timestamp",
            "is_purged": "boolean",
            **dict.fromkeys(("details", "hash_key"), "text"),
        },
        key=("erasure_key",),
    ),
    "ledger.checks": Table(
        {**_RELEASE, "table_name": "text", "check_name": "text", "outcome": "text", "check_number": "integer"},
        key=(*_RELEASE, "table_name", "check_number"),
    ),
    "ledger.deliveries": Table(
        {
            "unit": "text",
            "delivery": "integer",
            "table_name": "text",
            "path": "text",
            "checksum": "text",
            "saved_at": "timestamp",
            "received_at": "timestamp",
            "source_cursor": "text",
            "kind": "text",
            "size": "integer",
            "file_checksum": "text",
            "origin": "integer",
            "accepted_by": "text",
            "path_key": "label",
            "content_key": "label",
            "state": "label",
            "valid_count": "integer",
            "invalid_count": "integer",
            "error": "text",
            "completes": "integer",
            "doubt": "text",
            "scope": "text",
            "removed": "text",
            "row_count": "integer",
            "time_offsets": "text",
            "declared": "text",
            "truncated_at": "text",
            "error_parts": "text",
        },
        key=("unit", "delivery"),
        indexes=(("unit", "path_key", "delivery"), ("unit", "content_key"), ("unit", "state")),
    ),
    "ledger.loads": Table(
        {
            **_RELEASE,
            "delivery": "integer",
            "valid_count": "integer",
            "invalid_count": "integer",
            "error": "text",
            "is_doubted": "boolean",
            "time_offsets": "text",
            "declared": "text",
            "truncated_at": "text",
            "error_parts": "text",
        },
        key=(*_RELEASE, "delivery"),
    ),
    "ledger.inbox": Table(
        {
            "unit": "text",
            "path_key": "text",
            "table_name": "text",
            "path": "text",
            "stamp": "text",
            "checksum": "text",
            "settled_in": "integer",
        },
        key=("unit", "path_key"),
    ),
    "ledger.publications": Table(
        {**_RELEASE, "publish_id": "text", "root_count": "integer", "changed_count": "integer"},
        key=(*_RELEASE,),
    ),
    "ledger.snapshots": Table(
        {
            "collection": "text",
            "snapshot_key": "text",
            "root_id": "text",
            "snapshot_id": "text",
            "subcollections": "text",
            "retired_at": "timestamp",
        },
        key=("collection", "snapshot_key"),
    ),
    "ledger.failures": Table(
        {
            "unit": "text",
            "run_id": "text",
            "task": "text",
            "message": "text",
            "failed_at": "timestamp",
            "resolved_at": "timestamp",
            "failure_number": "integer",
            "message_parts": "text",
        },
        key=("unit", "failure_number"),
    ),
    "ledger.alerts": Table(
        {
            **dict.fromkeys(("unit", "kind", "scope", "subject", "message"), "text"),
            **dict.fromkeys(("raised_at", "sent_at", "resolved_at"), "timestamp"),
            "alert_id": "text",
            "message_parts": "text",
        },
        key=("unit", "alert_id"),
        indexes=(("sent_at",),),
    ),
    "ledger.reports": Table(
        {"unit": "text", "task": "text", "run_key": "text", "try_number": "integer", "report": "text"},
        key=("unit", "task", "run_key", "try_number"),
    ),
    "ledger.costs": Table(
        {
            **dict.fromkeys(("unit", "cost_id", "run_id", "task", "service", "job_id"), "text"),
            "ended_at": "timestamp",
            "bytes_billed": "integer",
            "slot_seconds": "double",
            "container_seconds": "double",
        },
        key=("unit", "cost_id"),
    ),
}


def create_table(db: LedgerTransaction, name: str) -> None:
    db.create_table(name, TABLES[name].columns, TABLES[name].key)
    create_indexes(db, name)


def create_indexes(db: LedgerTransaction, name: str) -> None:
    for columns in TABLES[name].indexes:
        db.create_index(name, columns)


def require_format(what: str, found: int, known: int) -> None:
    if found > known:
        raise UsageError(f"{what} has format {found}, and this Headwater reads up to {known}. Upgrade Headwater.")


def release_in_view(unit: str) -> str:
    """Returns SQL for the number of the unit's newest release, for a view that shares the ledger's database."""
    own = f"unit = {standard_literal(unit)}"
    return f"(select max(release) from ledger.releases where {own} and committed_at is not null)"
