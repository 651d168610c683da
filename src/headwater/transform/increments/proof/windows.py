"""Which other rows of its partition a window function reads."""

from math import inf

from sqlglot import exp

from headwater.transform.increments.proof.bounds import ANY, Span, days_in
from headwater.transform.increments.proof.terms import as_term, count_in

_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank)
_READ_ALL_ROWS = (exp.Ntile, exp.PercentRank, exp.CumeDist)


def function_of(window: exp.Window) -> exp.Expr:
    function: exp.Expr = window.this
    while isinstance(function, exp.IgnoreNulls | exp.RespectNulls | exp.Filter):
        function = function.this
    return function


def _first_in_order(window: exp.Window) -> exp.Expr | None:
    order = window.args.get("order")
    return order.expressions[0] if order else None


def ordered_by(window: exp.Window) -> exp.Expr | None:
    """Returns the term that the window is ordered by first, taken as a date."""
    first = _first_in_order(window)
    return as_term(first, is_date=True)[0] if first else None


def days_read(window: exp.Window) -> Span:
    """Returns how far the rows that it reads can be from its own row, if it is ordered by a date."""
    first = _first_in_order(window)
    if first is None or window.alias:
        return ANY
    along = _reach_in_its_order(window)
    return along.reversed() if first.args.get("desc") else along


def _reach_in_its_order(window: exp.Window) -> Span:
    function, frame = function_of(window), window.args.get("spec")
    if isinstance(function, (exp.Lag, exp.Lead, *_RANKS)):
        # With an `order by` among its arguments, such a function goes by that, and by its frame.
        if window.this.find(exp.Order) or function.expressions or _offset(function) is None:
            return ANY
        return Span(0, inf) if isinstance(function, exp.Lead) else Span(-inf, 0)
    if isinstance(function, _READ_ALL_ROWS) or not isinstance(function, exp.AggFunc):  # `fill` takes from both sides
        return ANY
    if frame is None:
        return Span(-inf, 0)
    return Span(-_days_to(frame, "start", "preceding"), _days_to(frame, "end", "following"))


def _offset(function: exp.Expr) -> int | None:
    return count_in(function.args["offset"]) if function.args.get("offset") else 1


def _days_to(frame: exp.WindowSpec, end: str, side: str) -> float:
    """Returns how far one end of the frame can lie to that side."""
    if frame.text(f"{end}_side").lower() != side:
        return 0
    distance = frame.args[end]
    is_in_days = frame.text("kind").lower() == "range" and isinstance(distance, exp.Expr)
    return length.high if is_in_days and (length := days_in(distance)) else inf


def rows_back(window: exp.Window) -> int | None:
    """Returns how many earlier rows it reads at most, if it runs from earlier to later and has such a limit."""
    function, frame, first = function_of(window), window.args.get("spec"), _first_in_order(window)
    if first is None or first.args.get("desc") or days_read(window) != Span(-inf, 0):
        return None
    if isinstance(function, exp.Lag):
        return None if window.this.find(exp.IgnoreNulls) else _offset(function)
    if isinstance(function, _RANKS) or frame is None or frame.text("kind").lower() != "rows":
        return None
    return count_in(frame.args.get("start"))
