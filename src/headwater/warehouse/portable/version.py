"""What a model's rows depend on besides its SQL: how Headwater translates that for the engine."""

import hashlib
from functools import cache
from importlib.metadata import version
from inspect import getsource
from pathlib import Path

from headwater.project.queries import qualified


def translation_for(engine: str) -> str:
    """DuckDB gets the very SQL that a model's code hash is of."""
    return "" if engine == "duckdb" else rewrites_version()


@cache
def rewrites_version() -> str:
    """From the code itself, so that nobody has to remember to raise a number."""
    sources = (each.read_text("utf-8") for each in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256("\0".join([version("sqlglot"), getsource(qualified), *sources]).encode()).hexdigest()[:16]
