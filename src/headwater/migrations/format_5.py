"""To format 5: the ledger notes how each table was built or declared, and where each release's code came from."""

import json

from headwater.ingest import declarations
from headwater.project.loading import Project
from headwater.project.units import DbtUnit, TransformUnit
from headwater.releases import erasures, states
from headwater.releases.schema import TABLES
from headwater.releases.states import how_built
from headwater.warehouse.engine import Transaction


def reshape_deliveries(db: Transaction) -> None:
    """No reader asks any more which version logged a delivery: see ingest/kept_rows.py."""
    db.execute("alter table ledger.deliveries drop column is_from_0_2")
    columns = TABLES["ledger.deliveries"].columns
    for column in list(columns)[list(columns).index("completes") :]:
        db.add_column("ledger.deliveries", column, columns[column])


def note_how_declared(db: Transaction, project: Project) -> None:
    """Notes how each loaded delivery was declared, for the tables whose declaration is still the released one."""
    for unit in project.sources:
        for name, table in unit.source.tables.items():
            state = states.newest(db, unit.name, f"bronze.{name}")
            if state and state.fingerprint == erasures.fingerprint(db, unit, name):
                sql = "update ledger.deliveries set declared = ? where unit = ? and table_name = ? and state = 'loaded'"
                db.execute(sql, declarations.of(table).as_json(), unit.name, name)


def note_how_built(db: Transaction, project: Project) -> None:
    """Fills `reads` and `code_hash` in for the releases that were built by the code that the project has now.

    The other tables count as built from all that their release pins. A rollback's rows may be of any code.
    """
    for unit in (each for each in project.units.values() if isinstance(each, TransformUnit | DbtUnit)):
        for table in unit.tables:
            reads, code_hash = how_built(project, unit, table)
            db.execute(
                "update ledger.tables set reads = ?, code_hash = ? where unit = ? and table_name = ? and release in "
                "(select release from ledger.releases where unit = ? and code_hash = ? and cause <> 'rollback')",
                json.dumps(reads),
                code_hash,
                unit.name,
                table,
                unit.name,
                unit.code_hash,
            )
