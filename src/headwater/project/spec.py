"""Reads YAML into checked settings, and knows the line that each one came from."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Generic, Self, TypeVar, get_args, get_origin
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from headwater.errors import Problem, ProjectError, suggest

Location = tuple[str | int, ...]
MAX_VALUES = 200_000
MAX_NESTING = 50


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def mistakes(self) -> Iterable[tuple[Location, str]]:
        """Returns each place where settings that are right by themselves do not fit together."""
        return ()

    @model_validator(mode="after")
    def _has_no_mistakes(self) -> Self:
        if mistakes := list(self.mistakes()):
            raise _Mistakes(*mistakes)
        return self


class _Mistakes(ValueError):
    """A validator can raise only one error, so this holds several."""


S = TypeVar("S", bound=Spec)


@dataclass(frozen=True)
class Origin:
    """A file, and the line of each setting in it."""

    path: str
    lines: dict[Location, int]

    def problem(self, location: Location, message: str) -> Problem:
        found: Location = ()
        for part in location:  # pydantic's locations also hold parts that the file does not
            if (*found, part) in self.lines:
                found = (*found, part)
        return Problem(self.path, self.lines.get(found), message)

    def below(self, key: str) -> "Origin":
        """Returns the origin of the settings under one key."""
        return Origin(self.path, {place[1:]: line for place, line in self.lines.items() if place[:1] == (key,)})


@dataclass(frozen=True)
class Parsed(Generic[S]):
    spec: S
    origin: Origin


def parse_yaml(kind: type[S], text: str, path: str) -> Parsed[S]:
    """Every scalar is read as text and converted by its declared type, so `NO` and `0700` stay text."""
    return checked(kind, *read_yaml(text, path, is_strict=kind.model_config["extra"] == "forbid"))


def read_yaml(text: str, path: str, *, is_strict: bool = True) -> tuple[Any, Origin]:
    """Lists, dicts and text."""
    origin = Origin(path, {})
    try:
        node = YAML(typ="safe", pure=True).compose(text)
        return {} if node is None else _plain(node, (), origin, is_strict), origin
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise ProjectError(Problem(path, line, f"not valid YAML: {error.problem}.")) from None
    except YAMLError as error:
        raise ProjectError(Problem(path, None, f"not valid YAML: {error}.")) from None
    except RecursionError:
        raise ProjectError(Problem(path, None, f"nests deeper than {MAX_NESTING} levels.")) from None


def checked(kind: type[S], data: Any, origin: Origin) -> Parsed[S]:
    try:
        return Parsed(kind.model_validate(data), origin)
    except ValidationError as error:
        problems = []
        for each in error.errors():
            cause = each.get("ctx", {}).get("error")
            found = cause.args if isinstance(cause, _Mistakes) else [((), _explain(each, kind))]
            problems += [origin.problem((*each["loc"], *location), message) for location, message in found]
        raise ProjectError(*problems) from None


def _plain(node: Node, location: Location, origin: Origin, is_strict: bool) -> Any:
    origin.lines.setdefault(location, node.start_mark.line + 1)
    if len(origin.lines) > MAX_VALUES:
        raise ProjectError(Problem(origin.path, None, f"holds more than {MAX_VALUES:,} values."))
    if len(location) > MAX_NESTING:
        raise RecursionError
    if isinstance(node, SequenceNode):
        return [_plain(item, (*location, index), origin, is_strict) for index, item in enumerate(node.value)]
    if isinstance(node, MappingNode):
        mapping = {}
        for key, value in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if is_strict and name in mapping:
                raise ProjectError(Problem(origin.path, line, f"'{name}' is given twice. Keep one."))
            origin.lines[(*location, name)] = line
            mapping[name] = _plain(value, (*location, name), origin, is_strict)
        merged = mapping.pop("<<", [])
        for each in merged if isinstance(merged, list) else [merged]:
            mapping = (each if isinstance(each, dict) else {"<<": each}) | mapping
        return mapping
    if getattr(node, "style", None):
        return node.value
    if node.value in ("", "~", "null"):
        return None
    is_for_an_operator = location[:1] in (("before",), ("after",)) and location[2:3] == ("arguments",)
    return _typed(node.value) if is_for_an_operator else node.value


def _typed(text: str) -> object:
    """Reads a value whose type nothing declares.

    >>> [_typed(each) for each in ("false", "True", "-3", "1.5", "0700", "1.10", "NO")]
    [False, True, -3, 1.5, '0700', '1.10', 'NO']
    """
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    is_number = re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d+)?", text) and str(json.loads(text)) == text
    return json.loads(text) if is_number else text


def _explain(error: ErrorDetails, kind: type[Spec]) -> str:
    name = next((part for part in reversed(error["loc"]) if isinstance(part, str) and part != "[key]"), "")
    match error["type"]:
        case "extra_forbidden":
            return f"unknown key '{name}'.{suggest(name, _keys_at(kind, error['loc'][:-1]))}"
        case "literal_error" if isinstance(error["input"], str):
            known = re.findall(r"'(.*?)'", error["ctx"]["expected"])
            return f"unknown {name} '{error['input']}'.{suggest(error['input'], known)}"
        case "missing":
            return f"'{name}' is missing."
        case "value_error":
            return error["msg"].removeprefix("Value error, ")
        case "union_tag_invalid" | "union_tag_not_found":
            choices = error.get("ctx", {}).get("expected_tags")
            return f"{name} needs an `engine`" + (f" out of {choices}." if choices else ".")
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"{name or 'the file'} should hold `key: value` lines."
    found = f", not '{error['input']}'" if isinstance(error["input"], str) else ""
    return f"{name}: {error['msg'][0].lower()}{error['msg'][1:]}{found}."


def _keys_at(kind: Any, location: Location) -> set[str]:
    """Returns the keys that may stand at this place of a file."""
    if get_origin(kind) in (list, dict):
        return _keys_at(get_args(kind)[-1], location[1:])
    if not (isinstance(kind, type) and issubclass(kind, Spec)):
        return {key for each in get_args(kind) for key in _keys_at(each, location)}
    fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    inner = next((at for at, part in enumerate(location) if part in fields), None)
    return set(fields) if inner is None else _keys_at(fields[str(location[inner])], location[inner + 1 :])


def digest(*parts: object) -> str:
    """Returns a short, stable hash of anything that JSON can spell."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


