"""A source's column: its type, and the rules for its values."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, WithJsonSchema, field_validator, model_validator

from headwater.errors import suggest
from headwater.project.spec import Spec, Text, Zone
from headwater.sql.types import NUMBERS, is_number

EpochUnit = Literal["seconds", "milliseconds", "microseconds"]
PER_SECOND: dict[str, int] = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6}
DayCount = Literal["days", "spreadsheet_days"]
"""A count of days since 1970, or since the end of 1899."""
ANY_CURRENCY = "any"
_TYPES = ("text", "integer", "double", "date", "timestamp", "boolean", "json")
_KINDS = {
    "numbers": NUMBERS,
    "times": ("date", "timestamp"),
    "text": ("text",),
    "timestamps": ("timestamp",),
}
_RULES_FOR = {
    **dict.fromkeys(("min", "max"), ("numbers", "times")),
    **dict.fromkeys(("above", "decimals", "currency", "no_leading_zeros"), ("numbers",)),
    **dict.fromkeys(("pattern", "prefix", "upper_case", "trim", "hex", "default"), ("text",)),
    **dict.fromkeys(("not_future", "epoch"), ("times",)),
    **dict.fromkeys(("timezone", "drop_nanoseconds"), ("timestamps",)),
    "allowed": ("text", "numbers"),
}


def regular_expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"'{pattern}' is not a regular expression: {error}.") from None
    return pattern


def _type(name: str) -> str:
    if size := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", name):
        if not int(size[2]) < int(size[1]) <= 38:
            raise ValueError(f"{name} needs more digits than decimals, and at most 38 digits.")
        return f"decimal({int(size[1])},{int(size[2])})"
    if name not in _TYPES:
        raise ValueError(f"unknown type '{name}'.{suggest(name, [*_TYPES, 'decimal(18,2)'])}")
    return name


def _bound(text: str) -> float | datetime:
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text).replace(tzinfo=None)
    raise ValueError(f"'{text}' is neither a number nor a date like 2024-01-31.")


def _currency(sign: str) -> str:
    if sign != ANY_CURRENCY and not (len(sign) == 1 and unicodedata.category(sign) == "Sc"):
        raise ValueError(f"a currency is given by its sign, like $ or €, or as `{ANY_CURRENCY}`.")
    return sign


TYPE_SCHEMA = {"anyOf": [{"enum": list(_TYPES)}, {"type": "string", "pattern": r"^decimal\(\d+, ?\d+\)$"}]}
Type = Annotated[str, AfterValidator(_type), WithJsonSchema(TYPE_SCHEMA)]
Bound = Annotated[float | datetime, WithJsonSchema({"type": ["number", "string"]})]


class Column(Spec):
    """One column of a source's table. `price: double` is short for `price: {type: double}`."""

    type: Type
    """It is text, integer, double, decimal(digits,decimals), date, timestamp, boolean or json."""
    description: Text = ""
    """The catalog shows it."""
    aliases: list[Text] = Field(default_factory=list)
    """Other headers that a file may have for it. Case, spaces and punctuation do not matter."""
    personal: bool = False
    """Its values, and all that is worked out from them, are kept out of messages and pages."""
    required: bool = False
    """The column must be there, and each row must have a value."""
    min: Bound | None = None
    """A row with a smaller number or an earlier time is rejected."""
    max: Bound | None = None
    """A row with a larger number or a later time is rejected."""
    above: float | None = None
    """A number must be larger than this."""
    decimals: NonNegativeInt | None = Field(None, le=38)
    """A number may have at most this many decimals."""
    no_leading_zeros: bool = False
    """A number that is written like 02134 is rejected, since it may be a code whose zero would be lost."""
    prefix: Text | None = None
    """A text must start with this."""
    pattern: str | None = None
    """A regular expression in RE2's syntax, which must match the whole text."""
    allowed: list[Text] | None = Field(None, min_length=1)
    """The only values that it may have."""
    unique: bool = False
    """No two rows of the table may have the same value."""
    not_future: bool = False
    """A date or a time in the future is rejected."""
    upper_case: bool = False
    """Its text is converted to upper case."""
    trim: bool | None = None
    """Whether spaces around a text are removed. By default that is done in CSV files and workbooks, and in keys."""
    hex: bool = False
    """Bytes in a Parquet or ORC file are loaded as hexadecimal digits, even those that could be text."""
    currency: Annotated[str, AfterValidator(_currency)] | None = None
    """The sign that amounts may have, such as $. An amount with another is rejected. `any` allows all signs."""
    epoch: EpochUnit | DayCount | None = None
    """The unit of a date or a time that comes as a number. All but spreadsheet_days count from 1970."""
    timezone: Zone | None = None
    """The times that have no offset are in this zone, and are moved to UTC."""
    drop_nanoseconds: bool = False
    """The digits of a time beyond microseconds are cut off. Without this, such a row is rejected."""
    keeps_value: bool = False
    """A later row that has no value here leaves the stored value as it is."""
    default: Literal["file_name"] | None = None
    """A file that lacks this column gives its own name as the value, without the extension."""
    when_missing: Text | None = None
    """The value of a row that has none, or whose delivery does not have this column."""

    @model_validator(mode="before")
    @classmethod
    def _from_type_alone(cls, value: Any) -> Any:
        if isinstance(value, dict) and re.fullmatch(r"decimal\(\d+", start := str(value.get("type"))):
            # Between braces, YAML ends a value at its comma.
            end = next((key for key in value if re.fullmatch(r"\d+\)", key)), "")
            raise ValueError(f'put the type in quotes here: "{start},{end}".')
        return {"type": value} if isinstance(value, str) else value

    @field_validator("min", "max", mode="before")
    @classmethod
    def _is_a_bound(cls, value: Any) -> Any:
        return value if value is None else _bound(str(value))

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        if re.search(r"\(\?<?[=!]|\\[1-9]", regular_expression(pattern or "")):
            raise ValueError("a pattern is matched by RE2, which has no lookaround and no backreferences.")
        return pattern

    @property
    def kind(self) -> str:
        """Returns the type, less a decimal's size."""
        return self.type.partition("(")[0]

    @property
    def is_number(self) -> bool:
        return is_number(self.type)

    def is_verbatim(self, *, is_typed: bool) -> bool:
        """Returns whether its text keeps its spaces. Unless `trim` says, only text that a program has written does."""
        return self.type == "text" and (is_typed if self.trim is None else not self.trim)

    def bounds(self) -> Iterator[tuple[str, float | datetime, str]]:
        """Yields the comparison by which a value breaks each bound, the bound, and what is then said of the value."""
        for sign, bound, word in (("<", self.min, "below"), ("<=", self.above, "not above"), (">", self.max, "above")):
            if bound is not None:
                spelled = f"{bound:.15g}" if isinstance(bound, float) else str(bound).removesuffix(" 00:00:00")
                yield sign, bound, f"is {word} {spelled}"

    @property
    def not_allowed(self) -> str:
        """Returns what is said of a value that is not among the `allowed` ones."""
        allowed = self.allowed or []
        return f"is not one of {', '.join(allowed[:5])}{', …' * (len(allowed) > 5)}"

    def misfits(self) -> Iterator[tuple[str, str]]:
        """Yields each rule that does not suit the type, or the other rules."""
        given = self.model_dump(exclude_defaults=True)
        for rule in given.keys() & _RULES_FOR.keys():
            if not any(self.kind in _KINDS[each] for each in _RULES_FOR[rule]):
                yield rule, f"{rule} is for {' and '.join(_RULES_FOR[rule])}, and this column is {self.type}."
            elif rule in ("min", "max") and isinstance(given[rule], date) == self.is_number:
                yield rule, f"{rule} must be a {'number' if self.is_number else 'date'} here."
        if self.type == "json" and self.unique:
            yield "unique", "one JSON value can be written in many ways, so it cannot be unique."
        if self.default and self.when_missing is not None:
            yield "when_missing", "choose either `default` or `when_missing`."
        if self.personal and self.default:
            yield "personal", "a file's name is shown everywhere, so it cannot be a personal value."
        if type(self.min) is type(self.max) and self.min is not None and given["min"] > given["max"]:
            yield "min", "min is above max, so no value could pass."
        for value in (self.allowed or ()) if self.is_number else ():
            try:
                Decimal(value)
            except ArithmeticError:
                yield "allowed", f"'{value}' is not a number."
