"""What a reply says beside its rows. Many services answer 200 though they failed, or gave only a part."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from headwater.errors import DataError
from headwater.ingest.fetchers.web import Reply, shown
from headwater.ingest.values.records import as_text, flattened
from headwater.project.declarations.bronze_tables import SourceTable

Record = dict[str, Any]

# Names of fields, in lower case and without punctuation.
_ERRORS = re.compile(r"errors?|error(message|msg|code|description)|err(msg|code)|exceptions?|failures")
_NO_ERROR = ("0", "200", "ok", "none", "null", "false", "success")
_WELL_IF_TRUE = re.compile(r"(is)?(success(ful)?|succeeded|ok)")
_ILL_IF_TRUE = re.compile(r"(is)?(failed|partial(results?)?|incomplete(results)?|timedout)|haserrors?")
_STATES = re.compile(r"status|state|result|stat|(status|http)?code")
_ILL_STATES = re.compile(r"error\w*|fail(ed|ure)?\w*|partial\w*|timeout|over_\w+|\w+_(error|denied)|[45]\d\d")
_MORE_IF_TRUE = re.compile(
    r"(has)?more(pages|results|records|data|items|available)?|hasnext(page)?|(is)?truncated|exceededtransferlimit"
)
_MORE_IF_FALSE = re.compile(r"(is)?last(page)?|done")
_ONWARD = re.compile(r"(odata)?next(page|records)?(url|uri|link|token|cursor|offset)?|continuation(token)?")
_TOTALS = re.compile(r"(odata)?count|total(count|results|records|rows|items|elements|entries|size|hits)?|numfound")
_PAGE_TOTALS = re.compile(r"totalpages|pagecount|numpages|pages|lastpage")
_HEADERS = ("X-Total-Count", "X-Total", "X-Total-Pages", "X-Next-Page")


@dataclass(frozen=True)
class Page:
    reply: Reply
    table: SourceTable

    @cached_property
    def fields(self) -> dict[str, Any]:
        """Returns the fields by dotted path, except those inside a list."""
        return flattened(self.reply.body) if isinstance(self.reply.body, dict) else {}

    @cached_property
    def records(self) -> list[Record]:
        if self.reply.body is None:
            return []
        if failure := next(self._failures(), None):
            raise self.refusal(*failure, "so rows may be missing")
        found = self.at(self.table.records, missing=False) if self.table.records else self.reply.body
        if found is None:
            return []  # an empty list, as Go writes it
        if isinstance(found, list) and all(isinstance(each, dict) for each in found):
            return found
        fields = f" The reply has: {', '.join(list(self.fields)[:15])}." if self.fields else ""
        raise DataError(
            f"{shown(self.reply.url)}: no list of objects at `records: {self.table.records or ''}`.{fields}"
        )

    def at(self, path: str, missing: object = None) -> Any:
        """A number in the path picks from a list, and -1 is its last."""
        if path in self.fields:
            return self.fields[path]
        value = self.reply.body
        try:
            for part in path.split("."):
                value = value[int(part)] if isinstance(value, list) else value[part]
        except (LookupError, TypeError, ValueError):
            return missing
        return value

    def says_more(self) -> tuple[str, Any] | None:
        """Returns the field that says so. Some services link from an empty last page on to another."""
        for path, name, value in self._signals():
            if (self.records and _points_on(name, value)) or _more_by_flag(path, name, value):
                return path, value
        return None

    @property
    def says_no_more(self) -> bool:
        return any(_more_by_flag(*signal) is False for signal in self._signals())

    @property
    def has_empty_link(self) -> bool:
        return any(_ONWARD.fullmatch(name) and not value for _, name, value in self._signals())

    @property
    def total(self) -> tuple[str, int] | None:
        """Returns how many rows all the pages have together.

        A count may be only this page's, so the largest is taken.
        """
        return self._largest(_TOTALS)

    @property
    def page_total(self) -> tuple[str, int] | None:
        return self._largest(_PAGE_TOTALS)

    def refusal(self, path: str, value: object, consequence: str) -> DataError:
        said = [f"{path}: {(as_text(value) or '')[:300]}"]
        if isinstance(message := self.fields.get("message"), str):
            said.append(f"message: {message[:300]}")
        return DataError(
            f"{shown(self.reply.url)}: the reply says {', '.join(said)}, {consequence}. Nothing was stored. "
            f"If '{path}' means something else, list it under the table's `ignore_fields`."
        )

    def _failures(self) -> Iterator[tuple[str, Any]]:
        for path, name, value in self._signals():
            spelled = "" if isinstance(value, dict | list) else (as_text(value) or "").lower()
            if _ERRORS.fullmatch(name):
                is_failure = _is_an_error(value)
            else:
                is_failure = bool(
                    (_WELL_IF_TRUE.fullmatch(name) and spelled in ("false", "0"))
                    or (_ILL_IF_TRUE.fullmatch(name) and spelled == "true")
                    or (_STATES.fullmatch(name) and _ILL_STATES.fullmatch(spelled))
                )
            if is_failure:
                yield path, value

    def _largest(self, names: re.Pattern[str]) -> tuple[str, int] | None:
        counts = ((path, str(value)) for path, name, value in self._signals() if names.fullmatch(name))
        return max(
            ((path, int(text)) for path, text in counts if text.isdecimal()), key=lambda each: each[1], default=None
        )

    def _signals(self) -> Iterator[tuple[str, str, Any]]:
        """The path, plain name and value of each field that may be about the fetch."""
        ignored = tuple(f"{each}." for each in (*self.table.ignore_fields, self.table.records or "", "_shards.total"))
        headers = {name: self.reply.headers[name] for name in _HEADERS if name in self.reply.headers}
        for path, value in (self.fields | headers).items():
            if not f"{path}.".startswith(ignored) and self.table.parameters.get(path.rpartition(".")[2]) != as_text(
                value
            ):
                name = path.removesuffix(".value").rpartition(".")[2].removeprefix("X-")
                yield path, re.sub(r"[\W_]", "", name.lower()), value


def _points_on(name: str, value: Any) -> bool:
    if name == "links" and isinstance(value, list):
        return any(isinstance(link, dict) and link.get("rel") == "next" for link in value)
    if name == "offset":  # a number says where this page starts
        return isinstance(value, str) and bool(value) and not value.isdecimal()
    return bool(_ONWARD.fullmatch(name)) and (any(value.values()) if isinstance(value, dict) else bool(value))


def _more_by_flag(path: str, name: str, value: object) -> bool | None:
    """Deeper in a reply, `done` or `last` may be about anything."""
    if not isinstance(value, bool):
        return None
    if _MORE_IF_TRUE.fullmatch(name):
        return value
    return not value if _MORE_IF_FALSE.fullmatch(name) and "." not in path else None


def _is_an_error(value: object) -> bool:
    """Some services always send the field, with a code of 0 or an empty message."""
    if isinstance(value, dict):
        return any(map(_is_an_error, value.values()))
    return bool(value) and (as_text(value) or "").lower() not in _NO_ERROR
