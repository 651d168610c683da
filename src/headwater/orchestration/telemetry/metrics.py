"""Rows, rejects and lag, for whichever backend Airflow sends its own metrics to."""

from airflow.sdk.observability import stats

from headwater.releases.step import Outcome
from headwater.reports.status import UnitStatus


def send_metrics(dag: str, outcome: Outcome) -> None:
    for table, event in ((name, each) for name, each in outcome.events.items() if "rows" in each):
        stats.gauge(f"headwater.rows.{table}", event["rows"])
        for change in ("added", "changed", "removed"):
            stats.incr(f"headwater.rows_{change}.{table}", event.get(change, 0))
    for name, counted in (("rejected_rows", "invalid_count"), ("refused_deliveries", "refused_count")):
        if counted in outcome.metrics:
            stats.incr(f"headwater.{name}.{dag}", outcome.metrics[counted])


def send_lags(statuses: list[UnitStatus]) -> None:
    stats.gauge("headwater.needs_attention", sum(each.needs_attention for each in statuses))
    for each in statuses:
        if each.lag is not None:
            stats.gauge(f"headwater.lag_seconds.{each.unit}", round(each.lag.total_seconds()))
