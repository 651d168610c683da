"""Regular expressions. DuckDB and BigQuery have RE2's, PostgreSQL has POSIX's and Trino has Java's, which differ."""

import re
from itertools import pairwise

_TOKEN = re.compile(
    r"""
      \\[dDwWsStnr] | \\[^\w\s]                                # a class, or an escaped character
    | \[\^?(?: \\[dwtnr] | \\[^\w\s] | [^\\\[\]] )+\]          # a set, which has no other set in it
    | \(\?: | \((?!\?) | [)|^$.]
    | (?: [*+?] | \{\d\d?(?:,\d{0,2})?\} ) (?![*+?{])          # a repeat, if it is greedy
    | [^\\\[\](){}|^$.*+?]
    """,
    re.VERBOSE,
)
_IN_POSTGRES = {".": r"[^\n]", r"\s": r"[\t\n\f\r ]", r"\S": r"[^\t\n\f\r ]"}
_CLASSES = {r"\d": "0-9", r"\w": "0-9A-Za-z_"}
_IN_TRINO = {
    **_IN_POSTGRES,
    **{name: f"[{members}]" for name, members in _CLASSES.items()},
    **{name.upper(): f"[^{members}]" for name, members in _CLASSES.items()},
    "$": r"\z",
}
"""There, a class has all of Unicode's digits or letters, and $ also matches before a last line break."""


def tokens_of(pattern: str) -> list[str] | None:
    r"""Returns None if the pattern has anything that the engines are not known to read alike.

    >>> tokens_of(r"^(\d+)\.[a-z]"), tokens_of(r"\bword"), tokens_of("a+?")
    (['^', '(', '\\d', '+', ')', '\\.', '[a-z]'], None, None)
    """
    tokens = _TOKEN.findall(pattern)
    return tokens if "".join(tokens) == pattern else None


def has_one_way_to_match(tokens: list[str]) -> bool:
    """Returns whether the pattern has no `|` and no repeated group. POSIX takes the longer way, and RE2 the first."""
    return "|" not in tokens and not repeats_a_group(tokens)


def repeats_a_group(tokens: list[str], by: str = "*+?{") -> bool:
    return any(one == ")" and then[0] in by for one, then in pairwise(tokens))


def for_engine(pattern: str, dialect: str) -> str:
    r"""
    >>> print(for_engine(r"^[\w&]\d$", "trino"))
    ^[0-9A-Za-z_\&][0-9]\z
    """
    tokens = tokens_of(pattern)
    assert tokens is not None, "the subset has no other pattern"
    if dialect == "trino":
        return "".join(_set_in_trino(each) if each[0] == "[" else _IN_TRINO.get(each, each) for each in tokens)
    return "".join(_IN_POSTGRES.get(each, each) for each in tokens) if dialect == "postgres" else pattern


def _set_in_trino(token: str) -> str:
    """In a set there, && would mean an intersection."""
    return re.sub(r"\\.|&", lambda found: {**_CLASSES, "&": r"\&"}.get(found[0], found[0]), token)


def capturing_only(pattern: str, group: int) -> str:
    """Returns the same pattern with one capturing group, which for 0 is all of it.

    >>> capturing_only("(a)(b)", 2), capturing_only("(a)b", 0)
    ('(?:a)(b)', '((?:a)b)')
    """
    tokens = tokens_of(pattern) or []
    places = [at for at, each in enumerate(tokens) if each == "("]
    kept = places[group - 1] if group else None
    text = "".join("(?:" if at in places and at != kept else each for at, each in enumerate(tokens))
    return text if group else f"({text})"
