"""A message keeps the values that it quotes apart from its own words, so that it can be masked whenever it is shown."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from headwater.errors import DataError, describe
from headwater.privacy.marks import Marks
from headwater.privacy.origins import ANY_COLUMN, Origin

HIDDEN = "(personal)"


@dataclass(frozen=True)
class Value:
    text: str
    columns: frozenset[str]
    """The columns of bronze that it may have come from. None of them was personal when the message was written."""
    otherwise: str = HIDDEN


@dataclass(frozen=True)
class Message:
    """As a text, it is what could be shown when it was written. One that has been stored must go through `shown`."""

    parts: tuple[str | Value, ...] = ()

    def __str__(self) -> str:
        return "".join(each if isinstance(each, str) else each.text for each in self.parts)

    def __add__(self, other: "str | Message") -> "Message":
        return Message((*self.parts, *(other.parts if isinstance(other, Message) else [other])))

    def __radd__(self, other: str) -> "Message":
        return Message((other, *self.parts))

    def masked(self, marks: Marks) -> "Message":
        parts = (each if isinstance(each, str) else _value_or_not(each, marks) for each in self.parts)
        return Message(tuple(parts))

    def shown(self, marks: Marks) -> str:
        return str(self.masked(marks))

    def without_values(self, in_their_place: str) -> str:
        return "".join(each if isinstance(each, str) else in_their_place for each in self.parts)

    def encoded(self) -> str:
        return msgspec.json.encode(self.parts, order="deterministic").decode()


def _value_or_not(value: Value, marks: Marks) -> str | Value:
    return value if marks.allow(Origin(value.columns)) else value.otherwise


def own_words(text: str) -> Message:
    """Returns a message that quotes no value."""
    return Message((text,))


def quoting(marks: Marks, text: str, origin: Origin, otherwise: str = HIDDEN) -> Message:
    """Returns a text that has values of that origin. If they are personal already, the text is not even kept."""
    is_kept = marks.allow(origin) and text != otherwise
    return Message((Value(text, origin.columns, otherwise) if is_kept else otherwise,))


def joined(separator: str, messages: Iterable[str | Message]) -> Message:
    parts: list[str | Value] = []
    for each in messages:
        parts += [separator, *(each.parts if isinstance(each, Message) else [each])]
    return Message(tuple(parts[1:]))


def stored(text: str, parts: str | None, otherwise: str) -> Message:
    """Returns a message as it was stored. Version 0.3 stored only the text, which may quote anything."""
    if parts is None:
        return Message((Value(text, ANY_COLUMN.columns, otherwise),))
    return Message(msgspec.json.decode(parts, type=tuple[str | Value, ...]))


def attach(error: BaseException, message: Message) -> None:
    error.__dict__["message_with_values"] = message


def data_error(message: Message) -> DataError:
    """Returns an error that says the message, and has it attached."""
    attach(error := DataError(str(message)), message)
    return error


def attached_to(error: BaseException) -> Message | None:
    return error.__dict__.get("message_with_values")


def message_of(error: BaseException) -> Message:
    """An error that came from a task has a message attached. Any other was raised before a row could be read."""
    return attached_to(error) or own_words(describe(error))
