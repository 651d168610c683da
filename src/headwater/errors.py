"""Errors are terminal, which no retry can mend, or transient."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from difflib import get_close_matches
from typing import Self


class HeadwaterError(Exception):
    """An error whose message says what went wrong, where, and what to do."""

    own_words: str | None = None
    """If the message passes on another program's, which may quote any value: what can be said without those."""

    def passing_on(self, own_words: str) -> Self:
        self.own_words = own_words
        return self


class TransientError(HeadwaterError):
    """A passing fault, such as a locked database or a full disk."""


class InterruptedWork(TransientError):
    """A deadlock, a dropped connection or a change of plan, after which it is worth trying again at once."""


class TerminalError(HeadwaterError):
    """A fault that the same step would meet again."""


class DataError(TerminalError):
    """The data cannot be read, or breaks a check."""


class AmbiguityError(DataError):
    """A file can be read in two ways, and a setting of its source would say which."""

    def __init__(self, message: str, setting: str) -> None:
        super().__init__(message)
        self.setting = setting


class OutOfMemory(DataError):
    """An embedded engine needs more memory than it may take."""


class DamagedFile(TerminalError):
    """An embedded engine's file fails its own checksum."""


class OwnershipError(TerminalError):
    """This attempt has no right to write to the unit's open release."""


@dataclass(frozen=True)
class Problem:
    """One mistake in a project file.

    >>> print(Problem("include/sources/sales.yaml", 14, "unknown key 'maximum'."))
    include/sources/sales.yaml:14: unknown key 'maximum'.
    """

    path: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}:{self.line}"
        return f"{place}: {self.message}"


class UsageError(TerminalError):
    """The command or the configuration is wrong."""


class ActionError(UsageError):
    """A rollback, resume, backfill or replay cannot be done as asked. The unit is as well as it was."""


class NeedlessAction(ActionError):
    """What it asks for is so already."""


class UnreleasableCode(UsageError):
    """This checkout differs from the released code, and may not replace it. The units are as well as they were."""


class NeedsAttention(TerminalError):
    """A task has done what it could, and fails only so that its run is not green."""


class ProjectError(UsageError):
    """Project files have mistakes."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, HeadwaterError) else f"{type(error).__name__}: {error}"


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns the sentence that follows "unknown x."

    >>> suggest("sliver.prices", ["silver.prices", "gold.scores"])
    " Did you mean 'silver.prices'?"
    >>> suggest("prod", ["local", "demo"])
    ' Choose from: demo, local.'
    """
    names = sorted(known)
    if close := get_close_matches(word, names, n=1):
        return f" Did you mean '{close[0]}'?"
    return f" Choose from: {', '.join(names)}." if 0 < len(names) <= 8 else ""


def count(number: int, one: str, many: str) -> str:
    """
    >>> count(1, "row", "rows"), count(1200, "row", "rows")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {one if number == 1 else many}"


def first_few(names: Sequence[str], limit: int) -> str:
    """
    >>> first_few(["a", "b", "c"], 2), first_few(["a", "b"], 2)
    ('a, b, …', 'a, b')
    """
    return ", ".join(names[:limit]) + ", …" * (len(names) > limit)


def format_duration(length: timedelta) -> str:
    """
    >>> [format_duration(timedelta(seconds=each)) for each in (5, 5400, 3 * 86400)]
    ['5 s', '90 min', '3 days']
    """
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if length.total_seconds() >= 2 * size:
            return f"{length.total_seconds() // size:.0f} {unit}"
    return f"{length.total_seconds():.0f} s"
