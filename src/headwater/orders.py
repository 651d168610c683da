"""What an operator can ask of a unit besides a run. An order travels with a run, and is kept with its release."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from headwater.errors import OrderError, suggest
from headwater.project.units import DbtUnit, IngestionUnit, Unit
from headwater.services import Services
from headwater.warehouse import ledger
from headwater.warehouse.engine import Transaction
from headwater.warehouse.ledger import Release

Interval = tuple[datetime, datetime]
"""From its start until just before its end, in the source's time zone."""

_FIELDS = {"rollback": ("to_release",), "resume": (), "backfill": ("from", "to"), "replay": ("days",)}


@dataclass(frozen=True)
class Order:
    action: Literal["rollback", "resume", "backfill", "replay"]
    to_release: int | None = None
    days: int | None = None
    start: str | None = None
    end: str | None = None
    is_dry_run: bool = False
    is_full_refresh: bool = False
    """A replay in which dbt builds its incremental models anew."""
    stays_held: bool = False
    """A replay that brings a held source back into a new warehouse."""

    def interval(self, zone: str) -> Interval:
        """A day as the end is included, and a time is not."""
        start, end = _moment(self.start, zone), _moment(self.end, zone, days_later=1)
        if start >= end:
            raise OrderError(f"the range from {self.start} to {self.end} is empty.")
        return start, end


def _moment(text: str | None, zone: str, days_later: int = 0) -> datetime:
    with suppress(ValueError, OverflowError):
        return datetime.combine(date.fromisoformat(text or "") + timedelta(days_later), time(), ZoneInfo(zone))
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text or "")
        return moment.astimezone(ZoneInfo(zone)) if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))
    raise OrderError(f"a backfill needs `from` and `to`, like 2024-01-31 or 2024-01-31T17:30, and not '{text or ''}'.")


def from_form(form: Mapping[str, Any]) -> Order | None:
    """From Airflow's trigger form, or a run's configuration. A field that would be ignored is a mistake."""
    action = form.get("action") or "run"
    if action != "run" and action not in _FIELDS:
        raise OrderError(f"unknown action '{action}'.{suggest(str(action), ['run', *_FIELDS])}")
    given = {name for names in _FIELDS.values() for name in names if form.get(name) not in (None, "")}
    if stray := sorted(given - set(_FIELDS.get(action, ()))):
        raise OrderError(f"`{stray[0]}` is not for the action '{action}'. Choose the action, or leave it empty.")
    is_dry_run = form.get("dry_run") not in (None, False)
    if form.get("full_refresh") not in (None, False):
        if action not in ("run", "replay"):
            raise OrderError(f"`full_refresh` is not for the action '{action}'.")
        return Order("replay", is_dry_run=is_dry_run, is_full_refresh=True)
    if action == "run":
        if is_dry_run:
            raise OrderError("a dry run needs an action other than 'run'.")
        return None
    for name in given & {"to_release", "days"}:
        if type(form[name]) is not int or form[name] < 1:
            raise OrderError(f"`{name}` is a whole number from 1, and not {form[name]!r}.")
    start, end = (str(form[name]) if name in given else None for name in ("from", "to"))
    return Order(action, form.get("to_release") or None, form.get("days") or None, start, end, is_dry_run)  # type: ignore[arg-type]


def order_of(db: Transaction, release: Release) -> Order | None:
    found = next((each["order"] for each in ledger.results(db, release).values() if "order" in each), None)
    return Order(**found) if found else None


def hold(db: Transaction, services: Services, unit: str) -> str | None:
    """A unit is held for as long as its newest release is a rollback. The stage remembers that for a new warehouse."""
    last, until = ledger.newest(db, unit), f"held until `headwater resume {unit}`"
    order = order_of(db, last) if last and last.cause in ("rollback", "replay") else None
    if order and order.action == "rollback":
        return f"rolled back to release {order.to_release}, and {until}"
    is_remembered = order.stays_held if order else not last and _stage_says_held(services, unit)
    return f"rolled back before the warehouse was lost, and {until}" if is_remembered else None


def note_hold(services: Services, release: Release) -> None:
    if release.cause in ("rollback", "resume"):
        services.folder(services.profile.stage).write(f"holds/{release.unit}", release.cause.encode())


def _stage_says_held(services: Services, unit: str) -> bool:
    with suppress(FileNotFoundError):
        return services.folder(services.profile.stage).read(f"holds/{unit}") == b"rollback"
    return False


def follows_rollback(db: Transaction, release: Release) -> bool:
    """Whether an operator's rollback or resume, here or upstream, is why this release differs from the one before."""
    if release.cause in ("rollback", "resume"):
        return True
    last = ledger.retained(db, release.unit, release.release - 1)
    before = ledger.pins(db, last) if last else {}
    return any(
        follows_rollback(db, each)
        for unit, number in ledger.pins(db, release).items()
        for since in range(before.get(unit, number), number)
        if (each := ledger.retained(db, unit, since + 1))
    )


def standing(db: Transaction, services: Services, unit: Unit, own: Order | None) -> Order | None:
    """The order that a run is to carry out: its own, or one that an unfinished run still owes."""
    abandoned = ledger.uncommitted(db, unit.name)
    owed = order_of(db, abandoned) if abandoned and abandoned.cause != "backfill" else None
    is_lost_source = isinstance(unit, IngestionUnit) and not ledger.newest(db, unit.name)
    if is_lost_source and (own is None or own.action == "replay") and hold(db, services, unit.name):
        return Order("replay", is_dry_run=bool(own and own.is_dry_run), stays_held=True)
    if own is None:
        # A replay that failed has said so, and must not keep new data out.
        return None if owed and owed.action == "replay" and ledger.open_failures(db, unit.name) else owed
    held = hold(db, services, unit.name) or (owed and owed.action == "rollback" and "being rolled back")
    if own.action == "resume" and not held and not (owed and owed.action == "resume"):
        raise OrderError(f"{unit.name} is not held. To rebuild it, use `headwater replay {unit.name}`.")
    if own.action in ("backfill", "replay") and held:
        raise OrderError(f"{unit.name} is {held}.")
    if own.action == "backfill" and not isinstance(unit, IngestionUnit):
        raise OrderError(f"only a source can be backfilled. To rebuild {unit.name}, replay it.")
    if own.is_full_refresh and not isinstance(unit, DbtUnit):
        raise OrderError(f"a full refresh is for dbt. To rebuild {unit.name}, replay it.")
    return own


def target(db: Transaction, unit: str, number: int | None) -> Release:
    if number is None or not (release := ledger.retained(db, unit, number)):
        numbers = ledger.retained_numbers(db, unit)
        known = f"It keeps {', '.join(map(str, numbers[-10:]))}{' and earlier ones' * (len(numbers) > 10)}."
        lacks = "a rollback needs `to_release`" if number is None else f"{unit} has no release {number}"
        raise OrderError(f"{lacks}. {known if numbers else 'It has none yet.'}")
    return release


def scheduled_interval(cron: str, zone: str, due_at: datetime) -> Interval:
    """From the tick of the cron before the one at or before that time, until that one."""
    from croniter import croniter

    ticks = croniter(cron, due_at.astimezone(ZoneInfo(zone)) + timedelta(seconds=1))
    end = ticks.get_prev(datetime)
    return ticks.get_prev(datetime), end
