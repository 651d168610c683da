"""A seeded, invented stock market, written as the files a user would drop in the inbox."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headwater.market.exchanges import exchange_of, open_days

Series = NDArray[np.floating[Any]]
Row = dict[str, Any]


@dataclass(frozen=True)
class Size:
    indices: int = 3
    members: int = 50
    years: int = 5
    last_day: date = date(2026, 11, 30)
    seed: int = 7


@dataclass(frozen=True)
class _Region:
    name: str
    currency: str
    cap: float | None
    countries: dict[str, str]
    """By suffix."""


_REGIONS = (
    _Region(
        "Europe",
        "EUR",
        0.1,
        {".DE": "Germany", ".PA": "France", ".AS": "Netherlands", ".L": "United Kingdom"},
    ),
    _Region("USA", "USD", None, {"": "United States"}),
    _Region("Asia", "USD", None, {".T": "Japan", ".AX": "Australia", ".HK": "Hong Kong"}),
)
_PER_EUR = {"USD": 1.13, "GBP": 0.85, "JPY": 130.0, "AUD": 1.58, "HKD": 8.8}
_TRADES = {
    "Technology": "Systems",
    "Financial Services": "Bank",
    "Healthcare": "Pharma",
    "Industrials": "Works",
    "Consumer Cyclical": "Motors",
    "Consumer Defensive": "Foods",
    "Energy": "Energy",
    "Utilities": "Power",
}
_SYLLABLES = ("quel", "vor", "zim", "thal", "brux", "ond", "yev", "plin", "korv", "ush", "dwen", "isk")
_QUARTER = 63


@dataclass(frozen=True)
class _Company:
    symbol: str
    name: str
    sector: str
    country: str
    days: list[date]
    closes: Series
    """As traded on each day, and quoted as its exchange quotes: pence in London."""
    shares: Series
    splits: Series
    dividend_yield: float


def write_market(inbox: Path, indices: Path, size: Size) -> None:
    rng = np.random.default_rng(size.seed)
    first_day = size.last_day - timedelta(days=round(365.25 * size.years))
    day_count = (size.last_day - first_day).days + 1
    _write_csv(inbox / "fx/simulated.csv", _rates(rng, first_day, size.last_day))

    indices.mkdir(parents=True, exist_ok=True)
    for position in range(size.indices):
        region = _REGIONS[position % len(_REGIONS)]
        name = f"{region.name} {size.members}" + (f" {position + 1}" if position >= len(_REGIONS) else "")
        key = f"sim_{name.lower().replace(' ', '_')}"
        market = np.cumsum(rng.normal(0.00025, 0.0075, day_count))
        # The one company too many replaces another half way through.
        numbers = range(position * (size.members + 1), (position + 1) * (size.members + 1))
        companies = [_company(rng, number, region, market, first_day, size.last_day) for number in numbers]
        definition = _definition(name, region, companies, first_day + timedelta(days=day_count // 2))
        (indices / f"{key}.yaml").write_text(definition, encoding="utf-8")

        bars = (bar for at, each in enumerate(companies) for bar in _bars(rng, each, has_bad_row=at == 1))
        _write_csv(inbox / f"prices/{key}.csv", bars)
        _write_csv(
            inbox / f"fundamentals/{key}.csv",
            (row for each in companies for row in _snapshots(rng, each, size)),
        )


def _rates(rng: np.random.Generator, first: date, last: date) -> Iterator[Row]:
    rates = np.array(list(_PER_EUR.values()))
    for day, is_open in open_days("XPAR", first - timedelta(days=7), last).items():
        if is_open:
            rates = rates * np.exp(rng.normal(0, 0.003, len(rates)))
            yield {"Date": day, **dict(zip(_PER_EUR, rates.round(4).tolist(), strict=True))}


def _company(
    rng: np.random.Generator, number: int, region: _Region, market: Series, first: date, last: date
) -> _Company:
    suffix, country = list(region.countries.items())[number % len(region.countries)]
    sector, trade = list(_TRADES.items())[rng.integers(len(_TRADES))]
    symbol = f"SIM{number + 1:03}{suffix}"
    exchange = exchange_of(symbol)
    days = [day for day, is_open in open_days(exchange.calendar, first, last).items() if is_open]

    own = np.cumsum(rng.normal(0, rng.uniform(0.007, 0.016), len(days)))
    growth = np.exp(rng.uniform(0.6, 1.3) * market[[(day - first).days for day in days]] + own)
    price_in_eur = rng.uniform(20, 250)
    per_eur = _PER_EUR.get((exchange.currency or "").upper(), 1) * (100 if exchange.currency == "GBp" else 1)
    splits = np.zeros(len(days))
    if number % 12 == 5:
        splits[rng.integers(1, len(days))] = rng.choice([2, 4, 10])
    multiple = np.cumprod(np.where(splits > 0, splits, 1))
    return _Company(
        symbol=symbol,
        name=f"{''.join(rng.choice(_SYLLABLES, 3, replace=False)).title()} {trade}",
        sector=sector,
        country=country,
        days=days,
        closes=price_in_eur * per_eur * growth / multiple,
        shares=rng.lognormal(np.log(6e10), 0.7) / price_in_eur * multiple,
        splits=splits,
        dividend_yield=max(0.0, rng.normal(0.022, 0.015)),
    )


def _bars(rng: np.random.Generator, company: _Company, *, has_bad_row: bool) -> Iterator[Row]:
    count = len(company.days)
    opens = company.closes * np.exp(rng.normal(0, 0.005, count))
    spread = np.exp(np.abs(rng.normal(0, 0.005, count)))
    is_ex_date = np.arange(count) % _QUARTER == rng.integers(_QUARTER)
    columns = {
        "Open": opens,
        "High": np.maximum(opens, company.closes) * spread,
        "Low": np.minimum(opens, company.closes) / spread,
        "Close": company.closes,
        "Volume": (company.shares * rng.uniform(0.001, 0.005, count)).round(),
        "Dividends": is_ex_date * company.closes * company.dividend_yield / 4,
        "Stock Splits": company.splits,
    }
    is_gap = (rng.random(count) < 0.0005) & (company.splits == 0)
    is_gap[[0, -1]] = False
    for at, values in enumerate(np.column_stack(list(columns.values())).round(4).tolist()):
        bar = {"Symbol": company.symbol, "Date": company.days[at], **dict(zip(columns, values, strict=True))}
        if has_bad_row and at == count // 3 and not bar["Stock Splits"]:
            yield bar | {"Close": -1}
        elif not is_gap[at]:
            yield bar


def _snapshots(rng: np.random.Generator, company: _Company, size: Size) -> Iterator[Row]:
    """Makes one snapshot a quarter, on the same dates for every company."""
    currency = exchange_of(company.symbol).currency or ""
    pe, margin, leverage, free_float = rng.lognormal(2.85, 0.35), *rng.uniform((0.05, 5, 0.6), (0.35, 240, 1))
    risks = {
        f"{name}Risk": rng.integers(1, 11)
        for name in ("overall", "audit", "board", "compensation", "shareHolderRights")
    }
    for quarters_ago in reversed(range(size.years * 4)):
        day = size.last_day - timedelta(days=91 * quarters_ago)
        at = int(np.searchsorted(np.array(company.days), np.array(day), side="right")) - 1
        price, shares = company.closes[at], company.shares[at]
        year = (company.closes * company.shares / shares)[max(0, at - 252) : at + 1]
        market_cap = price * shares / (100 if currency == "GBp" else 1)
        figures = {
            "currentPrice": price,
            "marketCap": market_cap,
            "floatShares": shares * free_float,
            "forwardPE": pe * rng.lognormal(0, 0.1),
            "priceToBook": pe * margin * rng.lognormal(0, 0.2),
            "enterpriseToEbitda": pe * 0.7 * rng.lognormal(0, 0.2),
            "dividendYield": company.dividend_yield * 100,
            "52WeekChange": price / year[0] - 1,
            "SandP52WeekChange": 0.08,
            "fiftyDayAverage": year[-50:].mean(),
            "twoHundredDayAverage": year[-200:].mean(),
            "fiftyTwoWeekHigh": year.max(),
            "targetMedianPrice": price * rng.uniform(0.9, 1.3),
            "recommendationMean": rng.uniform(1.3, 3.2),
            "grossMargins": margin + rng.uniform(0.15, 0.35),
            "operatingMargins": margin,
            "returnOnEquity": margin * rng.uniform(0.6, 1.4),
            "revenueGrowth": rng.normal(0.05, 0.07),
            "earningsGrowth": rng.normal(0.07, 0.2),
            "debtToEquity": leverage,
            "currentRatio": rng.uniform(0.8, 2.6),
            "freeCashflow": market_cap * rng.normal(0.04, 0.025),
        }
        yield {
            "symbol": company.symbol,
            "date": day,
            "longName": company.name,
            "sector": company.sector,
            "country": company.country,
            "currency": currency,
            "financialCurrency": currency.upper(),
            "mostRecentQuarter": date(day.year, day.month - (day.month - 1) % 3, 1) - timedelta(days=1),
            **{name: round(float(value), 4) for name, value in figures.items()},
            **risks,
        }


def _definition(name: str, region: _Region, companies: list[_Company], change: date) -> str:
    leaver, *stayers, joiner = (each.symbol for each in companies)
    lines = [
        f"name: Simulated {name}",
        "simulated: true",
        f"currency: {region.currency}",
        *([f"cap: {region.cap}"] if region.cap and region.cap * (len(companies) - 1) >= 1 else []),
        "members:",
        f"  - {{symbol: {leaver}, until: {change - timedelta(days=1)}}}",
        f"  - {{symbol: {joiner}, from: {change}}}",
        *(f"  - {symbol}" for symbol in stayers),
    ]
    return "\n".join(lines) + "\n"


def _write_csv(path: Path, rows: Iterable[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for position, row in enumerate(rows):
            if position == 0:
                writer.writerow(row)
            writer.writerow(row.values())
