"""The one place where Headwater reads the time."""

from datetime import UTC, datetime


def now() -> datetime:
    """Returns the time in UTC without a zone, which every engine stores alike."""
    return datetime.now(UTC).replace(tzinfo=None)
