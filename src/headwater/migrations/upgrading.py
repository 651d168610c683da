"""Every use of a warehouse starts here."""

from uuid import uuid4

from headwater.errors import DataError, UsageError
from headwater.project.loading import Project
from headwater.releases import metrics, schema
from headwater.releases.schema import FORMAT, require_format
from headwater.services.profile import Services
from headwater.warehouse.engine import Database, Transaction, insert_row

_VIEWS_CHANGED_IN = {"metrics.costs": 4, "metrics.releases": 5, "metrics.tables": 5}


def prepare(db: Transaction, project: Project, services: Services) -> None:
    """All in the caller's transaction, so an upgrade that is cut short leaves the earlier format."""
    if _format(db) == FORMAT:
        return
    db.lock("ledger")
    require_format("the warehouse", found := _format(db), FORMAT)  # again, now that nobody else can be changing it
    if found == FORMAT:
        return
    for name in schema.SCHEMAS:
        db.create_schema(name)
    if found:
        warehouse_id = _upgrade(db, project, services, found)
    else:
        warehouse_id = uuid4().hex
        for table in schema.TABLES:
            schema.create_table(db, table)
    for view, select in metrics.views(db).items():
        if found < _VIEWS_CHANGED_IN.get(view, 3):  # the others are there, and belong to their makers
            db.create_view(view, select)
    insert_row(db, "ledger.format", version=FORMAT, warehouse_id=warehouse_id)


def _upgrade(db: Transaction, project: Project, services: Services, found: int) -> str:
    """Returns the warehouse's id."""
    from headwater.migrations import format_3, format_5, marts, recording_origins

    for column in ("reads", "code_hash", "origins"):
        db.add_column("ledger.tables", column, "text")
    for column in ("time_offsets", "declared", "truncated_at", "error_parts"):
        db.add_column("ledger.loads", column, "text")
    schema.create_table(db, "ledger.erasures")
    if found < 3:
        warehouse_id = format_3.migrate(db, project, services, found)
    else:
        [(warehouse_id,)] = db.rows("select warehouse_id from ledger.format")
        db.execute("delete from ledger.format where version = ?", found)
        format_5.reshape_releases(db)
        format_5.reshape_deliveries(db)
        for table in ("ledger.failures", "ledger.alerts"):
            db.add_column(table, "message_parts", "text")
    if found < 4:
        schema.create_table(db, "ledger.costs")
    format_5.move_erasures(db, services)
    format_5.resolve_false_promises(db)
    format_5.note_how_built(db, project)
    format_5.note_how_declared(db, project)
    marts.take_in_marts(db, project, services)
    recording_origins.record_origins(db, project)
    return warehouse_id


def prepare_to_read(warehouse: Database, project: Project, services: Services) -> None:
    """Writes only to a warehouse of an earlier format."""
    try:
        [(found,)] = warehouse.ask("select version from ledger.format")[1]
    except (DataError, UsageError):
        return  # it has no ledger yet, or is out of reach, and the query will say so
    require_format("the warehouse", found, FORMAT)
    if found < FORMAT:
        with warehouse.transaction() as db:
            prepare(db, project, services)


def _format(db: Transaction) -> int:
    return int(db.rows("select version from ledger.format")[0][0]) if db.has_table("ledger.format") else 0
