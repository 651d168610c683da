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
    """The column that rises."""
    overlap: Text | None = None
    """How far before the last value each fetch starts, to catch rows that were committed late."""
    parameter: str | None = None
    """For an http source, the parameter that is given the first value to fetch."""
    end_parameter: str | None = None
    """For an http source, the parameter that is given the end of the range."""
    epoch: EpochUnit | None = None
    """For an http source, the unit in which the service takes a time as a number."""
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
    """How an http source finds the next page. Without this, it follows the Link header."""

    by: Literal["url", "token", "page", "offset"]
    """What leads to the next page."""
    path: str | None = None
    """Where a reply has the next URL or token, like `meta.next`."""
    parameter: str | None = None
    """The parameter that is given the token, the page's number or the offset."""
    first: NonNegativeInt | None = None
    """The number of the first page, or the first offset."""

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
    """The header that carries it."""
    parameter: str | None = None
    """The parameter that carries it."""


class OAuth2(Spec):
    """Client credentials. The connection's login and password are the client's id and secret."""

    token_url: str = Field(pattern="^https?://")
    """The address that gives out tokens."""
    parameters: dict[str, Text] = Field(default_factory=dict)
    """Further parameters of the request for a token, such as `scope`."""
    login_in: Literal["header", "body"] = "header"
    """Where that request carries the client's id and secret."""


class Template(Spec):
    """A classic Dataflow template that writes files. Any text may hold ${VARIABLE}."""

    path: str
    """Where the template is, in gs://."""
    location: str
    """The region that the job runs in."""
    format: Literal["jsonl", "csv"] = "jsonl"
    """The format of the files that it writes."""
    output_parameter: str = "output"
    """The parameter that is told where to write."""
    schema_parameter: str | None = "schema"
    """The parameter that is given the declared columns, in BigQuery's form. With null, none is."""
    interval_parameters: tuple[str, str] | None = None
    """The two parameters that are given the start and the end of the run's interval."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """The template's other parameters."""
    environment: dict[str, Any] = Field(default_factory=dict)
    """The job's runtime environment, as Dataflow takes it."""
    impersonate: list[str] = Field(default_factory=list)
    """The chain of service accounts to act as."""
