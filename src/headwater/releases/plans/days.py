"""The day is an input of each unit that reads `current_date`, and its releases pin it as they pin tables."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from headwater import clock
from headwater.project.loading import Project

DAY = "current_date"
"""Stands for the day among the tables that a table was built from."""


def today(project: Project) -> date:
    return clock.now().replace(tzinfo=UTC).astimezone(ZoneInfo(project.settings.timezone)).date()


def time_since(project: Project, day: date) -> timedelta:
    """Returns the time since that day ended."""
    end = datetime.combine(day + timedelta(days=1), time(), ZoneInfo(project.settings.timezone))
    return clock.now().replace(tzinfo=UTC) - end


def with_day(fingerprint: str, day: date | None) -> str:
    """Returns a fingerprint that changes with the day too."""
    return f"{fingerprint}@{day}" if day else fingerprint
