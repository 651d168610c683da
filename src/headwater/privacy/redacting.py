"""An error of a database or of a user's code may quote any value that its task has handled."""

import re
from collections.abc import Collection

from headwater.errors import HeadwaterError, OwnershipError, UsageError, describe
from headwater.privacy import messages
from headwater.privacy.marks import Marks
from headwater.privacy.messages import HIDDEN
from headwater.privacy.origins import Origin

WITHHELD = "The rest may quote personal values. To see it, run: headwater preview --show-personal"
_QUOTED = re.compile(r"""(?<!\w)(?:'([^']*)'|"([^"]*)"|\[([^\]]*)\])""")
_OF_ADVICE = ("withdrawn", "accept")
_END_OF_SENTENCE = re.compile(r"\.(?=\s|$)|$")


def may_quote_values(error: Exception) -> bool:
    """One with a message attached has hidden them itself."""
    if messages.attached_to(error):
        return False
    return not isinstance(error, UsageError | OwnershipError) or error.own_words is not None


def as_shown(error: Exception, marks: Marks, origin: Origin, names: Collection[str]) -> Exception:
    """Returns the error to raise, with its message attached. `names` may be quoted, since they are those of columns."""
    redacted = _redacted(error, names)
    shown = error if marks.allow(origin) else redacted
    messages.attach(shown, messages.quoting(marks, describe(error), origin, describe(redacted)))
    return shown


def _redacted(error: Exception, names: Collection[str]) -> Exception:
    """Returns an error of the same kind, so that it is retried or not as it would have been."""
    if not isinstance(error, HeadwaterError):
        return RuntimeError(f"{type(error).__name__}. {WITHHELD}")
    message = without_quotes(str(error), names) if error.own_words is None else f"{error.own_words}. {WITHHELD}"
    return error if message == str(error) else _kind_of(error)(message)


def _kind_of(error: HeadwaterError) -> type[HeadwaterError]:
    return next(each for each in type(error).__mro__ if each.__init__ is HeadwaterError.__init__)  # type: ignore[misc]


def without_quotes(message: str, names: Collection[str]) -> str:
    """Headwater quotes each value that it names. A value may have any character, so all goes up to the last one.

    >>> without_quotes("it has no column 'id', and 'O'Brien. Jr' could be 1 May. Set date_order.", ["id"])
    "it has no column 'id', and (personal). Set date_order."
    """
    harmless = {*names, *_OF_ADVICE}
    first = next((each for each in _QUOTED.finditer(message) if each[each.lastindex or 0] not in harmless), None)
    if first is None:
        return message
    last = max(map(message.rfind, "'\"]"))
    end = _END_OF_SENTENCE.search(message, last)
    return message[: first.start()] + HIDDEN + message[end.start() if end else len(message) :]
