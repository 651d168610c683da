"""include/indices/_actions.yaml: what has happened to a company that its prices do not say."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from headwater.extensions import Location, Spec
from headwater.market.definitions import Definition, Member, Symbol
from headwater.market.exchanges import exchange_of

Mistakes = Iterator[tuple[Location, str]]
NewSymbols = Mapping[str, str]
"""For each ticker that was given up, the one that its company has today."""


class Action(Spec):
    """Its date is the first day of trading without the entitlement, and its amounts are as quoted on that day."""

    symbol: Symbol
    day: date = Field(alias="date")


class SpecialDividend(Action):
    amount: NonNegativeFloat


class Offer(Action):
    """An offer of `ratio` more shares for each one held, at that price."""

    ratio: PositiveFloat
    price: PositiveFloat


class TickerChange(Action):
    to: Symbol


class Actions(Spec):
    special_dividends: list[SpecialDividend] = Field(default_factory=list)
    spin_offs: list[Offer] = Field(default_factory=list)
    rights_issues: list[Offer] = Field(default_factory=list)
    ticker_changes: list[TickerChange] = Field(default_factory=list)

    @field_validator("*", mode="before")
    @classmethod
    def _may_be_empty(cls, listed: Any) -> Any:
        return [] if listed is None else listed

    def mistakes(self) -> Mistakes:
        yield from self._ticker_mistakes()
        new_symbols = self.new_symbols()
        for kind in ("special_dividends", "spin_offs", "rights_issues"):
            seen = set()
            for position, action in enumerate(getattr(self, kind)):
                # A company can spin off two others at once.
                price = action.price if kind == "spin_offs" else None
                identity = (new_symbols.get(action.symbol, action.symbol), action.day, price)
                if identity in seen:
                    yield (kind, position), f"{action.symbol} is listed twice for {action.day}. Keep one."
                seen.add(identity)

    def _ticker_mistakes(self) -> Mistakes:
        given_up: set[str] = set()
        for position, change in sorted(enumerate(self.ticker_changes), key=lambda each: each[1].day):
            place = ("ticker_changes", position)
            if change.symbol in given_up:
                yield place, f"{change.symbol} has changed its ticker already. Keep one of the two."
            given_up.add(change.symbol)
            if change.to in given_up:
                yield place, f"{change.to} was given up, so its prices would be those of two histories. Use another."
            elif exchange_of(change.symbol) != exchange_of(change.to):
                yield place, f"{change.to} is on another exchange. List it as a new member, with `from`."

    def new_symbols(self, by: date = date.max) -> NewSymbols:
        found: dict[str, str] = {}
        for change in sorted(self.ticker_changes, key=lambda each: each.day, reverse=True):
            if change.day <= by:
                found[change.symbol] = found.get(change.to, change.to)
        return found

    def by_day(self) -> list[dict[str, Any]]:
        """Returns one row for each symbol and day with a payout or an offer, under today's ticker."""
        new_symbols = self.new_symbols()
        days: defaultdict[tuple[str, date], dict[str, float]] = defaultdict(dict)

        def row_of(action: Action) -> dict[str, float]:
            return days[new_symbols.get(action.symbol, action.symbol), action.day]

        for dividend in self.special_dividends:
            row_of(dividend)["special_dividend"] = dividend.amount
        for spin_off in self.spin_offs:
            row = row_of(spin_off)
            row["spun_off_value"] = row.get("spun_off_value", 0) + spin_off.ratio * spin_off.price
        for rights in self.rights_issues:
            row_of(rights).update(rights_ratio=rights.ratio, rights_price=rights.price)
        return [{"symbol": symbol, "date": day, **row} for (symbol, day), row in days.items()]


def under_new_symbols(index: Definition, new_symbols: NewSymbols) -> Definition:
    """A definition may list the old ticker, the new one, or both. Where they overlap, that is one spell."""
    spells: defaultdict[str, list[Member]] = defaultdict(list)
    for member in sorted(index.members, key=lambda each: each.from_date):
        symbol = new_symbols.get(member.symbol, member.symbol)
        earlier = spells[symbol]
        if earlier and member.from_date <= earlier[-1].until_date:
            earlier[-1] = earlier[-1].model_copy(update={"until_date": max(member.until_date, earlier[-1].until_date)})
        else:
            earlier.append(member.model_copy(update={"symbol": symbol}))
    return index.model_copy(update={"members": [member for each in spells.values() for member in each]})
