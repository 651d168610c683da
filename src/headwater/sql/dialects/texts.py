"""The rewrites that look inside a text: regular expressions, splitting, JSON, and casts to numbers and dates.

They are not for SQL Server. DuckDB also reads unusual spellings, such as 1_000 or 0x10. For those the engine
is made to fail, and a model that an engine fails on is built by DuckDB.
"""

import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp

from headwater.sql.dialects import patterns
from headwater.sql.dialects.kinds import kind_of, scale_of
from headwater.sql.dialects.templates import build, build_in, call

FUNCTIONS = (
    *(exp.MD5, exp.SplitPart, exp.Split, exp.JSONExtract, exp.JSONExtractScalar),
    *(exp.RegexpLike, exp.RegexpFullMatch, exp.RegexpExtract, exp.RegexpReplace),
)
_PARSED_KINDS = ("integer", "double", "decimal", "date")

_SPACE = "[^!-~]*"
_ANY_NUMBER = f"^{_SPACE}[-+]*([0-9_.]+([eE][-+]?[0-9_.]*)?|0[xXbB][0-9a-fA-F_]*|[iInN][nNaA][fFnN].*){_SPACE}$"
_ANY_DATE = f"^{_SPACE}-?([0-9]+[^0-9a-zA-Z][0-9]+[^0-9a-zA-Z][0-9]|[iI][nN][fF]|[eE][pP][oO])"
_DAY_OF_ANY_YEAR = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_LEAP = "(0[48]|[2468][048]|[13579][26])"
_DATE = f"^([1-9][0-9]{{3}}-({_DAY_OF_ANY_YEAR})|([1-9][0-9]{_LEAP}|([2468][048]|[13579][26])00)-02-29)$"
_SHAPED_LIKE_A_DATE = "^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}$"
_DIGITS_THAT_FIT = {"TINYINT": 2, "SMALLINT": 4, "INT": 9, "BIGINT": 18}


def why_not_portable(node: exp.Expr, dialect: str) -> str | None:
    """Call it for one of `FUNCTIONS`."""
    if dialect == "tsql":
        return "it is pushed down to all engines but SQL Server."
    if isinstance(node, exp.JSONExtract | exp.JSONExtractScalar):
        return _why_not_json(node)
    if kind_of(node.this) != "text":
        return "it is portable only on text."
    match node:
        case exp.SplitPart():
            place = node.args["part_index"]
            is_fixed = _is_some_text(node.args["delimiter"]) and place.is_int and place.to_py() > 0
            return None if is_fixed else "it is portable only with a fixed delimiter and place, counted from 1."
        case exp.Split():
            is_unnested = isinstance(node.parent, exp.Unnest) and _is_some_text(node.expression)
            return None if is_unnested else "it is portable only inside `unnest`, with a fixed delimiter."
        case exp.MD5():
            return None
    return _why_not_pattern(node, dialect)


def _is_some_text(node: exp.Expr) -> bool:
    return node.is_string and bool(node.name)


def _why_not_pattern(node: exp.Expr, dialect: str) -> str | None:
    tokens = patterns.tokens_of(node.expression.name) if _is_some_text(node.expression) else None
    if tokens is None or node.args.get("flag") or node.args.get("options") or node.args.get("parameters"):
        return r"a portable pattern is a literal, with no options, no \b and no lazy repeat."
    if isinstance(node, exp.RegexpLike | exp.RegexpFullMatch):
        return None
    if dialect == "postgres" and not patterns.has_one_way_to_match(tokens):
        return "PostgreSQL may match other characters where a pattern has | or repeats a group."
    if dialect == "trino" and patterns.repeats_a_group(tokens, by="*+{"):
        return "Trino may capture other characters where a pattern repeats a group."
    if isinstance(node, exp.RegexpExtract):
        group = node.args["group"]
        return None if group.is_int and 0 <= group.to_py() <= tokens.count("(") else "give the number of a group."
    replacement, options = node.args["replacement"], node.args.get("modifiers")
    if not replacement.is_string or re.search(r"\\(?![1-9])", replacement.name) or (options and options.name != "g"):
        return r"a portable replacement is a literal whose only escapes are \1 to \9, and its only option is 'g'."
    if any(int(each) > tokens.count("(") for each in re.findall(r"\\(\d)", replacement.name)):
        return "the replacement names a group that the pattern lacks."
    if options and re.search(node.expression.name, "") is not None:
        return "engines differ in replacing a match that is empty."
    is_once = not options and (tokens[0] != "^" or "|" in tokens)
    if is_once and dialect != "postgres":
        return "BigQuery and Trino replace every match. Add 'g', or start with ^."
    return None


