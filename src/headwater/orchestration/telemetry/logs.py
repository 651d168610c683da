"""What a task writes to its log in Airflow, which folds some of it away and adds tracebacks of its own."""

import re
import sys
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import structlog
from airflow.sdk import BaseOperator
from airflow.sdk.configuration import conf

from headwater.errors import HeadwaterError
from headwater.project.units import ServingUnit, TransformUnit, Unit
from headwater.releases.step import Step

_FAILING_ROWS = re.compile(r"^To see all the rows that fail: headwater failing (\S+)$", re.MULTILINE)


def say(task: BaseOperator, message: str, *, is_warning: bool = False) -> None:
    (task.log.warning if is_warning else task.log.info)("%s", _as_text(message))


@contextmanager
def plain_failures(task: BaseOperator) -> Iterator[None]:
    """Headwater's own errors say what to do, and where they were raised would tell nobody anything."""
    try:
        yield
    except HeadwaterError as error:
        task.log.error("%s", _as_text(_FAILING_ROWS.sub(_with_link, str(error))))
        structlog.get_config()["processors"].insert(0, _without_traceback)
        raise


def show_sql(task: BaseOperator, step: Step[Unit]) -> None:
    """Folded, since the log is read for what came of it."""
    unit = step.unit
    if isinstance(unit, TransformUnit) and step.task in unit.models:
        models = [unit.models[step.task]]
    else:
        models = list(unit.models.values()) if isinstance(unit, ServingUnit) and step.task == "build_marts" else []
    for model in models:
        task.log.info("::group::%s of %s", "Code" if model.is_python else "SQL", model.origin.path)
        task.log.info("%s", _as_text(model.full_text))
        task.log.info("::endgroup::")


def _without_traceback(logger: object, method: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    if event.get("exc_info") and isinstance(sys.exception(), HeadwaterError):
        raise structlog.DropEvent
    return event


def _with_link(command: re.Match[str]) -> str:
    base = (conf.get("api", "base_url", fallback="") or "").rstrip("/")
    return f"{command[0]}\nOr open {base}/headwater/?table={quote(command[1])}"


def _as_text(message: str) -> str:
    """A value in the data must not fold the log."""
    return re.sub(r"::(?=(end)?group::)", ":: ", message)
