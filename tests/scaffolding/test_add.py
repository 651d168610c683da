"""`headwater add` writes a source and a model that load the file as it is."""

import sqlite3
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal
from io import BytesIO

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headwater.errors import UsageError
from headwater.scaffolding import column_types
from headwater.scaffolding.adding import add_database_table, add_file


@pytest.fixture
def empty(shop):
    shop.remove("include")
    return shop


def add(shop, file):
    add_file(shop.project, shop.services, file)
    shop.run()


@pytest.mark.parametrize(
    ("values", "kind", "has_comment"),
    [
        ("10001|02134", "text", True),
        ("1|-2|NA", "integer", False),
        ("12345678901234567890", "text", True),
        ("+4930123456", "text", True),
        ("008.45|250.01", "text", True),
        ("12E3", "text", True),
        ("01/31/65", "date", True),
        ("1|2|3|x1", "text", True),
        ("1.50|20.00", "decimal(18,2)", True),
        ("$1,200|$3.5", "decimal(18,2)", True),
        ("1\N{NO-BREAK SPACE}234,50|(3,10)", "decimal(18,2)", True),
        ("0.5|1e-3", "double", True),
        ("1.1|1.2|1.10", "text", True),
        ("1.2.3|1.10.0", "text", True),
        ("2024-01-31|2024-02-01", "date", False),
        ("2024-01-31|2024-02-01T10:00:00", "timestamp", False),
        ("01/02/2024", "date", True),
        ("2024-02-30", "text", True),
        ("Yes|no", "boolean", False),
        ('[1]|{"a": 2}', "json", False),
        ("NO|SE|NA", "text", False),
    ],
)
def test_a_type_is_proposed_only_if_every_value_fits_it(values, kind, has_comment):
    column = column_types.from_texts(pa.array(values.split("|")), is_point_usual=True).column
    assert (column.type, bool(column.comment)) == (kind, has_comment)


def test_a_later_leading_zero_in_a_column_that_was_taken_for_integers_is_rejected_with_its_cause(empty):
    add(empty, empty.drop("stores/a.csv", "id,area\n1,90210\n"))
    empty.drop("stores/b.csv", "id,area\n2,02134\n" + "".join(f"{each},0\n" for each in range(3, 30)))
    empty.attempt()
    [(reason,)] = empty.rows("select reason from quarantine.stores")
    assert ("area starts with 0" in reason, empty.rows("select * from silver.stores where id = 2")) == (True, [])


def test_a_german_export_with_a_title_keeps_its_last_rows_postcode(empty):
    rows = "".join(f"{number};10115;1.234,50;31.01.2024;a, b\n" for number in range(1, 3000))
    text = f"Stand heute\n\nOrder ID;PLZ;Betrag (€);Datum;group\n{rows}3000;02134;0,10;01.02.2024;\n"
    done = empty.command("add", str(empty.drop("orders/2024/januar.csv", text.encode())))
    assert "plz: As numbers, these would lose their leading zeros" in done.stderr
    empty.drop("orders/2024/februar.csv", "Order ID;PLZ;Betrag (€);Datum;group\n1;1;1.000;02.03.2024;\n".encode())
    empty.run()
    assert empty.rows("select * from silver.orders where order_id in (1, 3000) order by 1") == [
        (1, "1", 1000, date(2024, 3, 2), None),
        (3000, "02134", Decimal("0.10"), date(2024, 2, 1), None),
    ]


def test_no_column_and_no_row_is_lost_to_an_odd_header_and_a_later_code_keeps_its_zero(empty):
    text = "id,amount,amount.1,zip,us,de,\n1,2,3,90210,01/31/2024,02/03/2024,a\n2,2,3,10001,02/03/2024,31/01/2024,b\n"
    add(empty, empty.drop("crm/orders_2/2024/a.csv", text))
    empty.drop("crm/orders_2/b.csv", text.replace("90210", "02134"))
    empty.run()
    assert empty.rows("select * from silver.orders_2 order by 1") == [
        (1, 2, 3, "02134", date(2024, 1, 31), "02/03/2024"),
        (2, 2, 3, "10001", date(2024, 2, 3), "31/01/2024"),
    ]


def test_a_key_that_may_be_unique_by_chance_lets_no_later_file_overwrite_a_row(empty):
    add(empty, empty.drop("visits/monday.csv", "customer_id,minutes\n1,5\n2,5\n"))
    empty.drop("visits/tuesday.csv", "customer_id,minutes\n1,7\n")
    assert "the key is unique" in str(empty.attempt()["transform_visits_silver", "visits"])
    assert empty.rows("select sum(minutes) from bronze.visits") == [(17,)]


def test_a_typed_file_keeps_its_types_and_one_from_elsewhere_is_copied_to_the_inbox(empty):
    rows = pa.table({"zip": ["1", "1"], "at": [datetime(2024, 1, 31)] * 2, "buyer": [{"tags": [1]}] * 2})  # noqa: DTZ001
    pq.write_table(rows, empty.root / "Clicks 2024-01.parquet")
    add(empty, empty.root / "Clicks 2024-01.parquet")
    assert empty.rows("select zip, buyer_tags, _line from silver.clicks order by 3") == [
        ("1", "[1]", 1),
        ("1", "[1]", 2),
    ]
    with pytest.raises(UsageError, match=r"already has bronze\.clicks"):
        add(empty, empty.root / "Clicks 2024-01.parquet")


def test_a_workbook_json_and_a_seed_are_added(empty):
    book, content = openpyxl.Workbook(), BytesIO()
    book.active.append(["Read me"])
    for row in (["Staff"], ["id", "Since"], [1, date(2024, 1, 31)], [2, date(2024, 2, 1)]):
        (book["People"] if "People" in book else book.create_sheet("People")).append(row)
    book.save(content)
    add(empty, empty.drop("staff/staff.xlsx", content.getvalue()))
    add(empty, empty.drop("events/a.json", '{"data": [{"id": 7, "user": {"zipCode": "02134"}}]}'))
    add(empty, empty.write("include/seeds/rates.csv", "code,rate\nNO,0.25\n"))
    found = [empty.rows(f"select * from silver.{name} order by 1")[0] for name in ("staff", "events", "rates")]
    assert found == [(1, date(2024, 1, 31)), (7, "02134"), ("NO", Decimal("0.25"))]


def test_a_field_that_is_an_object_in_only_some_rows_keeps_its_other_values(empty):
    add(empty, empty.drop("items/a.jsonl", '{"id": 1, "price": {"amount": 5}}\n{"id": 2, "price": 30}\n'))
    assert empty.rows("select price, price_amount from silver.items order by id") == [('{"amount":5}', 5), ("30", None)]


def test_a_databases_table_is_mirrored_by_its_primary_key(empty, monkeypatch):
    with closing(sqlite3.connect(empty.root / "app.db")) as database, database:
        database.execute('create table Lines ("OrderId" int, n int, price decimal(8, 2), primary key ("OrderId", n))')
        database.execute("insert into Lines values (1, 1, 2.5), (1, 2, 3)")
    monkeypatch.setenv("AIRFLOW_CONN_APP", '{"conn_type": "sqlite", "host": "app.db"}')
    add_database_table(empty.project, empty.services, "app", "Lines", name=None, domain="shop")
    empty.is_offline = False
    empty.run()
    assert empty.project.key_of("silver.lines") == ["order_id", "n"]
    assert empty.rows("select * from silver.lines order by n") == [(1, 1, Decimal("2.50")), (1, 2, 3)]
