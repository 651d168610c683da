"""To format 5: the ledger notes how each table was built or declared, and where each release's code came from."""

import json
from dataclasses import replace
from datetime import date

from headwater import clock
from headwater.engines.interface import LedgerTransaction, quote
from headwater.ingest.merge import declarations
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.erasures import ACTION
from headwater.ledger.schema import TABLES
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.project.units import DbtUnit, TransformUnit
from headwater.releases.open_tables import how_built
from headwater.releases.personal import erasures
from headwater.releases.stage_notes import stage_erasures
from headwater.stores.profile import Services


def reshape_releases(db: LedgerTransaction) -> None:
    """A release's day was only at the end of its fingerprint."""
    db.add_column("ledger.releases", "code_origin", "text")
    db.add_column("ledger.releases", "day", "date")
    db.add_column("ledger.releases", "head_token", "text")
    dated = db.rows("select unit, release, fingerprint from ledger.releases where fingerprint like '%@%'")
    for unit, number, fingerprint in dated:
        day = date.fromisoformat(fingerprint.rpartition("@")[2])
        db.execute(f"update ledger.releases set {quote('day')} = ? where unit = ? and release = ?", day, unit, number)


def reshape_deliveries(db: LedgerTransaction) -> None:
    """No reader asks any more which version logged a delivery: see ingest/stage/kept_rows.py."""
    db.execute("alter table ledger.deliveries drop column is_from_0_2")
    columns = TABLES["ledger.deliveries"].columns
    for column in list(columns)[list(columns).index("completes") :]:
        db.add_column("ledger.deliveries", column, columns[column])


def move_erasures(db: WarehouseTransaction, services: Services) -> None:
    """Version 0.3 kept each in the id of an action, with an open incident for as long as it was unfinished."""
    is_open = "kind = 'erasure' and resolved_at is null"
    unfinished = {unit for (unit,) in db.engine.rows(f"select unit from ledger.alerts where {is_open}")}
    for unit, run_id in db.engine.rows("select unit, run_id from ledger.actions where action = ?", ACTION):
        key = erasures.key_if_any(db.ledger, services.stage)
        db.ledger.erasures.record(erasures.from_0_3(unit, run_id), key, is_purged=unit not in unfinished)
    for unit in unfinished:
        note = stage_erasures.read(services.stage, unit)
        stage_erasures.write(services.stage, unit, replace(note, is_restored=True, is_being_cut=True))
        db.ledger.migrate(f"delete from ledger.alerts where unit = ? and {is_open}", unit)


def resolve_false_promises(ledger: Ledger) -> None:
    """No build rests on the header `incremental` any more. A model that has one is built in full once."""
    ledger.migrate(
        "update ledger.alerts set resolved_at = ? where kind = 'promise' and resolved_at is null", clock.now()
    )


def note_how_declared(ledger: Ledger, project: Project) -> None:
    """Notes how each loaded delivery was declared, for the tables whose declaration is still the released one."""
    for unit in project.sources:
        for name, table in unit.source.tables.items():
            state = ledger.tables.newest(unit.name, f"bronze.{name}")
            if state and state.fingerprint == erasures.fingerprint(ledger, unit, name):
                sql = "update ledger.deliveries set declared = ? where unit = ? and table_name = ? and state = 'loaded'"
                ledger.migrate(sql, declarations.of(table).as_json(), unit.name, name)


def note_how_built(ledger: Ledger, project: Project) -> None:
    """Fills `reads` and `code_hash` in for the releases that were built by the code that the project has now.

    The other tables count as built from all that their release pins. A rollback's rows may be of any code.
    """
    for unit in (each for each in project.units.values() if isinstance(each, TransformUnit | DbtUnit)):
        for table in unit.tables:
            reads, code_hash = how_built(project, unit, table)
            ledger.migrate(
                "update ledger.tables set reads = ?, code_hash = ? where unit = ? and table_name = ? and release in "
                "(select release from ledger.releases where unit = ? and code_hash = ? and cause <> 'rollback')",
                json.dumps(reads),
                code_hash,
                unit.name,
                table,
                unit.name,
                unit.code_hash,
            )
