"""All the rows that fail a table's checks: in the run that failed or, for a warning, as they were released."""

from headwater.ledger.warehouse import WarehouseTransaction
from headwater.lineage.builds import Builds
from headwater.privacy.marks import Marks
from headwater.privacy.masks import MaskedRow
from headwater.privacy.origins import NO_ROWS, Origins
from headwater.privacy.result_origins import TableOrigins
from headwater.project.loading import Project
from headwater.releases.findings import failing_rows
from headwater.reports.history import unit_of
from headwater.sql.query import Query
from headwater.stores.profile import Services
from headwater.tables import checks

Failing = tuple[str, Query, dict[str, Origins]]
"""A check's name, the query for its failing rows, and the origins of that query's inputs."""


def read_failing(
    db: WarehouseTransaction, project: Project, services: Services, table: str, marks: Marks, limit: int | None = None
) -> list[MaskedRow]:
    """Each row starts with the name of its check. The limit is for each check."""
    unit = unit_of(db.ledger, project, table)
    failed = [
        (check, query, known) for name, check, query, known in failing_rows.queries(db.ledger, unit) if name == table
    ]
    rows = []
    for check, query, known in failed or _warnings(Builds(db.ledger, project, services), unit, table):
        if records := db.engine.records(query, limit):
            mask = TableOrigins(marks, known).mask_of_result(query, records[0])
            rows += [mask.row(each, labels={"_check": check}) for each in records]
    return rows


def _warnings(builds: Builds, unit: str, table: str) -> list[Failing]:
    is_warned = any(name == table for name, _ in builds.ledger.incidents.unresolved(unit, "check"))
    if (
        not is_warned
        or not (release := builds.ledger.releases.newest(unit))
        or not (model := builds.model(release, table))
    ):
        return []
    read = {name: builds.relation(release, name) for name in (*model.reads, table)}
    known = {name: found[1].origins if (found := builds.visible_to(release, name)) else NO_ROWS for name in read}
    return [
        (f"{check.name} (a warning)", checks.worst_first(check, query, model.header.key), known)
        for check, query in (checks.check_queries(model.table_checks, read[table], read) if table in read else ())
        if check.is_warning and not (check.row_count or check.restated)
    ]
