"""Prints the demo's factsheets side by side, from the served documents."""

from rich import box
from rich.table import Column, Table

from headwater.cli.output.printing import out, text
from headwater.serve.store import Document

_FIGURES = (
    ("As of", "as_of", ""),
    ("Currency", "currency", ""),
    ("Level", "level", ",.2f"),
    ("With dividends", "gross_level", ",.2f"),
    ("Day", "daily_return", "+.2%"),
    ("Year to date", "return_ytd", "+.2%"),
    ("Volatility", "volatility_30d", ".1%"),
    ("Worst drawdown", "max_drawdown", ".1%"),
    ("Forward P/E", "forward_pe", ".1f"),
    ("Dividend yield", "dividend_yield", ".2%"),
    ("Members", "member_count", ""),
)
_LEADERS = (
    ("Top member", "top_ten", "symbol"),
    ("Top sector", "sector_weights", "sector"),
    ("Top country", "country_weights", "country"),
)


def print_factsheets(factsheets: list[Document]) -> None:
    columns = (Column(text(each["name"]), justify="right") for each in factsheets)
    table = Table("", *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for label, field, style in _FIGURES:
        table.add_row(
            label,
            *(text("" if each.get(field) is None else format(each[field], style)) for each in factsheets),
        )
    for label, field, name in _LEADERS:
        leaders = [each[field][0] for each in factsheets]
        table.add_row(label, *(text(f"{leader[name]} {leader['weight']:.0%}") for leader in leaders))
    out.print("", table)
