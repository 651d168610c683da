"""An error's message, for a task that handles personal values."""

import re
from collections.abc import Collection

from headwater.errors import HeadwaterError, OwnershipError, UsageError
from headwater.warehouse.checks import FailedChecks
from headwater.warehouse.personal import HIDDEN

WITHHELD = "The rest may quote personal values. To see it, run: headwater preview --show-personal"
_QUOTED = re.compile(r"""(?<!\w)(?:'([^']*)'|"([^"]*)"|\[([^\]]*)\])""")
_OF_ADVICE = ("withdrawn",)
_END_OF_SENTENCE = re.compile(r"\.(?=\s|$)|$")


def redacted(error: Exception, names: Collection[str]) -> Exception:
    """Of the same kind, so that it is retried or not as it would have been."""
    if not isinstance(error, HeadwaterError):
        return RuntimeError(f"{type(error).__name__}. {WITHHELD}")
    if error.own_words is not None:
        message = f"{error.own_words}. {WITHHELD}"
    elif isinstance(error, FailedChecks | UsageError | OwnershipError):  # it hides them itself, or is not about data
        return error
    else:
        message = without_quotes(str(error), [*names, *_OF_ADVICE])
    return error if message == str(error) else _kind_of(error)(message)


def _kind_of(error: HeadwaterError) -> type[HeadwaterError]:
    return next(each for each in type(error).__mro__ if each.__init__ is HeadwaterError.__init__)  # type: ignore[misc]


def without_quotes(message: str, names: Collection[str]) -> str:
    """Headwater quotes each value that it names. A value may have any character, so all goes up to the last one.

    >>> without_quotes("it has no column 'id', and 'O'Brien. Jr' could be 1 May. Set date_order.", ["id"])
    "it has no column 'id', and (personal). Set date_order."
    """
    first = next((each for each in _QUOTED.finditer(message) if each[each.lastindex or 0] not in names), None)
    if first is None:
        return message
    last = max(map(message.rfind, "'\"]"))
    end = _END_OF_SENTENCE.search(message, last)
    return message[: first.start()] + HIDDEN + message[end.start() if end else len(message) :]
