"""A value of every type, with the ones that engines tend to bend."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa

from headwater.engines.interface import arrow_schema

COLUMNS = {
    "code": "text",
    "day": "date",
    "Note": "text",
    "quantity": "integer",
    "ratio": "double",
    "amount": "decimal(18,2)",
    "is_open": "boolean",
    "seen_at": "timestamp",
}
_AT = datetime.fromisoformat("2024-02-29 23:59:59.123456")
ROWS = [
    ("GBP", date(1900, 1, 1), "東京 🙂 Société", 2**53 + 1, 0.1 + 0.2, Decimal("249.90"), True, _AT),
    ("GBp", date(1900, 1, 1), "'; drop table x -- %s ? \\N \" \t\n", -1, -1.2345678901234567e-200,
     Decimal("-0.01"), False, _AT),
    ("gbp", date(9999, 12, 31), None, None, None, None, None, None),
    ("é", date(2024, 2, 29), "\\\n" + "x" * 9000, 0, 4306603081728.0, Decimal("1234567890123456.78"), True, _AT),
]  # fmt: skip


def as_arrow(rows, columns=COLUMNS):
    return pa.Table.from_pylist(as_records(rows, columns), arrow_schema(columns))


def as_records(rows, columns=COLUMNS):
    return [dict(zip(columns, row, strict=True)) for row in rows]
