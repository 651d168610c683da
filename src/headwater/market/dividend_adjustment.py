"""Notices a price file that spoils stored closes: it is adjusted for dividends, or has lost a split."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from itertools import pairwise
from math import log
from typing import TYPE_CHECKING, Any, cast

from sqlglot import exp

from headwater.extensions import Reader

if TYPE_CHECKING:
    import pyarrow as pa

MOST_LOWERED = 20
_SYMBOLS_A_QUERY = 50
_A_FEW_PERCENT = (0.001, 0.15)
_TABLES = ("bronze.yahoo_prices", "bronze.file_prices")
"""In rising order of precedence."""

Stored = dict[date, dict[str, Any]]


class Reviewer:
    """Is shown each new file's valid rows in turn, and returns its doubt, if it has one."""

    columns = ("symbol", "date", "close", "stock_splits")

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._passed: defaultdict[str, list[pa.Table]] = defaultdict(list)

    def __call__(self, rows: "pa.Table") -> str | None:
        files = _by_symbol(rows)
        for symbol, stored in self._stored(files):
            for each in self._passed.get(symbol, ()):
                _add(stored, each.to_pylist())
            if stored and (lowered := _lowered(files[symbol], stored)) > MOST_LOWERED:
                return (
                    f"it lowers {lowered:,} of {symbol}'s stored closes by a few percent, so it is probably adjusted "
                    "for dividends. With yfinance, pass auto_adjust=False."
                )
            if stored and (day := _withdrawn_split(files[symbol], stored)):
                return f"it has no split of {symbol} on {day}, where one is stored, and its closes jump by that much."
        for symbol, bars in files.items():
            self._passed[symbol].append(bars)
        return None

    def _stored(self, files: "dict[str, pa.Table]") -> Iterator[tuple[str, Stored]]:
        names = list(files)
        for some in (names[at : at + _SYMBOLS_A_QUERY] for at in range(0, len(names), _SYMBOLS_A_QUERY)):
            closes: dict[str, Stored] = {symbol: {} for symbol in some}
            symbols = ", ".join(exp.Literal.string(each).sql() for each in some)
            first = min(files[each]["date"][0].as_py() for each in some)
            for table in filter(self._read.has, _TABLES):
                rows = f"from {table} where symbol in ({symbols}) and date >= date '{first}'"
                for row in self._read(f"select {', '.join(self.columns)} {rows}"):
                    _add(closes[row["symbol"]], [row])
            yield from closes.items()


def _add(stored: Stored, bars: list[dict[str, Any]]) -> None:
    for bar in bars:
        stored.setdefault(bar["date"], {}).update({name: value for name, value in bar.items() if value is not None})


def _by_symbol(rows: "pa.Table") -> "dict[str, pa.Table]":
    """Each symbol's rows come oldest first.

    A symbol with too few rows to be doubted is left out, so a daily file costs no query.
    """
    import pyarrow.compute as pc

    rows, start, found = rows.sort_by([("symbol", "ascending"), ("date", "ascending")]), 0, {}
    for each in pc.value_counts(rows["symbol"]).to_pylist():
        if each["counts"] > MOST_LOWERED:
            found[each["values"]] = rows.slice(start, each["counts"])
        start += each["counts"]
    return found


def _lowered(bars: "pa.Table", stored: Stored) -> int:
    """Rounding moves closes both ways, and a split that the file reports explains its own ratio."""
    lowered = raised = 0
    later_splits = 1.0
    for bar in reversed(bars.to_pylist()):
        if bar["close"] and (old := stored.get(bar["date"], {}).get("close")):
            change = min((bar["close"] * each / old - 1 for each in (1, later_splits)), key=abs)
            if _A_FEW_PERCENT[0] < abs(change) < _A_FEW_PERCENT[1]:
                lowered, raised = lowered + (change < 0), raised + (change > 0)
        later_splits *= bar["stock_splits"] or 1
    return lowered if lowered > 4 * raised else 0


def _withdrawn_split(bars: "pa.Table", stored: Stored) -> date | None:
    """A file that has the split on another day has only moved it."""
    rows = [bar for bar in bars.to_pylist() if bar["close"]]
    reported = {bar["stock_splits"] for bar in rows}
    for before, bar in pairwise(rows):
        ratio = stored.get(bar["date"], {}).get("stock_splits", 0)
        is_withdrawn = ratio and bar["stock_splits"] == 0 and ratio not in reported
        if is_withdrawn and abs(log(bar["close"] / before["close"] * ratio)) < abs(log(ratio)) / 2:
            return cast(date, bar["date"])
    return None
