"""Decides what to ask Yahoo for, and what to do when part of it fails."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from pydantic import Field, ValidationError
from sqlglot import exp

from headwater.extensions import Fetched, Request, Spec, TransientError, UsageError, clock
from headwater.market.definitions import FOREVER, Definition
from headwater.market.exchanges import WEEKDAYS, WHOLE_UNITS, exchange_of, last_closed_session, local_date
from headwater.market.index_source import read_definitions
from headwater.market.yahoo import dividends, fundamentals, prices
from headwater.market.yahoo.client import Bar, History, Yahoo, YahooError, ask_all

T = TypeVar("T")
Rows = list[dict[str, Any]]

_SETTLING = timedelta(minutes=30)
"""Yahoo's quotes are delayed, and a closing auction ends after the bell."""
_WHOLE_HISTORY_EVERY = timedelta(days=30)
"""Yahoo also mends old bars, and adds dividends late, where no overlap would see it."""

log = logging.getLogger(__name__)


class Options(Spec):
    history_from: date
    concurrency: int = Field(4, ge=1, le=16)
    max_failed_share: float = Field(0.2, ge=0, le=1)


@dataclass(frozen=True)
class _Member:
    calendar: str
    start: date
    until: date
    is_benchmark: bool = False


def check(request: Request) -> None:
    _options(request)


def fetch(request: Request) -> Fetched | None:
    options = _options(request)
    sound, has_mistakes = read_definitions(request, clock.now().date())
    definitions = [each for each in sound if each.yahoo and not each.simulated]
    if not definitions:
        return None
    run = _Run(request, options, clock.now())
    if has_mistakes:  # which the definitions' own DAG reports. The members it hides keep their records.
        run.outcomes |= run.earlier
    members = _members(definitions, min(options.history_from, run.backfill_from or date.max))
    bars = run.prices(members)
    snapshots = run.fundamentals({symbol: each for symbol, each in members.items() if not each.is_benchmark})

    currencies = {
        "USD",
        *(each.currency for each in definitions),
        *(each["currency"] for each in run.outcomes.values()),
    }
    currencies |= {member.currency for each in definitions for member in each.members}
    stored = request.read("select distinct financial_currency from bronze.yahoo_fundamentals")
    currencies |= {each["financial_currency"] for each in (*snapshots, *stored)}
    wanted = {WHOLE_UNITS.get(each, each) for each in currencies if each} - {"EUR"}
    rates = run.rates(sorted(wanted), min(each.start for each in members.values()) - timedelta(days=7))

    # A project's own copy of the source may not declare every column.
    declared = request.source.tables["yahoo_fetches"].columns
    fetches = [{name: outcome.get(name) for name in declared} for outcome in run.outcomes.values()]
    tables = {"yahoo_prices": bars, "yahoo_fundamentals": snapshots, "yahoo_fx": rates, "yahoo_fetches": fetches}
    return Fetched(tables) if run.has_asked else None


def _options(request: Request) -> Options:
    try:
        return Options.model_validate(request.source.options)
    except ValidationError as error:
        raise UsageError(" ".join(f"options: {each['loc'][0]}: {each['msg']}." for each in error.errors())) from None


def _members(definitions: Iterable[Definition], history_from: date) -> dict[str, _Member]:
    members: dict[str, _Member] = {}
    benchmarks: dict[str, _Member] = {}
    for index in definitions:
        start = min(history_from, index.base.day - timedelta(days=14)) if index.base else history_from
        for each in index.members:
            known = members.get(each.symbol) or _Member(exchange_of(each.symbol).calendar, start, each.until_date)
            members[each.symbol] = _Member(
                each.calendar or known.calendar, min(start, known.start), max(each.until_date, known.until)
            )
        if index.benchmark and index.benchmark.yahoo:
            # Its symbol names no exchange, so its day is taken to end at midnight UTC.
            known = benchmarks.get(index.benchmark.symbol) or _Member(WEEKDAYS, start, FOREVER, is_benchmark=True)
            benchmarks[index.benchmark.symbol] = replace(known, start=min(start, known.start))
    return benchmarks | members


