"""include/indices/<key>.yaml: an index's currency, weighting and members."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, ValidationInfo, field_validator, model_validator

from headwater.extensions import Location, Spec, suggest
from headwater.market.exchanges import calendar_names

ALWAYS = date(1900, 1, 1)
FOREVER = date(9999, 12, 31)
_WEEK = 7

Symbol = Annotated[str, Field(min_length=1, pattern=r"^[^\s,]+$"), AfterValidator(str.upper)]


class Shares(Spec):
    count: PositiveFloat
    day: date | None = Field(None, alias="date")
    """On which the count was right, so that it can follow later splits and rights issues."""

    @model_validator(mode="before")
    @classmethod
    def _from_count_alone(cls, value: Any) -> Any:
        return {"count": value} if isinstance(value, str) else value


class Listed(Spec):
    symbol: Symbol

    @model_validator(mode="before")
    @classmethod
    def _from_symbol_alone(cls, value: Any) -> Any:
        return {"symbol": value} if isinstance(value, str) else value


class Benchmark(Listed):
    yahoo: bool = True


class Member(Listed):
    from_date: date = Field(ALWAYS, alias="from")
    until_date: date = Field(FOREVER, alias="until")
    calendar: str | None = None
    currency: str | None = Field(None, pattern="^([A-Z]{3}|GBp|ZAc)$")
    weight: PositiveFloat | None = None
    shares: Shares | None = None
    float_factor: float | None = Field(None, alias="float", gt=0, le=1)

    @field_validator("calendar")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        if name is not None and name not in calendar_names():
            raise ValueError(f"unknown calendar '{name}'.{suggest(name, calendar_names())}")
        return name

    @model_validator(mode="after")
    def _starts_before_it_ends(self) -> Self:
        if self.from_date > self.until_date:
            raise ValueError(f"{self.symbol} leaves on {self.until_date}, before it joins on {self.from_date}.")
        return self


class Base(Spec):
    day: date = Field(alias="date")
    level: PositiveFloat = 100


class Definition(Spec):
    name: str = Field(min_length=1)
    currency: str = Field(pattern="^[A-Z]{3}$")
    weighting: Literal["float_cap", "cap", "price", "equal", "custom"] = "float_cap"
    rebalance: Literal["daily", "monthly", "quarterly"] | None = None
    benchmark: Benchmark | None = None
    base: Base | None = None
    yahoo: bool = True
    simulated: bool = False
    example: bool = False
    """It came with the project. `status` does not mention it for as long as it has no prices."""
    members: list[Member] = Field(min_length=1)
    cap: float | None = Field(None, gt=0, le=1)

    def mistakes(self) -> Iterator[tuple[Location, str]]:
        """A setting that the weighting would pass over is a mistake."""
        if self.rebalance and self.weighting not in ("equal", "custom"):
            yield ("rebalance",), f"rebalance is for equal and custom weights, and these are {self.weighting}."
        if last_day := _before_a_pause(self.members, self.base):
            yield ("members",), f"the index has no members after {last_day}, and later has again. Make two of it."
        for position, member in enumerate(self.members):
            place = ("members", position)
            if self.weighting == "custom" and member.weight is None:
                yield place, f"give {member.symbol} a weight, like {{symbol: {member.symbol}, weight: 0.25}}."
            if self.weighting != "custom" and member.weight is not None:
                yield place, "a member's weight needs `weighting: custom`."
            if member.shares and self.weighting not in ("cap", "float_cap"):
                yield place, "a member's shares need `weighting: cap` or `float_cap`."
            if member.float_factor and self.weighting != "float_cap":
                yield place, "a member's float needs `weighting: float_cap`."

    @field_validator("members")
    @classmethod
    def _count_once(cls, members: list[Member]) -> list[Member]:
        for one, later in pairwise(sorted(members, key=lambda each: (each.symbol, each.from_date))):
            if one.symbol == later.symbol and later.from_date <= one.until_date:
                raise ValueError(f"{one.symbol} is listed twice for the same days. Keep one, or set from and until.")
        return members

    @field_validator("cap")
    @classmethod
    def _can_be_met(cls, cap: float | None, info: ValidationInfo) -> float | None:
        if cap and "members" in info.data:
            fewest = _fewest_members(info.data["members"], info.data.get("base"))
            if fewest * cap < 1 - 1e-9:
                raise ValueError(f"{fewest} members cannot each weigh at most {cap:g}. Raise the cap, or add members.")
        return cap


def _before_a_pause(members: list[Member], base: Base | None) -> date | None:
    """Returns the last day before over a week without members, across which no return can be taken."""
    start = base.day if base else ALWAYS
    first, *later = sorted(members, key=lambda each: each.from_date)
    reach = first.until_date
    for member in later:
        days_between = (member.from_date - reach).days
        if reach >= start and days_between > _WEEK:
            return reach
        reach = max(member.until_date, reach)
    return None


def _fewest_members(members: list[Member], base: Base | None) -> int:
    """Among the days from the base date on which the index has any."""
    start = base.day if base else ALWAYS
    changes: Counter[date] = Counter()
    for member in members:
        changes[max(member.from_date, start)] += 1
        if member.until_date < FOREVER:
            changes[max(member.until_date + timedelta(days=1), start)] -= 1
    return min(filter(None, accumulate(changes[day] for day in sorted(changes))), default=len(members))


class Jump(Spec):
    symbol: Symbol
    day: date = Field(alias="date")


class Accepted(Spec):
    """_accepted.yaml: the suspect jumps that someone has looked at, and found real."""

    jumps: list[Jump] | None = None
