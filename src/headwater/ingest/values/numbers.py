"""Reads a file's numbers. A file has one decimal mark, and its own values usually show which."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from headwater.errors import AmbiguityError, DataError
from headwater.ingest.values.text_bytes import has_byte, has_only_bytes
from headwater.project.declarations.bronze_tables import DecimalMark
from headwater.sql.types import decimal_size

Marks = tuple[DecimalMark, ...]
Texts = Callable[[], Iterable[tuple[str, pa.Array]]]
"""Goes through some columns of a file, piece by piece. It can be called again."""

_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_TIDY = (
    (r"^\((.*)\)$", r"-\1"),
    ("\N{MINUS SIGN}", "-"),
    (r"^(.+)-$", r"-\1"),
    (r"[\s\pZ]*\p{Sc}[\s\pZ]*", ""),
    (r"(?i)[\s\pZ]*k$", "e3"),
    (r"(?i)[\s\pZ]*m$", "e6"),
    (r"(?i)[\s\pZ]*b$", "e9"),
    (r"(?i)[\s\pZ]*t$", "e12"),
    (r"[\pZ'\x{2019}]", " "),
)
_MOST_DIGITS = 38
LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def unmistakable(number: str) -> str:
    """Spells a number that its file stores as a number, so that it cannot be misread.

    Whatever the text beside it shows, its point is no thousands mark.

    >>> unmistakable("1.234"), unmistakable("1.5")
    ('1.2340', '1.5')
    """
    return f"{number}0" if LIKE_THOUSANDS.fullmatch(number) else number


def settle_marks(texts: Texts, setting: DecimalMark | None, *, is_point_usual: bool) -> Marks:
    """
    >>> text = pa.array(["1.234", "1.321,27 €", "2,5M", "n.v."])
    >>> marks = settle_marks(lambda: [("close", text)], None, is_point_usual=False)
    >>> doubles(digits(text, marks)).to_pylist()
    [1234.0, 1321.27, 2500000.0, None]
    """
    if is_point_usual and setting != "comma" and not any(_may_hold_commas(text) for _, text in texts()):
        return ("point",)

    proofs: dict[DecimalMark, set[str]] = {"point": set(), "comma": set()}
    open_count = 0
    doubts: dict[str, str] = {}
    has_grouping_points = False
    for name, column in texts():
        if has_only_bytes(column, b"0", b"9"):
            continue
        if len(proofs["point"]) > 1 and not proofs["comma"] and not _may_hold_commas(column):
            continue  # it could only show the point again
        text = pc.unique(column)
        tidy = _tidy(text)
        point, comma = (doubles(_digits(tidy, mark)) for mark in _MARKS)
        has_point = pc.match_substring(tidy, ".")
        proofs["point"].update(text.filter(_only(point, comma))[:2].to_pylist())
        proofs["comma"].update(text.filter(_only(comma, point))[:2].to_pylist())
        has_grouping_points |= bool(pc.any(pc.and_(has_point, _only(comma, point))).as_py())
        open_count += pc.sum(pc.not_equal(point, comma)).as_py() or 0
        for mark, has_it in ((".", has_point), (",", pc.invert(has_point))):
            if mark not in doubts and (at := pc.index(pc.and_(has_it, pc.not_equal(point, comma)), True).as_py()) >= 0:
                readings = f"{point[at].as_py():.15g} or {comma[at].as_py():.15g}"
                doubts[mark] = f"'{text[at]}' in column {name} could be {readings}."
    shown = {mark for mark, values in proofs.items() if values}
    against = proofs["comma" if setting == "point" else "point"]
    if setting and setting not in shown and len(against) == 1 < open_count:
        raise DataError(f"only '{min(against)}' goes against decimal_mark: {setting}. Correct it, or the setting.")
    # Between commas, a "19,99" may be a slip, and does not prove that 12.500 is twelve thousand.
    is_unproven = shown == {"comma"} and is_point_usual and "." in doubts and not has_grouping_points
    if len(shown) == 1 and not is_unproven:
        return (shown.pop(),)
    if setting:
        return (setting, *shown - {setting})
    if doubts:
        raise AmbiguityError(min(doubts.values()), "decimal_mark to point or comma")
    return ("point", "comma")  # no value can be read two ways


def digits(text: pa.Array, marks: Marks) -> pa.Array:
    """Returns each number as a program writes it, and null for what is no finite number."""
    if marks == ("point",):
        with suppress(pa.ArrowInvalid):
            return _finite(text)
    encoded = text.dictionary_encode()
    tidy = _tidy(encoded.dictionary)
    return _finite(pc.coalesce(*(_digits(tidy, mark) for mark in marks))).take(encoded.indices)


def cast_if_plain(text: pa.Array, kind: pa.DataType, marks: Marks) -> pa.Array | None:
    """Returns the numbers in their type, if all are written as a program writes them and fit it.

    >>> cast_if_plain(pa.array(["-12", "007"]), pa.int64(), ("comma",)).to_pylist()
    [-12, 7]
    >>> cast_if_plain(pa.array(["1.005"]), pa.decimal128(9, 2), ("point",))
    """
    if not has_only_bytes(text, b"-", b"9") or (marks[0] != "point" and has_byte(text, b".")):
        return None
    if pa.types.is_decimal(kind) and (pc.max(pc.binary_length(text)).as_py() or 0) + kind.scale > _MOST_DIGITS:
        return None  # Arrow would let it overflow
    try:
        value = text.cast(kind)
    except pa.ArrowInvalid:
        return None
    return None if pa.types.is_floating(kind) and pc.any(pc.is_inf(value)).as_py() else value


def currency_signs(text: pa.Array) -> pa.Array:
    """Returns each value's sign, or null if it has none."""
    return pc.struct_field(pc.extract_regex(text, r"(?P<sign>\p{Sc})"), "sign")


