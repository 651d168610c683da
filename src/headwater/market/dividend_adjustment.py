"""Notices a price file whose closes are adjusted for dividends, which is how yfinance saves them by default."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING

from sqlglot import exp

from headwater.ingest.bronze import Reader

if TYPE_CHECKING:
    import pyarrow as pa

MOST_LOWERED = 20
_SYMBOLS_A_QUERY = 50
_A_FEW_PERCENT = (0.001, 0.15)
_TABLES = ("bronze.yahoo_prices", "bronze.file_prices")
"""In rising order of precedence."""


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
                stored |= dict(zip(each["date"].to_pylist(), each["close"].to_pylist(), strict=True))
            if stored and (lowered := _lowered(files[symbol], stored)) > MOST_LOWERED:
                return (
                    f"it lowers {lowered:,} of {symbol}'s stored closes by a few percent, so it is probably adjusted "
                    "for dividends. With yfinance, pass auto_adjust=False."
                )
        for symbol, bars in files.items():
            self._passed[symbol].append(bars)
        return None

    def _stored(self, files: "dict[str, pa.Table]") -> Iterator[tuple[str, dict[date, float]]]:
        names = list(files)
        for some in (names[at : at + _SYMBOLS_A_QUERY] for at in range(0, len(names), _SYMBOLS_A_QUERY)):
            closes: dict[str, dict[date, float]] = {symbol: {} for symbol in some}
            symbols = ", ".join(exp.Literal.string(each).sql() for each in some)
            first = min(files[each]["date"][0].as_py() for each in some)
            for table in filter(self._read.has, _TABLES):
                sql = f"select symbol, date, close from {table} where symbol in ({symbols}) and date >= date '{first}'"
                for row in self._read(sql):
                    closes[row["symbol"]][row["date"]] = row["close"]
            yield from closes.items()


def _by_symbol(rows: "pa.Table") -> "dict[str, pa.Table]":
    """Oldest first. A symbol with too few rows to be doubted is left out, so a daily file costs no query."""
    import pyarrow.compute as pc

    rows, start, found = rows.sort_by([("symbol", "ascending"), ("date", "ascending")]), 0, {}
    for each in pc.value_counts(rows["symbol"]).to_pylist():
        if each["counts"] > MOST_LOWERED:
            found[each["values"]] = rows.slice(start, each["counts"])
        start += each["counts"]
    return found


def _lowered(bars: "pa.Table", stored: dict[date, float]) -> int:
    """Rounding moves closes both ways, and a split that the file reports explains its own ratio."""
    lowered = raised = 0
    later_splits = 1.0
    for bar in reversed(bars.to_pylist()):
        if old := stored.get(bar["date"]):
            change = min((bar["close"] * each / old - 1 for each in (1, later_splits)), key=abs)
            if _A_FEW_PERCENT[0] < abs(change) < _A_FEW_PERCENT[1]:
                lowered, raised = lowered + (change < 0), raised + (change > 0)
        later_splits *= bar["stock_splits"] or 1
    return lowered if lowered > 4 * raised else 0