def _why_not_json(node: exp.JSONExtract | exp.JSONExtractScalar) -> str | None:
    if isinstance(node, exp.JSONExtract) and not isinstance(node.parent, exp.JSONExtract | exp.JSONExtractScalar):
        return "only `->>` and json_extract_string are portable, which give text."
    if not isinstance(node.this, exp.JSONExtract) and kind_of(node.this) != "json":
        return "it is portable only on a column of the type json."
    steps = node.expression.expressions[1:] if isinstance(node.expression, exp.JSONPath) else [None]
    return None if all(map(_is_plain_step, steps)) else "a portable path has only plain names and places from 0."


def _is_plain_step(step: exp.Expr | None) -> bool:
    if isinstance(step, exp.JSONPathSubscript):
        return isinstance(step.this, int) and step.this >= 0
    return isinstance(step, exp.JSONPathKey) and bool(re.fullmatch(r"[A-Za-z_]\w*", str(step.this), re.ASCII))


def _by_code_point(text: exp.Expr, dialect: str) -> exp.Expr:
    """Gives a text the collation C on PostgreSQL, so that a pattern's classes have only the letters of ASCII."""
    return build(':x collate "C"', x=text) if dialect == "postgres" else text.copy()


def _matches(text: exp.Expr, pattern: str, dialect: str) -> exp.Expr:
    name = {"postgres": "TEXTREGEXEQ", "bigquery": "REGEXP_CONTAINS", "trino": "REGEXP_LIKE"}[dialect]
    return call(name, _by_code_point(text, dialect), patterns.for_engine(pattern, dialect))


def _regexp_like(node: exp.RegexpLike | exp.RegexpFullMatch, dialect: str) -> exp.Expr:
    pattern = node.expression.name
    is_whole = isinstance(node, exp.RegexpFullMatch) or node.args.get("full_match")
    return _matches(node.this, f"^(?:{pattern})$" if is_whole else pattern, dialect)


def or_empty(text: exp.Expr, part: exp.Expr) -> exp.Expr:
    """Returns the part of a text, or an empty text if it has none, as DuckDB does."""
    return build("case when :text is not null then coalesce(:part, '') end", text=text, part=part)


def _regexp_extract(node: exp.RegexpExtract, dialect: str) -> exp.Expr:
    pattern = patterns.for_engine(patterns.capturing_only(node.expression.name, int(node.args["group"].name)), dialect)
    name = "SUBSTRING" if dialect == "postgres" else "REGEXP_EXTRACT"
    group = [1] if dialect == "trino" else []
    return or_empty(node.this, call(name, _by_code_point(node.this, dialect), pattern, *group))


def _regexp_replace(node: exp.RegexpReplace, dialect: str) -> exp.Expr:
    pattern = patterns.for_engine(node.expression.name, dialect)
    options = ["g"] if node.args.get("modifiers") and dialect == "postgres" else []
    replacement = node.args["replacement"].name
    if dialect == "trino":  # which writes a group as $1, and would take a digit after that for a part of its number
        replacement = re.sub(
            r"\\(\d)(\d?)", lambda m: f"${m[1]}" + f"\\{m[2]}" * bool(m[2]), replacement.replace("$", "\\$")
        )
    return call("REGEXP_REPLACE", _by_code_point(node.this, dialect), pattern, replacement, *options)