def is_beyond_double(text: pa.Array) -> pa.Array:
    """Returns which values are whole numbers that a double would round.

    >>> is_beyond_double(pa.array([str(2**60), str(2**60 + 1), "0.1"])).to_pylist()
    [False, True, False]
    """
    long = text.filter(pc.match_substring_regex(text, r"^-?\d{16,300}$")).to_pylist()
    rounded = [each for each in long if Decimal(each) not in (Decimal(float(each)), Decimal(repr(float(each))))]
    return pc.is_in(text, pa.array(rounded, pa.string()))


def doubles(number: pa.Array) -> pa.Array:
    return number.cast(pa.float64(), safe=False)


def shortest(number: pa.Array) -> pa.Array:
    """Without an exponent, a plus or a needless zero, so that digits can be counted.

    >>> shortest(pa.array(["2.5e6", "+007.50", ".5", "3.", "1e-2"])).to_pylist()
    ['2500000', '7.5', '0.5', '3', '0.01']
    """
    is_odd = pc.invert(pc.match_substring_regex(number, r"^-?(0|[1-9]\d*)(\.\d+)?$")).fill_null(False)
    if odd := number.filter(is_odd).to_pylist():
        # A long exponent would be spelled out in gigabytes.
        spelled = [None if re.search(r"[eE][+-]?\d{4}", each) else f"{Decimal(each):f}" for each in odd]
        number = pc.replace_with_mask(number, is_odd, pa.array(spelled, pa.string()))
    return pc.if_else(pc.match_substring(number, "."), pc.utf8_rtrim(pc.utf8_rtrim(number, "0"), "."), number)


def places(short: pa.Array) -> pa.Array:
    point = pc.find_substring(short, ".")
    return pc.if_else(pc.less(point, 0), 0, pc.subtract(pc.binary_length(short), pc.add(point, 1)))


def exact(short: pa.Array, kind: str) -> pa.Array:
    """Converts the numbers to integers or decimals. Null where it does not fit: nothing is rounded."""
    precision, scale = (19, 0) if kind == "integer" else decimal_size(kind)
    fraction = rf"(\.\d{{1,{scale}}})?" if scale else ""
    fits = pc.match_substring_regex(short, rf"^-?\d{{1,{precision - scale}}}{fraction}$")
    value = pc.if_else(fits, short, None).cast(pa.decimal128(precision, scale))
    if kind == "integer":
        is_in_range = pc.and_(pc.greater_equal(value, Decimal(-(2**63))), pc.less(value, Decimal(2**63)))
        return pc.if_else(is_in_range, value, None).cast(pa.int64())
    return value


def _may_hold_commas(text: pa.Array) -> bool:
    """Tells whether a value has a comma, or is like 1.234.567."""
    if has_byte(text, b","):
        return True
    return has_byte(text, b".") and bool(pc.any(pc.greater(pc.count_substring(text, "."), 1)).as_py())


def _tidy(text: pa.Array) -> pa.Array:
    is_odd = pc.match_substring_regex(text, r"[^\d.,]").fill_null(False)
    odd = text.filter(is_odd)
    for pattern, replacement in _TIDY:
        odd = pc.replace_substring_regex(odd, pattern, replacement)
    return pc.replace_with_mask(text, is_odd, odd)


def _digits(text: pa.Array, mark: DecimalMark) -> pa.Array:
    decimal, group = _MARKS[mark]
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} ]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
    fits = pc.match_substring_regex(text, rf"^[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?$")
    number = pc.replace_substring_regex(pc.if_else(fits, text, None), rf"^\+|[{group} ]", "")
    return pc.replace_substring(number, decimal, ".")


def _finite(number: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_finite(doubles(number)), number, None)


def _only(reading: pa.Array, other: pa.Array) -> pa.Array:
    return pc.and_(pc.is_valid(reading), pc.is_null(other))
