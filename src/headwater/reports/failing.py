"""All the rows that fail a table's checks: in the run that failed or, for a warning, as they were released."""

from typing import Any

from headwater.lineage.builds import Builds
from headwater.project.loading import Project
from headwater.releases import failing_rows, incidents, ledger
from headwater.reports.history import unit_of
from headwater.serve.opening import open_analytics
from headwater.serve.results import marts_of
from headwater.services.profile import Services
from headwater.warehouse import checks
from headwater.warehouse.engine import Transaction
from headwater.warehouse.personal import Personal
from headwater.warehouse.query import Query, whole

_NOTHING = Personal()


def read_failing(
    db: Transaction,
    project: Project,
    services: Services,
    table: str,
    limit: int | None = None,
    personal: Personal = _NOTHING,
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Column names and rows, each after the name of its check. The limit is for each check."""
    unit = unit_of(db, project, table)
    failed = [(check, query) for name, check, query in failing_rows.queries(db, unit) if name == table]
    records = []
    for check, query in failed or _warnings(Builds(db, project, services), unit, table):
        engine = open_analytics(services, task="failing") if table.startswith("marts.") else db
        records += [{"_check": check, **row} for row in personal.masked_results(query, engine.records(query, limit))]
    columns = list(dict.fromkeys(name for row in records for name in row))
    return columns, [tuple(map(row.get, columns)) for row in records]


def _warnings(builds: Builds, unit: str, table: str) -> list[tuple[str, Query]]:
    is_warned = any(name == table for name, _ in incidents.unresolved(builds.db, unit, "check"))
    if not is_warned or not (release := ledger.newest(builds.db, unit)) or not (model := builds.model(release, table)):
        return []
    if table.startswith("marts."):
        read = {name: whole(name, columns) for name, columns in marts_of(builds.db, release).columns.items()}
    else:
        read = {name: builds.relation(release, name) for name in (*model.reads, table)}
    return [
        (f"{check.name} (a warning)", checks.worst_first(check, query, model.header.key))
        for check, query in (checks.check_queries(model.table_checks, read[table], read) if table in read else ())
        if check.is_warning and not (check.row_count or check.restated)
    ]