def _md5(node: exp.MD5, dialect: str) -> exp.Expr:
    return _by_code_point(node, dialect)


def _split_part(node: exp.SplitPart, dialect: str) -> exp.Expr:
    if dialect == "postgres":
        return node
    parts = call("SPLIT", node.this, node.args["delimiter"])
    place = int(node.args["part_index"].name) - 1
    return or_empty(node.this, build_in(dialect, f":parts[safe_offset({place})]", parts=parts))


def _split(node: exp.Split, dialect: str) -> exp.Expr:
    """PostgreSQL would make no part of an empty text."""
    if dialect != "postgres":
        return call("SPLIT", node.this, node.expression)
    parts = call("STRING_TO_ARRAY", _by_code_point(node.this, dialect), node.expression)
    return build_in(dialect, "case when :text = '' then array[''] else :parts end", text=node.this, parts=parts)


def _failing(text: exp.Expr, dialect: str) -> exp.Expr:
    """Returns a text that fails once it is needed, and quotes no value."""
    why = "a value is spelled in a way that only DuckDB reads"
    if dialect != "postgres":
        return call("ERROR" if dialect == "bigquery" else "FAIL", why)
    return build(f"cast(cast(left(:text, 0) || '{why}' as bigint) as text)", text=text)


def _json_at(document: exp.Expr, path: str, dialect: str) -> exp.Expr:
    if dialect == "bigquery":
        return call("JSON_QUERY", document, path)
    return call("JSON_FORMAT", call("JSON_EXTRACT", document, path))


def _without_repeated_names(document: exp.Expr, names: list[str]) -> exp.Expr:
    """Makes PostgreSQL fail on an object that has one of the names twice. It takes the last, and DuckDB the first.

    A cast to jsonb drops the repeat. That cast is slow, so it is made only if the text has the name more than once.
    """
    if not names:
        return document.copy()
    rewritten = build_in("postgres", "cast(cast(:document as jsonb) as text)", document=document)
    is_repeated = (
        build(
            "case when :as_written > 1 then :as_written <> :as_rewritten else false end",
            as_written=_times_in(document, f'"{name}"'),
            as_rewritten=_times_in(rewritten, f'"{name}"'),
        )
        for name in dict.fromkeys(names)
    )
    return build(
        "case when :is_repeated then :fail else :document end",
        is_repeated=exp.or_(*is_repeated),
        fail=_failing(document, "postgres"),
        document=document,
    )


def _times_in(text: exp.Expr, part: str) -> exp.Expr:
    length, rest = call("OCTET_LENGTH", text), call("OCTET_LENGTH", call("REPLACE", text, part, ""))
    return call("DIV", exp.Sub(this=length, expression=rest), len(part))


