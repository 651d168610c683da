"""What a run is for. It is resolved once, by the run's first task, and kept with its release."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

import msgspec

from headwater.errors import ActionError

Interval = tuple[datetime, datetime]
"""From its start until just before its end, in the source's time zone."""

CAUSES_BY_HAND = ("manual", "asset_materialization")
"""Airflow's names for the runs that a person starts."""

MayRelease = Literal["always", "if_newer", "never"]
"""Whether a run may release code that differs from what another checkout has released in a shared warehouse."""


class _Intent(msgspec.Struct, frozen=True, tag_field="action", tag=str.lower):
    @property
    def action(self) -> str:
        return type(self).__name__.lower()

    @property
    def rebuilds(self) -> bool:
        """Tells whether a model is built though its inputs and code are unchanged."""
        return False

    @property
    def selected(self) -> tuple[str, ...]:
        """Returns the tables that are built again in any case, where that is not true of all."""
        return ()

    def rebuilds_table(self, table: str) -> bool:
        return self.rebuilds or table in self.selected


class Build(_Intent, frozen=True):
    """Catches up with the inputs and the code. Every other intent is an operator's action."""

    is_forced: bool = False
    models: tuple[str, ...] = ()
    """As they were selected, like `tag:finance`. A step is given those of their tables that its own unit builds."""

    @property
    def rebuilds(self) -> bool:
        return self.is_forced

    @property
    def selected(self) -> tuple[str, ...]:
        return self.models


class Rollback(_Intent, frozen=True):
    """Makes an earlier release the newest again, and holds its tables."""

    to_release: int | None = None


class Resume(_Intent, frozen=True):
    """Ends a hold, and builds everything again."""

    @property
    def rebuilds(self) -> bool:
        return True


class Replay(_Intent, frozen=True):
    """Loads again from the stage, or builds again."""

    days: int | None = None
    is_full_refresh: bool = False
    """A source fetches its tables anew, and replaces them. dbt builds its incremental models anew."""
    also_fetches: bool = False
    """It was cut short, and an ordinary run is finishing it."""
    table: str | None = None
    """The one table of a source that a full refresh is for."""

    @property
    def rebuilds(self) -> bool:
        return True


class Backfill(_Intent, frozen=True):
    """Fetches a range of time."""

    start: str | None = None
    end: str | None = None
    restores_withdrawn: bool = True
    """Airflow's own backfill does not: nobody who starts one is shown which files it would bring back."""

    def interval(self, zone: str) -> Interval:
        """A day as the end is included, and a time is not."""
        start, end = _moment(self.start, zone), _moment(self.end, zone, days_later=1)
        if start >= end:
            raise ActionError(f"the range from {self.start} to {self.end} is empty.")
        return start, end


class Accept(_Intent, frozen=True):
    """Loads a delivery that was doubted, or releases a build that was."""

    delivery: int | None = None
    by: str = "someone"
    doubt: str | None = None
    is_forced: bool = False
    """The run that raised the doubt was to build everything again."""

    @property
    def rebuilds(self) -> bool:
        return self.is_forced


class Withdraw(_Intent, frozen=True):
    """Gives up a delivery that cannot be loaded, so that the later ones can. It stays in the stage."""

    delivery: int | None = None


Intent = Build | Rollback | Resume | Replay | Backfill | Accept | Withdraw
_DECODER: msgspec.json.Decoder[Intent] = msgspec.json.Decoder(Intent)


@dataclass(frozen=True)
class Run:
    id: str
    cause: str
    asked: Intent = field(default_factory=Build)
    """What it was started for. A hold, or work that an earlier run left, can change what it does."""
    is_dry_run: bool = False
    is_offline: bool = False
    due_at: datetime | None = None
    """When the schedule asked for it, if it did."""
    may_release: MayRelease = "always"
    allows_empty: bool = False
    """A person has said that an erasure is why a publication's table is empty."""

    @property
    def is_by_hand(self) -> bool:
        return self.cause in ("cli", *CAUSES_BY_HAND)


def encode(intent: Intent) -> str:
    return msgspec.json.encode(intent).decode()


def decode(text: str) -> Intent:
    """
    >>> decode(encode(Rollback(3)))
    Rollback(to_release=3)
    """
    return _DECODER.decode(text)


def scheduled_interval(cron: str, zone: str, due_at: datetime) -> Interval:
    """The interval runs from the tick of the cron before the one at or before that time, until that one."""
    from croniter import croniter

    ticks = croniter(cron, due_at.astimezone(ZoneInfo(zone)) + timedelta(seconds=1))
    end = ticks.get_prev(datetime)
    return ticks.get_prev(datetime), end


def _moment(text: str | None, zone: str, days_later: int = 0) -> datetime:
    with suppress(ValueError, OverflowError):
        return datetime.combine(date.fromisoformat(text or "") + timedelta(days_later), time(), ZoneInfo(zone))
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text or "")
        return moment.astimezone(ZoneInfo(zone)) if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))
    raise ActionError(f"a backfill needs `from` and `to`, like 2024-01-31 or 2024-01-31T17:30, and not '{text or ''}'.")
