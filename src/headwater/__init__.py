"""A data-aware platform on Apache Airflow 3."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal

__version__ = "0.4.0"


def query(
    sql: str,
    *,
    format: Literal["arrow", "pandas"] = "arrow",
    project: str | Path | None = None,
    profile: str | None = None,
    as_of: str | datetime | None = None,
    branch: str | None = None,
) -> Any:
    """Returns the rows of a SELECT on released tables, as an Arrow table or a DataFrame. No connection stays open.

    `project` defaults to the current folder or the nearest above it that is one, and `profile` to HEADWATER_PROFILE or
    `local`. `as_of` reads what readers saw at that time, and `branch` reads a branch of the profile.
    """
    from headwater.engines.frames import as_frame
    from headwater.reports import querying

    if format not in ("arrow", "pandas"):
        raise ValueError(f"format is 'arrow' or 'pandas', and not {format!r}.")
    rows = querying.query(sql, project, profile, as_of, branch)
    return as_frame(rows) if format == "pandas" else rows
