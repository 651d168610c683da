"""Results go to stdout, and progress to stderr. Data is printed as text: never as markup or control codes."""

import logging
import re
import textwrap
from contextvars import ContextVar
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from headwater.errors import HeadwaterError

if TYPE_CHECKING:
    from headwater.running.runner import Report

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)

CURRENT_BRANCH = ContextVar[str | None]("branch", default=None)
_SUGGESTION = re.compile(
    r"\bheadwater (accept|backfill|failing|replay|resume|rollback|run|status|withdraw)\b(?! --branch)"
)


def text(value: object, style: str = "") -> Text:
    r"""
    >>> print(text("[bold]Acme\x1b[2J"))
    [bold]Acme\x1b[2J
    """
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda m: f"\\x{ord(m[0]):02x}", str(value)), style)


def with_branch(message: str) -> str:
    """A command that a message suggests would change the profile itself, if it were pasted without --branch."""
    branch = CURRENT_BRANCH.get()
    return _SUGGESTION.sub(lambda found: f"{found[0]} --branch {branch}", message) if branch else message


def say(message: str, style: str = "") -> None:
    out.print(text(with_branch(message), style), soft_wrap=True)


def note(message: str, style: str = "dim") -> None:
    err.print(text(with_branch(message), style), soft_wrap=True)


def fail(message: str) -> None:
    note(message, "red")


class LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "headwater.running.alerts" and record.levelno == logging.WARNING:
            return  # the command says the same itself
        note(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else "dim")


def print_report(report: "Report", *, is_last: bool) -> None:
    """Prints what each DAG came to, as a result and not as a log. Its other tasks are progress."""
    result = report.result
    if isinstance(result, HeadwaterError):
        fail(f"{report.dag}: {report.task} failed\n{result}")
    elif result.is_warning and not is_last:
        note(textwrap.indent(f"{report.task:<18} {result.message}", "  "), "yellow")
    elif is_last or result.is_skipped:
        say(f"{report.dag}: {result.message}")
    else:
        note(f"  {report.task:<18} {result.message}".replace("\n", "\n" + " " * 21))
