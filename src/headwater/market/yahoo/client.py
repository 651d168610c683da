"""yfinance, with its traps taken out: errors raise, dates stay local, and a retry really asks again."""

import math
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from tempfile import TemporaryDirectory
from time import sleep
from typing import Any, TypeVar

import yfinance
from curl_cffi import requests
from yfinance.data import YfData
from yfinance.exceptions import YFRateLimitError, YFTickerMissingError

from headwater.extensions import TransientError

T = TypeVar("T")
Bar = dict[str, Any]

RETRY_PAUSES_SECONDS = (1.0, 4.0)
RATE_LIMIT_PAUSES_SECONDS = (5.0, 20.0, 60.0)
_COLUMNS = {"Open": "open", "High": "high", "Low": "low", "Close": "close", "Volume": "volume"}
_NO_BAR: Bar = dict.fromkeys(_COLUMNS.values()) | {"dividends": 0.0, "stock_splits": 0.0}
_HOST = "https://query2.finance.yahoo.com"


class YahooError(Exception):
    """One symbol could not be fetched. The message has no time or URL in it, so a repeat is no change."""


class RateLimited(YahooError):
    """Waiting did not help, and would not for the next symbol either."""


@dataclass(frozen=True)
class History:
    currency: str | None
    bars: dict[date, Bar]
    """Closes are adjusted for splits and not for dividends. A bar can have a dividend or split, and no close."""
    dividend_currencies: dict[date, str] = field(default_factory=dict)
    """Of the dividends that are in another currency than the prices."""


def new_session() -> Any:
    return requests.Session(impersonate="chrome")


@cache
def _cache_folder() -> TemporaryDirectory[str]:
    """Each process gets its own, because yfinance's SQLite cache locks when it is shared."""
    folder = TemporaryDirectory()
    yfinance.set_tz_cache_location(folder.name)
    return folder


class Yahoo:
    """Safe to share between threads, which then all wait when one is told to slow down."""

    def __init__(self) -> None:
        _cache_folder()
        yfinance.config.debug.hide_exceptions = False  # or a 404, a 500 and a timeout all give an empty frame
        self._session = new_session()
        self._slowing_down = threading.Lock()

    def require_network(self) -> None:
        """Any reply will do. Without this, every symbol would wait out its own timeouts."""
        try:
            self._session.head(f"{_HOST}/", timeout=5)
        except requests.exceptions.RequestException as error:
            raise TransientError(
                f"cannot reach Yahoo ({type(error).__name__}). With no network, use `--offline` to leave it out, "
                "or `headwater demo` for simulated data."
            ) from None

    def history(self, symbol: str, start: date) -> History:
        return self._persevere(symbol, lambda ticker: _history(ticker, start))

    def info(self, symbol: str) -> dict[str, Any]:
        return self._persevere(symbol, _info)

    def _persevere(self, symbol: str, ask: Callable[[Any], T]) -> T:
        retries, slowdowns = iter(RETRY_PAUSES_SECONDS), iter(RATE_LIMIT_PAUSES_SECONDS)
        while True:
            with self._slowing_down:
                YfData.cache_get.cache_clear()  # it keeps error replies too
            try:
                return ask(yfinance.Ticker(symbol, session=self._session))  # a Ticker that has raised stays empty
            except YFRateLimitError:
                if (pause := next(slowdowns, None)) is None:
                    raise RateLimited("Yahoo kept answering 429, too many requests") from None
                with self._slowing_down:
                    sleep(pause)
            except Exception as error:  # an odd reply can raise anything from inside yfinance
                if (pause := next(retries, None)) is None:
                    raise YahooError(self._outage(symbol, error) or _explained(error)) from None
                sleep(pause)

    def _outage(self, symbol: str, error: Exception) -> str | None:
        """yfinance never looks at the status of a chart's reply, so a server's error reads like a delisting."""
        if isinstance(error, YFTickerMissingError):
            with suppress(YFRateLimitError, requests.exceptions.RequestException):
                chart = f"{_HOST}/v8/finance/chart/{symbol}"
                status = YfData(session=self._session).get(chart, params={"range": "1d", "interval": "1d"}).status_code
                return None if status in (200, 400, 404) else f"Yahoo answered {status}"
        return None


def _history(ticker: Any, start: date) -> History:
    frame = ticker.history(start=start.isoformat(), auto_adjust=False)
    rows = frame[list(_COLUMNS)].rename(columns=_COLUMNS).to_dict("index") if len(frame) else {}
    # The day at the exchange. In UTC, Tokyo's would be the day before.
    bars: dict[date, Bar] = {
        at.date(): _NO_BAR | {name: _finite(value) for name, value in row.items()} for at, row in rows.items()
    }
    if not any(bar["close"] for bar in bars.values()):
        raise YahooError("Yahoo has no prices for it")
    history = History(ticker.get_history_metadata().get("currency"), bars)

    # In the frame, an event in a hole is on the bar before it, and a dividend has lost its currency.
    events, first_day = ticker._price_history, min(bars)
    for at, ratio in events._splits.items():
        if at.date() >= first_day:
            bars.setdefault(at.date(), dict(_NO_BAR))["stock_splits"] = float(ratio)
    dividends = events._dividends if events._dividends.ndim == 2 else events._dividends.to_frame("Dividends")
    for at, dividend in dividends.iterrows():
        if at.date() >= first_day:
            bars.setdefault(at.date(), dict(_NO_BAR))["dividends"] += float(dividend["Dividends"])
            currency = dividend.get("currency")
            if isinstance(currency, str) and currency not in ("", history.currency):
                history.dividend_currencies[at.date()] = currency
    return history


def _info(ticker: Any) -> dict[str, Any]:
    try:
        info = ticker.info
    except Exception:
        # Its last request is for the PEG ratio alone. If only that failed, the rest is there at a second look.
        if (info := ticker.info) is None:
            raise
    if not info.get("currentPrice"):  # the summary was empty, and what is left would replace a whole snapshot
        raise YahooError("Yahoo has no fundamentals for it")
    return dict(info)


def ask_all(
    symbols: Iterable[str], ask: Callable[[str], T], concurrency: int
) -> Generator[tuple[str, T | YahooError], None, None]:
    """Yields each symbol's answer or failure, in order. Closing it, or being rate-limited, stops further requests."""
    limited: list[RateLimited] = []

    def attempt(symbol: str) -> T | YahooError:
        try:
            return limited[0] if limited else ask(symbol)
        except YahooError as error:
            limited.extend([error] if isinstance(error, RateLimited) else [])
            return error

    threads = ThreadPoolExecutor(concurrency)
    try:
        for symbol, future in [(each, threads.submit(attempt, each)) for each in symbols]:
            yield symbol, future.result()
    finally:
        threads.shutdown(cancel_futures=True)


def _explained(error: Exception) -> str:
    if isinstance(error, YahooError):
        return str(error)
    if isinstance(error, YFTickerMissingError):
        return "Yahoo has no prices for it"
    if isinstance(error, requests.exceptions.HTTPError) and error.response is not None:
        return f"Yahoo answered {error.response.status_code}"
    if isinstance(error, requests.exceptions.Timeout):
        return "Yahoo did not answer in time"
    return f"Yahoo's reply could not be used ({type(error).__name__})"


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
