"""Every use of a warehouse starts here."""

from uuid import uuid4

from headwater.engines.interface import TABLE_SCHEMAS
from headwater.errors import DataError, UsageError
from headwater.ledger import metrics, schema
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.format import Format
from headwater.ledger.schema import FORMAT, require_format
from headwater.ledger.warehouse import Warehouse, WarehouseTransaction
from headwater.project.loading import Project
from headwater.releases import applying
from headwater.stores.profile import Services
from headwater.tables import heads

_VIEWS_CHANGED_IN = {"metrics.costs": 4, "metrics.releases": 5, "metrics.tables": 5}


def prepare(db: WarehouseTransaction, project: Project, services: Services) -> None:
    """Makes or upgrades the ledger in the caller's transaction, so one that is cut short leaves the earlier format."""
    if (found := _format(db.ledger)).version != FORMAT:
        db.ledger.lock("ledger")
        found = _format(db.ledger)  # again, now that nobody else can be changing it
        require_format("the warehouse", found.version, FORMAT)
    require_own_tables(db, found)
    if found.version == FORMAT:
        return
    for name in schema.LEDGER_SCHEMAS:
        db.ledger.database.create_schema(name)
    for name in TABLE_SCHEMAS:
        db.engine.create_schema(name)
    warehouse_id = _upgrade(db, project, services, found) if found.version else _create(db)
    for view, select in metrics.views(db.ledger.database).items():
        if found.version < _VIEWS_CHANGED_IN.get(view, 3):  # the others are there, and belong to their makers
            db.ledger.database.create_view(view, select)
    db.ledger.format.record(Format(FORMAT, warehouse_id, db.is_apart))


def require_own_tables(db: WarehouseTransaction, found: Format) -> None:
    """Refuses a ledger that is not the one which the warehouse's tables were released by."""
    if found.version:
        was_apart = bool(found.is_apart)
    elif db.is_apart:
        was_apart = not db.engine.has_table("ledger.format")
    else:
        was_apart = any(map(heads.is_head, db.engine.tables_in("store")))
    if was_apart != db.is_apart:
        raise UsageError(
            f"this warehouse was built {'with' if was_apart else 'without'} a `ledger` in its profile, and a ledger "
            "cannot be moved. Undo that edit, or start with empty databases, which a run fills from the stage."
        )
    if db.borrowed:  # a branch has a head row only for the units that it has built
        return
    if db.is_apart and found.version:
        applying.require_in_step(db)
    elif db.is_apart and any(each.release for each in heads.read_all(db.engine).values()):
        raise UsageError(f"the ledger is empty, and the warehouse is not. {applying.RESTORE_BOTH}")


def _create(db: WarehouseTransaction) -> str:
    """Returns the warehouse's id."""
    for table in schema.TABLES:
        schema.create_table(db.ledger.database, table)
    return uuid4().hex


def _upgrade(db: WarehouseTransaction, project: Project, services: Services, found: Format) -> str:
    """Returns the warehouse's id. In every earlier format, the ledger and the tables share a database."""
    from headwater.migrations import format_3, format_5, marts, recording_origins

    database = db.ledger.database
    for column in ("reads", "code_hash", "origins", "changes_in", "reaches"):
        database.add_column("ledger.tables", column, "text")
    for column in ("time_offsets", "declared", "truncated_at", "error_parts"):
        database.add_column("ledger.loads", column, "text")
    schema.create_table(database, "ledger.erasures")
    if found.version < 3:
        warehouse_id = format_3.migrate(db, project, services, found.version)
    else:
        warehouse_id = found.warehouse_id
        database.execute("delete from ledger.format where version = ?", found.version)
        database.add_column("ledger.format", "is_apart", "boolean")
        format_5.reshape_releases(database)
        format_5.reshape_deliveries(database)
        for table in ("ledger.failures", "ledger.alerts"):
            database.add_column(table, "message_parts", "text")
    if found.version < 4:
        schema.create_table(database, "ledger.costs")
    format_5.move_erasures(db, services)
    format_5.resolve_false_promises(db.ledger)
    format_5.note_how_built(db.ledger, project)
    format_5.note_how_declared(db.ledger, project)
    marts.take_in_marts(db, project, services)
    recording_origins.record_origins(db, project)
    return warehouse_id


def prepare_to_read(warehouse: Warehouse, project: Project, services: Services) -> None:
    """Writes only to a warehouse of an earlier format."""
    try:
        [(found,)] = warehouse.ledger.ask("select version from ledger.format")[1]
    except (DataError, UsageError):
        return  # it has no ledger yet, or is out of reach, and the query will say so
    require_format("the warehouse", found, FORMAT)
    if found < FORMAT:
        with warehouse.transaction() as db:
            prepare(db, project, services)


def _format(ledger: Ledger) -> Format:
    return ledger.format.read() if ledger.format.exists() else Format()
