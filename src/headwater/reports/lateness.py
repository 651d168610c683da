"""Whether a source has been quiet, or a DAG behind its inputs, for longer than its limit."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from headwater import clock
from headwater.engines.interface import quote
from headwater.errors import format_duration
from headwater.ingest import delivery_log
from headwater.ledger.ledger import Ledger
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit, Unit
from headwater.releases.plans import days
from headwater.releases.plans.staleness import Plan
from headwater.tables.versions import peek


def lag(ledger: Ledger, project: Project, unit: Unit, plan: Plan) -> timedelta | None:
    """Returns the time since a source's last rows came or, if none have, since its first run.

    For another DAG, since unread changes began.
    """
    if isinstance(unit, IngestionUnit):
        since = _last_rows(ledger, unit) or ledger.releases.first_commit(unit.name)
        return clock.now() - since if since else None
    release = ledger.releases.newest(unit.name)
    read = ledger.pins.of(release) if release else {}
    moved_on = [name for name, number in plan.pins.items() if plan.reason and number != read.get(name)]
    changes = [ledger.tables.changed_since(name, read.get(name, 0), unit.inputs) for name in moved_on]
    lags = [clock.now() - each for each in changes if each]
    if release and release.day and plan.day:
        lags.append(days.time_since(project, release.day))
    return max([timedelta(0), *lags])


def _last_rows(ledger: Ledger, unit: IngestionUnit) -> datetime | None:
    """Returns when a source's last rows came. A mirror of a table goes by when it last changed."""
    if unit.source.type != "table":
        last = delivery_log.as_released(ledger, unit.name).last_good()
        return last.received_at if last else None
    stored = ledger.tables.of_release(unit.name, ledger.releases.newest_number(unit.name))
    changed_in = max((each.changed_in for each in stored.values() if each.name in unit.tables and each.rows), default=0)
    release = ledger.releases.numbered(unit.name, changed_in)
    return release.committed_at if release else None


def source_lateness(
    db: WarehouseTransaction, project: Project, unit: IngestionUnit, behind: timedelta | None, *, files_wait: bool
) -> str | None:
    log, limit = delivery_log.as_released(db.ledger, unit.name), unit.source.freshness
    if not limit or (unit.source.optional and not (files_wait or log.last_number() or _last_rows(db.ledger, unit))):
        return None
    if behind is None:
        return "it has never run. Is its DAG paused?"
    if behind <= limit:
        return next(_old_tables(db, project, unit, limit), None)
    since = "its last rows came" if _last_rows(db.ledger, unit) else "no rows since its first run"
    return f"{since} {format_duration(behind)} ago, and its freshness limit is {format_duration(limit)}."


def _old_tables(db: WarehouseTransaction, project: Project, unit: IngestionUnit, limit: timedelta) -> Iterator[str]:
    """A source can keep delivering old rows. One that is dated in the future does not count."""
    now = clock.now()
    local_now = now.replace(tzinfo=UTC).astimezone(zone := ZoneInfo(unit.source.timezone)).replace(tzinfo=None)
    for name, table in unit.source.tables.items():
        state = db.ledger.tables.newest(unit.name, f"bronze.{name}") if (column := table.time_column) else None
        if not state or not column or state.columns.get(column) != table.columns[column].type:
            continue
        is_date = state.columns[column] == "date"
        sql = f"select max({quote(column)}) from ({state.select()}) as t where {quote(column)} <= ?"
        # A column's own `timezone` moves its times to UTC, as an offset does. Format 4 did not note which had one.
        is_utc = not is_date and delivery_log.as_released(db.ledger, unit.name).offsets(name).get(column, True)
        own_now = now if is_utc else local_now
        [(newest,)] = peek(db.engine, state, sql, own_now.date() if is_date else own_now)
        if newest is None:
            yield f"bronze.{name} has no {column} that is not in the future."
            continue
        until = datetime.combine(newest + timedelta(days=1), time()) if is_date else newest
        if now.replace(tzinfo=UTC) - until.replace(tzinfo=UTC if is_utc else zone) > limit:
            shown = Mask(marks_of(project), state.origins).value(column, newest)
            found = f"the newest {column} in bronze.{name} is {shown}"
            yield f"{found}, and its freshness limit is {format_duration(limit)}."


def lateness(ledger: Ledger, project: Project, unit: Unit, plan: Plan, behind: timedelta | None) -> str | None:
    """Judges a DAG that has inputs.

    One that has yet to be built for the first time may have nothing to be built from.
    """
    limit = project.settings.dags.max_lag
    if behind is None or behind <= limit or ledger.holds.of_unit(unit):
        return None
    if plan.waits_for and not ledger.releases.newest(unit.name):
        return None
    why = f"It waits for {', '.join(plan.waits_for)}." if plan.waits_for else "Is its DAG paused?"
    return f"its inputs changed {format_duration(behind)} ago, and max_lag is {format_duration(limit)}. {why}"
