"""All that a project's own Python may import from Headwater. The stock example uses nothing else."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from headwater import __version__, clock
from headwater.errors import Problem, ProjectError, TransientError, UsageError, suggest
from headwater.ingest.bronze import Reader
from headwater.ingest.correcting import Corrected, Layout
from headwater.ingest.fetching import Fetched, Request
from headwater.ingest.values.headers import plain
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.declarations.sources import Source
from headwater.project.files import YAML_SUFFIXES, decode
from headwater.project.spec import Location, Parsed, Spec, check_name, digest, parse_yaml

__all__ = [
    "YAML_SUFFIXES",
    "Corrected",
    "Delivery",
    "Fetched",
    "Layout",
    "Location",
    "Parsed",
    "Problem",
    "ProjectError",
    "Reader",
    "Request",
    "Served",
    "Source",
    "SourceTable",
    "Spec",
    "Tab",
    "TransientError",
    "UsageError",
    "__version__",
    "check_name",
    "clock",
    "decode",
    "digest",
    "parse_yaml",
    "plain",
    "suggest",
]


@dataclass(frozen=True)
class Served:
    """What the function of a publication's `dashboard` is given: its documents, as an app reads them."""

    dag: str
    collection: str
    control: Mapping[str, Any]
    document: Callable[[str], dict[str, Any] | None]
    documents_in: Callable[[str], dict[str, dict[str, Any]]]


@dataclass(frozen=True)
class Tab:
    """What that function returns, unless it has nothing to show and returns None."""

    script: str
    """JavaScript that defines the function `view(content)`, which returns the tab's elements."""
    content: Mapping[str, Any]
