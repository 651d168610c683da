"""What the dashboard shows of the pipeline: `status`, and the views of the schema `metrics`."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

from headwater import clock
from headwater.engines.interface import Transaction, quote_all
from headwater.ledger.ledger import Ledger
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import Marks, marks_of
from headwater.privacy.masks import Mask
from headwater.privacy.origins import Origin
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, Unit
from headwater.reports.status import statuses
from headwater.running.ledger_access import open_current_ledger
from headwater.stores.profile import Services

Record = dict[str, Any]
WAIT_SECONDS = 15
"""For an embedded warehouse that a task has open."""
_RELEASES = 60
"""Of each unit."""
_ROWS = 50
_DAYS_OF_COSTS = 30
_ROWS_OF_A_FILE = 5
_RELEASE = """
    unit release run_id committed_at cause duration_seconds row_count added_count changed_count removed_count
    publish_id root_count changed_root_count
"""
_WITH_PUBLICATIONS = """(
    select r.*, p.publish_id, p.root_count, p.changed_count as changed_root_count
    from metrics.releases as r left join metrics.publications as p on p.unit = r.unit and p.release = r.release
)"""
_NEWEST_CHECKS = """
    join (select unit as u, table_name as t, max(release) as r from metrics.checks group by unit, table_name) as newest
    on newest.u = unit and newest.t = table_name and newest.r = release
"""


def read_operations(project: Project, services: Services, *, is_offline: bool) -> Record:
    with open_current_ledger(project, services, WAIT_SECONDS) as db:
        units = statuses(db, project, services, is_offline=is_offline)
        metrics = db.ledger.database
        checks = _records(metrics, "unit table_name check_name outcome", f"metrics.checks {_NEWEST_CHECKS}")
        return {
            "units": [each.as_record() | _place(project, each.unit) for each in units],
            "releases": _newest(
                metrics, _RELEASE, _WITH_PUBLICATIONS, "partition by unit order by release desc", _RELEASES
            ),
            "rates": _records(metrics, "unit run_count failed_run_count retried_run_count", "metrics.units"),
            "failures": _failures(db.ledger, marks_of(project)),
            "costs": _costs(metrics),
            "checks": [each for each in checks if _is_in_project(project, each)],
            "quarantine": [each for unit in project.sources for each in _quarantine(db, unit, marks_of(project))],
            "publications": _newest(
                metrics,
                "publish_id unit release committed_at cause root_count changed_count",
                "metrics.publications",
                "order by committed_at desc",
            ),
        }


def _failures(ledger: Ledger, marks: Marks) -> list[Record]:
    return [each._asdict() | {"message": each.message.shown(marks)} for each in ledger.failures.latest(_ROWS)]


def _costs(db: Transaction) -> list[Record]:
    names = ("bytes_billed", "slot_seconds", "container_seconds")
    rows = db.rows(
        f"select unit, task, count(*), {', '.join(f'sum({each})' for each in names)} from metrics.costs "
        "where ended_at > ? group by unit, task",
        clock.now() - timedelta(days=_DAYS_OF_COSTS),
    )
    return [
        {"unit": unit, "task": task, "job_count": jobs}
        | {name: None if each is None else float(each) for name, each in zip(names, sums, strict=True)}
        for unit, task, jobs, *sums in rows
    ]


def _is_in_project(project: Project, check: Record) -> bool:
    """dbt's tests and Dataform's assertions are recorded for their unit as a whole."""
    if check["table_name"] in ("dbt", "dataform"):
        return check["unit"] in project.units
    return check["table_name"] in project.owners


def _place(project: Project, name: str) -> Record:
    """Returns where the unit stands in the lineage. A broken or retired one is known by its name alone."""
    unit: Unit | None = project.units.get(name)
    layers = {"ingest_": "bronze", "serve_": "serving"}
    layer = next((layer for start, layer in layers.items() if name.startswith(start)), name.rpartition("_")[2])
    if unit is None:
        return {"layer": layer, "upstream": [], "description": ""}
    return {"layer": layer, "upstream": project.upstream(unit), "description": unit.description}


def _records(db: Transaction, columns: str, source: str) -> list[Record]:
    names = columns.split()
    return [dict(zip(names, row, strict=True)) for row in db.rows(f"select {quote_all(names)} from {source}")]


def _newest(db: Transaction, columns: str, source: str, window: str, limit: int = _ROWS) -> list[Record]:
    numbered = f"(select s.*, row_number() over ({window}) as place from {source} as s) as t"
    return _records(db, columns, f"{numbered} where place <= {limit} order by place")


def _quarantine(db: WarehouseTransaction, unit: IngestionUnit, marks: Marks) -> Iterator[Record]:
    """Yields a few rows of each of the newest files, so that one bad file hides no other."""
    for state in db.ledger.tables.of_release(unit.name, db.ledger.releases.newest_number(unit.name)).values():
        if not state.name.startswith("quarantine.") or not state.rows:
            continue
        of_file = 'over (partition by q."file")'
        counted = f"""
            select q.*, count(*) {of_file} as file_count, max(delivery) {of_file} as newest,
                row_number() over (partition by q."file" order by delivery desc, line) as in_file
            from ({state.select()}) as q
        """
        ranked = f'(select c.*, dense_rank() over (order by newest desc, c."file") as place from ({counted}) as c) as t'
        chosen = f"{ranked} where place <= {_ROWS} and in_file <= {_ROWS_OF_A_FILE} order by place, in_file"
        mask = Mask(marks, replace(state.origins, columns={**state.origins.columns, "file_count": Origin()}))
        rows = list(map(mask.row, _records(db.engine, "file file_count line reason row_values", chosen)))
        yield {"unit": unit.name, "table": state.name, "count": state.rows, "rows": rows}
