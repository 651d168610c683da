"""How a sql, http or dataflow source says where its rows are."""

from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from headwater.project.declarations.columns import EpochUnit
from headwater.project.spec import Duration, Spec, Text, parse_duration

_DEFAULT_OVERLAPS = {"integer": "1000", "date": "1 day", "timestamp": "1 hour"}
"""A row gets its value when it is written, and can be seen only once its transaction commits."""


class Cursor(Spec):
    """A column that rises as rows are added or changed. Each fetch asks from its last value, less the overlap."""

    column: str
    overlap: Text | None = None
    parameter: str | None = None
    end_parameter: str | None = None
    epoch: EpochUnit | None = None
    compare_every: Duration = timedelta(days=1)
    """How often a scheduled run looks for rows that were deleted, or that the cursor missed."""

    def overlap_for(self, kind: str) -> int | timedelta:
        """Raises ValueError."""
        overlap = self.overlap or _DEFAULT_OVERLAPS[kind]
        if kind != "integer":
            return timedelta(0) if overlap == "0" else parse_duration(overlap)
        if not overlap.isdecimal():
            raise ValueError(f"the overlap of an integer cursor is a whole number, not '{overlap}'.")
        return int(overlap)


class Paging(Spec):
    """Without it, pages are linked by the Link header. A path is dotted, like `meta.next`."""

    by: Literal["url", "token", "page", "offset"]
    path: str | None = None
    parameter: str | None = None
    first: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _has_what_its_kind_needs(self) -> Self:
        if self.by in ("url", "token") and not self.path:
            raise ValueError(f"paging by {self.by} needs the `path` at which a reply holds the next {self.by}.")
        if self.by != "url" and not self.parameter:
            raise ValueError(f"paging by {self.by} needs the `parameter` that the {self.by} is sent in.")
        return self


class PasswordAs(Spec):
    """Where a request carries the connection's password, if not in Authorization."""

    header: str | None = None
    parameter: str | None = None


class OAuth2(Spec):
    """Client credentials. The connection's login and password are the client's id and secret."""

    token_url: str = Field(pattern="^https?://")
    parameters: dict[str, Text] = Field(default_factory=dict)
    login_in: Literal["header", "body"] = "header"


class Template(Spec):
    """A classic Dataflow template that writes files. Any text may hold ${VARIABLE}."""

    path: str
    location: str
    format: Literal["jsonl", "csv"] = "jsonl"
    output_parameter: str = "output"
    schema_parameter: str | None = "schema"
    interval_parameters: tuple[str, str] | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    environment: dict[str, Any] = Field(default_factory=dict)
    impersonate: list[str] = Field(default_factory=list)
