"""The views of the schema `metrics`, which the dashboard and BI tools read. A change here needs a new format."""

from headwater.engines.interface import LedgerTransaction
from headwater.tables.versions import TRACKING

_OF_RELEASE = "join ledger.releases as r on r.unit = x.unit and r.release = x.release"


def type_of(column: str) -> str:
    """
    >>> [type_of(each) for each in ("committed_at", "row_count", "failure_rate", "unit")]
    ['timestamp', 'integer', 'double', 'text']
    """
    if column.endswith("_count") or column in ("release", "delivery", "try_number", "bytes_billed"):
        return "integer"
    return {"at": "timestamp", "seconds": "double", "rate": "double"}.get(column.rpartition("_")[2], "text")


def views(db: LedgerTransaction) -> dict[str, str]:
    def total(expression: str, table: str, condition: str = "1 = 1") -> str:
        own = "x.unit = r.unit and x.release = r.release"
        return (
            f"(select cast(coalesce({expression}, 0) as bigint) from ledger.{table} as x where {own} and {condition})"
        )

    is_visible = f"x.table_name not like '{TRACKING}.%'"
    outputs = f"{is_visible} and x.table_name not like 'quarantine.%'"
    changes = ("row_count", "added_count", "changed_count", "removed_count")
    return {
        "metrics.releases": f"""
            select r.unit, r.release, r.run_id, r.cause, r.opened_at, r.committed_at,
                {db.seconds_between("r.opened_at", "r.committed_at")} as duration_seconds,
                {", ".join(f"{total(f'sum(x.{each})', 'tables', outputs)} as {each}" for each in changes)},
                {total("count(*)", "checks")} as check_count,
                {total("count(*)", "checks", "x.outcome = 'warned'")} as warning_count,
                {total("count(*)", "steps")} as task_count,
                {total("count(*)", "steps", "x.try_number > 1")} as retried_task_count
            from ledger.releases as r
            where r.committed_at is not null
                and exists (select 1 from ledger.steps as x where x.unit = r.unit and x.release = r.release)
        """,
        "metrics.tables": f"""
            select x.unit, x.release, r.committed_at, x.table_name, {", ".join(f"x.{each}" for each in changes)}
            from ledger.tables as x {_OF_RELEASE} where r.committed_at is not null and {is_visible}
        """,
        "metrics.tasks": f"""
            select x.unit, x.release, x.task, x.try_number, x.started_at,
                {db.seconds_between("x.started_at", "x.finished_at")} as duration_seconds
            from ledger.steps as x where x.finished_at is not null
        """,
        "metrics.checks": f"""
            select x.unit, x.release, r.committed_at, x.table_name, x.check_name, x.outcome
            from ledger.checks as x {_OF_RELEASE}
        """,
        "metrics.loads": f"""
            select x.unit, x.release, r.committed_at, d.table_name, x.delivery, d.path, d.received_at,
                x.valid_count, x.invalid_count, x.error
            from ledger.loads as x {_OF_RELEASE}
            join ledger.deliveries as d on d.unit = x.unit and d.delivery = x.delivery
            where r.committed_at is not null
        """,
        "metrics.publications": f"""
            select x.unit, x.release, r.committed_at, r.cause, x.publish_id, x.root_count, x.changed_count
            from ledger.publications as x {_OF_RELEASE}
        """,
        "metrics.failures": "select unit, run_id, task, message, failed_at, resolved_at from ledger.failures",
        "metrics.costs": """
            select unit, run_id, task, service, job_id, ended_at, bytes_billed, slot_seconds, container_seconds
            from ledger.costs
        """,
        # A run that found nothing to do leaves no trace, and so does not dilute the rates.
        "metrics.units": """
            select unit, count(*) as run_count, sum(1 - has_passed) as failed_run_count,
                sum(has_passed * has_failures) as retried_run_count,
                1.0 * sum(1 - has_passed) / count(*) as failure_rate,
                1.0 * sum(has_passed * has_failures) / count(*) as retry_rate
            from (
                select unit, run_id, max(has_passed) as has_passed, max(has_failures) as has_failures
                from (
                    select unit, run_id, 1 as has_passed,
                        case when retried_task_count > 0 then 1 else 0 end as has_failures
                    from metrics.releases
                    union all
                    select unit, run_id, 0, 1 from ledger.failures
                ) as tries
                group by unit, run_id
            ) as runs
            group by unit
        """,
    }