def check_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier() and name == name.lower() and name[0] != "_"):
        raise ValueError(f"'{name}' cannot be a name. Start with a letter, and use a-z, 0-9 and _.")
    if len(name) > 44:  # with its layer and suffix, a stored table's name must fit PostgreSQL's 63
        raise ValueError(f"'{name}' is too long for a name. Use at most 44 characters.")
    return name


def _check_cron(cron: str) -> str:
    from croniter import croniter

    if not croniter.is_valid(cron):
        raise ValueError(f"'{cron}' is not a cron schedule. For every hour, write \"0 * * * *\".")
    return cron


def _check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone '{name}'. Write it like Europe/Berlin.") from None
    return name


def parse_duration(text: object) -> timedelta:
    """
    >>> parse_duration("36 hours") == parse_duration("1.5d") == timedelta(hours=36)
    True
    """
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([a-z]+)", str(text))
    units = [each for each in ("seconds", "minutes", "hours", "days", "weeks") if match and each.startswith(match[2])]
    if not match or not units:
        raise ValueError(f"'{text}' is not a length of time. Write it like 30 minutes, 26 hours or 3 days.")
    return timedelta(**{units[0]: float(match[1])})


Duration = Annotated[timedelta, BeforeValidator(parse_duration), WithJsonSchema({"type": "string"})]
Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
"""Text that an editor's own YAML reader may take for a number."""
Tag = Annotated[str, Field(min_length=1, max_length=100)]
"""As long as Airflow takes."""
Name = Annotated[str, AfterValidator(check_name)]
Zone = Annotated[str, AfterValidator(_check_zone)]
Cron = Annotated[str, AfterValidator(_check_cron)]