def _json_text(node: exp.JSONExtractScalar, dialect: str) -> exp.Expr:
    """DuckDB writes a number anew, as 1.5 for 1.50, and an object without spaces."""
    document: exp.Expr = node
    steps: list[str | int] = []
    while isinstance(document, exp.JSONExtract | exp.JSONExtractScalar):
        steps = [each.this for each in document.expression.expressions[1:]] + steps
        document = document.this
    if dialect != "postgres":
        path, whole = "$", document
        for each in steps:
            if isinstance(each, int):  # there, [0] would also find an object's key "0"
                is_list = call("STARTS_WITH", _json_at(whole, path, dialect), "[")
                document = build("case when :is_list then :document end", is_list=is_list, document=document)
            path += f"[{each}]" if isinstance(each, int) else f".{each}"
        spelled = _json_at(document, path, dialect)
        value = call("JSON_VALUE" if dialect == "bigquery" else "JSON_EXTRACT_SCALAR", document, path)
    else:
        names = [each for each in steps if isinstance(each, str)]
        found: exp.Expr = exp.cast(_without_repeated_names(document, names), "json")
        for each in steps:
            found = call("JSON_ARRAY_ELEMENT" if isinstance(each, int) else "JSON_OBJECT_FIELD", found, each)
        spelled, value = exp.cast(found, "text"), call("JSON_EXTRACT_PATH_TEXT", found, exp.var("VARIADIC '{}'"))
    as_it_is = '^("|true$|false$|null$|0$|-?[1-9][0-9]{0,17}$)'
    is_for_a_number = isinstance(place := node.find_ancestor(exp.Func, exp.Alias), exp.Cast) and (
        place.this.unnest() is node and kind_of(place) == "double"
    )
    text = build(
        "case when :spelled is null then null when :is_plain then :value when :is_short then :trimmed else :fail end",
        spelled=spelled,
        is_plain=_matches(spelled, f"{as_it_is}|^[-0-9]" if is_for_a_number else as_it_is, dialect),
        value=value,
        is_short=_matches(spelled, r"^-?([1-9][0-9]{0,8}\.[0-9]{1,6}|0\.0{0,3}[1-9][0-9]{0,5}|0\.0+)$", dialect),
        trimmed=call("REGEXP_REPLACE", call("RTRIM", spelled, "0"), r"\.$", ".0"),
        fail=_failing(spelled, dialect),
    )
    return _by_code_point(text, dialect)


def is_parsed(node: exp.Cast) -> bool:
    """PostgreSQL would work the failure out beforehand for a text that has no column in it."""
    has_size = kind_of(node) != "decimal" or bool(node.to.expressions)
    is_of_text = kind_of(node.this) == "text" and node.this.find(exp.Column) is not None
    return is_of_text and kind_of(node) in _PARSED_KINDS and has_size


def parsed(node: exp.Cast, dialect: str) -> exp.Expr:
    """Rewrites a `cast` or a `try_cast` of text to a number or a date."""
    text, kind = node.this, kind_of(node)
    usual, unusual = _usual_spelling(node), _ANY_DATE if kind == "date" else _ANY_NUMBER
    spelled = build(
        "case when :is_usual then trim(:text) when :is_none then null when :is_unusual then :fail end",
        is_usual=_matches(text, usual, dialect),
        text=text,
        is_none=_matches(text, _SHAPED_LIKE_A_DATE, dialect) if isinstance(node, exp.TryCast) else exp.false(),
        is_unusual=_matches(text, unusual if isinstance(node, exp.TryCast) else "^", dialect),
        fail=_failing(text, dialect),
    )
    if kind in ("double", "date"):
        return exp.cast(spelled, kind)
    exact = exp.cast(spelled, {"bigquery": "bigdecimal", "trino": "decimal(38, 15)"}.get(dialect, "decimal(60, 20)"))
    rounded = build("round(:x, :places)", x=exact, places=scale_of(node))
    return exp.cast(rounded, "bigint") if kind == "integer" else rounded


def _usual_spelling(node: exp.Cast) -> str:
    """Returns a pattern for the texts that every engine casts to the same value."""
    if kind_of(node) == "date":
        return _DATE
    if kind_of(node) == "double":
        return r"^ *[-+]?[0-9]{1,30}(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,2})? *$"
    precision = int(node.to.expressions[0].name) if node.to.expressions else 0
    digits = _DIGITS_THAT_FIT.get(node.to.this.name) or max(1, min(precision - scale_of(node) - 1, 30))
    return rf"^ *[-+]?[0-9]{{1,{digits}}}(\.[0-9]{{1,15}})? *$"


RULES: list[tuple[type | tuple[type, ...], Callable[[Any, str], exp.Expr]]] = [
    ((exp.RegexpLike, exp.RegexpFullMatch), _regexp_like),
    (exp.RegexpExtract, _regexp_extract),
    (exp.RegexpReplace, _regexp_replace),
    (exp.MD5, _md5),
    (exp.SplitPart, _split_part),
    (exp.Split, _split),
    (exp.JSONExtractScalar, _json_text),
]
