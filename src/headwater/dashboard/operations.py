"""What the dashboard shows of the pipeline: `status`, and the views of the schema `metrics`."""

from dataclasses import asdict
from typing import Any

from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, Unit
from headwater.releases import ledger, states
from headwater.reports.status import statuses
from headwater.running.opening import open_current_ledger
from headwater.services.profile import Services
from headwater.warehouse.engine import Transaction, quote_all

Record = dict[str, Any]
_WAIT_SECONDS = 15
_RELEASES = 60
"""Of each unit."""
_ROWS = 50
_NEWEST_CHECKS = """
    join (select unit as u, table_name as t, max(release) as r from metrics.checks group by unit, table_name) as newest
    on newest.u = unit and newest.t = table_name and newest.r = release
"""


def read_operations(project: Project, services: Services) -> Record:
    with open_current_ledger(project, services, _WAIT_SECONDS) as db:
        releases = "unit release committed_at cause duration_seconds row_count added_count changed_count removed_count"
        checks = _records(db, "unit table_name check_name outcome", f"metrics.checks {_NEWEST_CHECKS}")
        return {
            "units": [asdict(each) | _place(project, each.unit) for each in statuses(db, project, services)],
            "releases": _newest(db, releases, "metrics.releases", "partition by unit order by release desc", _RELEASES),
            "rates": _records(db, "unit run_count failed_run_count retried_run_count", "metrics.units"),
            "failures": _newest(
                db, "unit task message failed_at resolved_at", "metrics.failures", "order by failed_at desc"
            ),
            "checks": [each for each in checks if each["table_name"] in project.owners],
            "quarantine": [each for unit in project.sources for each in _quarantine(db, unit)],
            "publications": _newest(
                db,
                "publish_id unit release committed_at cause root_count changed_count",
                "metrics.publications",
                "order by committed_at desc",
            ),
        }


def _place(project: Project, name: str) -> Record:
    """Where the unit stands in the lineage. A broken or retired one is known by its name alone."""
    unit: Unit | None = project.units.get(name)
    layers = {"ingest_": "bronze", "serve_": "serving"}
    layer = next((layer for start, layer in layers.items() if name.startswith(start)), name.rpartition("_")[2])
    return {"layer": layer, "upstream": project.upstream(unit) if unit else []}


def _records(db: Transaction, columns: str, source: str) -> list[Record]:
    names = columns.split()
    return [dict(zip(names, row, strict=True)) for row in db.rows(f"select {quote_all(names)} from {source}")]


def _newest(db: Transaction, columns: str, source: str, window: str, limit: int = _ROWS) -> list[Record]:
    numbered = f"(select s.*, row_number() over ({window}) as place from {source} as s) as t"
    return _records(db, columns, f"{numbered} where place <= {limit} order by place")


def _quarantine(db: Transaction, unit: IngestionUnit) -> list[Record]:
    stored = states.of_release(db, unit.name, ledger.newest_number(db, unit.name)).values()
    columns, order = "file line reason row_values", "order by delivery desc, line"
    return [
        {"table": each.name, "count": each.rows, "rows": _newest(db, columns, f"({each.select()})", order)}
        for each in stored
        if each.name.startswith("quarantine.") and each.rows
    ]