class _Run:
    def __init__(self, request: Request, options: Options, at: datetime) -> None:
        self._request, self._options, self._at = request, options, at
        self.earlier = {
            (each["kind"], each["symbol"]): each for each in request.read("select * from bronze.yahoo_fetches")
        }
        self._in_doubt = {each["symbol"] for each in request.read("select symbol from silver.suspect_jumps")}
        self._in_doubt |= {symbol for (_, symbol), each in self.earlier.items() if each.get("doubt")}
        """The symbols and currencies that are fetched in full at each run, so that they heal when Yahoo does."""
        self.outcomes: dict[tuple[str, str], dict[str, Any]] = {}
        self.has_asked = False
        self.backfill_from = request.interval[0].date() if request.interval and request.is_backfill else None
        """Yahoo gives all bars on today's split basis, so a backfill reaches from its start until today."""
        self._yahoo = Yahoo()

    def prices(self, members: dict[str, _Member]) -> Rows:
        last = f"qualify row_number() over (partition by symbol order by date desc) <= {prices.OVERLAP_BARS}"
        overlaps = self._stored_bars(f"where date < date '{self.backfill_from}' {last}" if self.backfill_from else last)
        closed = {symbol: self._last_close(member) for symbol, member in members.items()}
        reaches = {symbol for symbol, member in members.items() if self._reaches("prices", symbol, member.start)}
        wanted_whole = {each for each in members if each not in reaches or self._is_time_for_whole(each)}

        def is_due(symbol: str) -> bool:
            newest = max(overlaps[symbol], default=date.min)
            if symbol not in reaches or symbol in self._in_doubt or self.backfill_from:
                return True
            return newest < min(closed[symbol], members[symbol].until)

        def finished(symbol: str, start: date) -> History:
            """Yahoo does not mark the bar of a session that is still open."""
            history = self._yahoo.history(symbol, start)
            bars = {day: bar for day, bar in history.bars.items() if day <= closed[symbol]}
            newest = max((day for day, bar in bars.items() if bar["close"]), default=date.min)
            if any(bar["stock_splits"] for day, bar in history.bars.items() if day > newest):
                # The older closes are already rescaled. Stored now, they would be out of step with the shares.
                raise YahooError("it has split, and is fetched once there is a close after that")
            return dividends.in_own_currency(replace(history, bars=bars), self._yahoo.history)

        def update(symbol: str) -> prices.Update:
            overlap = {} if symbol in wanted_whole else overlaps[symbol]
            own = f"where symbol = {exp.Literal.string(symbol).sql()}"
            stored = (lambda: self._stored_bars(own)[symbol]) if overlaps[symbol] or self.backfill_from else dict
            return prices.update(partial(finished, symbol), members[symbol].start, overlap, stored)

        # Yahoo drops a delisted company's history, so members who have left may fail for ever.
        current = [
            symbol for symbol, member in members.items() if member.until >= closed[symbol] and not member.is_benchmark
        ]
        histories = self._each("prices", members, is_due, update, essential=current)
        for symbol in wanted_whole & histories.keys():
            self.outcomes["prices", symbol]["whole_on"] = self._at.date()
        for symbol, history in histories.items():
            self.outcomes["prices", symbol] |= {
                "history_from": members[symbol].start,
                "currency": history.currency,
                "doubt": history.doubt,
            }
        return [
            {"symbol": symbol, "date": day, **bar}
            for symbol, each in histories.items()
            for day, bar in each.bars.items()
        ]

    def fundamentals(self, members: dict[str, _Member]) -> Rows:
        """Takes one snapshot for each trading day. Yahoo often refuses these alone, which must not keep prices out."""
        newest = self._newest("yahoo_fundamentals", "symbol")
        table = self._request.source.tables["yahoo_fundamentals"]

        def is_due(symbol: str) -> bool:
            return newest.get(symbol, date.min) < min(self._last_close(members[symbol]), members[symbol].until)

        found = self._each(
            "fundamentals", members, is_due, lambda each: fundamentals.snapshot(self._yahoo.info(each), table)
        )
        return [
            row | {"symbol": symbol, "date": local_date(members[symbol].calendar, self._at)}
            for symbol, row in found.items()
        ]

    def rates(self, currencies: list[str], start: date) -> Rows:
        """A day's rate is final only once the day is over."""
        newest, today = self._newest("yahoo_fx", "currency"), self._at.date()
        newest = {currency: min(day, self.backfill_from or day) for currency, day in newest.items()}
        are_whole = (
            {each for each in newest if self._reaches("rates", each, start)} - self._in_doubt - self._with_holes()
        )
        starts = {each: newest[each] - timedelta(days=7) if each in are_whole else start for each in currencies}

        def is_due(currency: str) -> bool:
            days = (today - timedelta(days=back) for back in (1, 2, 3))
            return starts[currency] == start or newest[currency] < next(day for day in days if day.weekday() < 5)

        found = self._each("rates", currencies, is_due, lambda each: self._yahoo.history(f"EUR{each}=X", starts[each]))
        for currency in found:
            self.outcomes["rates", currency]["history_from"] = start
        return [
            {"currency": currency, "date": day, "per_eur": bar["close"]}
            for currency, history in found.items()
            for day, bar in history.bars.items()
            if day < today and bar["close"]
        ]

    def _each(
        self,
        kind: str,
        symbols: Collection[str],
        is_due: Callable[[str], bool],
        ask: Callable[[str], T],
        essential: Collection[str] = (),
    ) -> dict[str, T]:
        """Asks for each symbol that is due, and records what came of it. Only essential ones can fail the run."""
        for symbol in symbols:
            blank = {"kind": kind, "symbol": symbol, "is_failing": False, "currency": None}
            self.outcomes[kind, symbol] = dict(self.earlier.get((kind, symbol), blank))
        due = [each for each in sorted(symbols) if self._request.is_forced or is_due(each)]
        if due and not self.has_asked:
            self.has_asked = True
            self._yahoo.require_network()

        found: dict[str, T] = {}
        lost = []
        allowed = max(1, int(self._options.max_failed_share * len(essential))) if len(essential) > 1 else 0
        with closing(ask_all(due, ask, self._options.concurrency)) as answers:
            for done, (symbol, answer) in enumerate(answers, 1):
                if isinstance(answer, YahooError):
                    self.outcomes[kind, symbol] |= {"is_failing": True, "error": str(answer)}
                    log.warning("%s, %s: %s.", symbol, kind, answer)
                    lost += [f"\n  {symbol}: {answer}"] if symbol in essential else []
                else:
                    self.outcomes[kind, symbol] |= {"is_failing": False, "error": None}
                    found[symbol] = answer
                if len(lost) > allowed:
                    listed = "".join(lost[:10])
                    raise TransientError(f"too many symbols failed, of {len(essential)}. Nothing was stored.{listed}")
                if done % 25 == 0 or done == len(due):
                    log.info("Yahoo %s: %d of %d", kind, done, len(due))
        return found

    def _with_holes(self) -> set[str]:
        """Returns the currencies whose stored rates stop for over a week, and go on."""
        steps = (
            "select currency, date, lag(date) over (partition by currency order by date) as before from bronze.yahoo_fx"
        )
        rows = self._request.read(f"select distinct currency from ({steps}) as t where before < date - 7")
        return {each["currency"] for each in rows}

    def _last_close(self, member: _Member) -> date:
        return last_closed_session(member.calendar, self._at - _SETTLING)

    def _is_time_for_whole(self, symbol: str) -> bool:
        last = self.earlier["prices", symbol].get("whole_on") or date.min
        return self._request.is_forced or symbol in self._in_doubt or self._at.date() - last >= _WHOLE_HISTORY_EVERY

    def _reaches(self, kind: str, symbol: str, start: date) -> bool:
        """Tells whether the history that is stored was asked for from that far back."""
        return (self.earlier.get((kind, symbol), {}).get("history_from") or date.max) <= start

    def _newest(self, table: str, column: str) -> dict[str, date]:
        rows = self._request.read(f"select {column}, max(date) as date from bronze.{table} group by {column}")
        return {each[column]: each["date"] for each in rows}

    def _stored_bars(self, condition: str) -> defaultdict[str, dict[date, Bar]]:
        bars: defaultdict[str, dict[date, Bar]] = defaultdict(dict)
        for row in self._request.read(f"select * from bronze.yahoo_prices {condition}"):
            bars[row.pop("symbol")][row.pop("date")] = row
        return bars
