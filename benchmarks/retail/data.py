"""The shop's history and its new days, as Parquet files. Every value is a hash of its row's number."""

from dataclasses import dataclass
from pathlib import Path

from headwater.engines.duckdb.engine import connect

_ORDERS_A_DAY, _LINES_AN_ORDER, _PRODUCTS, _OLD_ROWS = 1200, 4, 2000, 20


@dataclass(frozen=True)
class Shop:
    """A smaller shop has had fewer days and customers. Its days are as large."""

    inbox: Path
    line_count: int
    days_corrected: int | None = None
    """How old a corrected order can be. By default it can be of any age. With 0, no row is corrected."""

    @property
    def _order_count(self) -> int:
        return self.line_count // _LINES_AN_ORDER

    def write_history(self) -> None:
        orders = f"range({self._order_count})"
        self._write(
            0,
            customers=self._customers(f"range({self._order_count // 10})"),
            products=f"select range as product_id, 'Category ' || range % 25 as category, "
            f"(1 + hash(range) % 500 / 100)::decimal(10,2) as cost from range({_PRODUCTS})",
            orders=self._orders(orders),
            order_lines=self._lines(f"range({self.line_count})"),
        )

    def write_day(self, day: int) -> None:
        """Writes a day's new orders, and edits of old orders, old lines and customers."""
        first = self._order_count + (day - 1) * _ORDERS_A_DAY
        last = first + _ORDERS_A_DAY

        def old(count: int, a_day: int = 0) -> str:
            span = (self.days_corrected or 0) * a_day or count
            number = f"{count - span} + hash(range, {day}, {count}) % {span}"
            row_count = 0 if self.days_corrected == 0 else _OLD_ROWS
            return f"(select distinct ({number})::bigint as range from range({row_count}))"

        new_lines = f"range({first * _LINES_AN_ORDER}, {last * _LINES_AN_ORDER})"
        old_orders = old(self._order_count, _ORDERS_A_DAY)
        old_lines = old(self.line_count, _ORDERS_A_DAY * _LINES_AN_ORDER)
        self._write(
            day,
            customers=self._customers(old(self._order_count // 10), day),
            orders=f"{self._orders(f'range({first}, {last})')} union all {self._orders(old_orders, day)}",
            order_lines=f"{self._lines(new_lines)} union all {self._lines(old_lines, day)}",
        )

    def _customers(self, numbers: str, day: int = 0) -> str:
        return f"""
            select
                range as customer_id, ' Customer ' || range as name,
                ['de', 'fr', 'nl', 'pl', 'se'][1 + range % 5] as country, 'Segment ' || (range + {day}) % 7 as segment
            from {numbers}"""

    def _orders(self, numbers: str, day: int = 0) -> str:
        edited = "case when range % 2 = 0 then 'cancelled' else 'returned' end"
        status = edited if day else "case when hash(range, 2) % 50 = 0 then 'cancelled' else 'paid' end"
        return f"""
            select
                range as order_id, (hash(range) % {self._order_count // 10})::bigint as customer_id,
                timestamp '2026-12-01' + to_seconds((range - {self._order_count}) * 86400 // {_ORDERS_A_DAY})
                    as ordered_at,
                {status} as status
            from {numbers}"""

    def _lines(self, numbers: str, day: int = 0) -> str:
        return f"""
            select
                range // {_LINES_AN_ORDER} as order_id, range % {_LINES_AN_ORDER} as line,
                (hash(range, 3) % {_PRODUCTS})::bigint as product_id,
                (1 + hash(range, 4) % 5 + {day})::bigint as quantity,
                (5 + hash(range, 5) % 9000 / 100)::decimal(10,2) as price
            from {numbers}"""

    def _write(self, day: int, **selects: str) -> None:
        with connect() as db:
            for table, select in selects.items():
                (self.inbox / table).mkdir(parents=True, exist_ok=True)
                db.sql(select).write_parquet(str(self.inbox / table / f"{table}_{day}.parquet"))
