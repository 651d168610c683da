"""`headwater diff --against`"""

import json
import sqlite3
from contextlib import closing

import pytest

from headwater.errors import UsageError
from headwater.reports.comparing import compare

pytestmark = pytest.mark.long


@pytest.fixture
def old(stocked, monkeypatch):
    with closing(sqlite3.connect(stocked.root / "old.db")) as db:
        db.executescript("""
            create table items (ITEM, Shop, price, more);
            insert into items values ('apple', 'north', 1.5, 0), ('pear', 'north', '2', 0), ('plum', 'south', 3, 0);
        """)
    monkeypatch.setenv("AIRFLOW_CONN_OLD", json.dumps({"conn_type": "sqlite", "host": "old.db"}))
    return stocked


def differences(shop, table, query, ignored=()):
    return compare(shop.project, shop.services, table, "old", other_table=None, query=query, ignored=ignored)[1]


def test_it_exits_with_0_only_when_they_agree(old):
    same = old.command("diff", "bronze.items", "--against", "old", "--table", "items")
    assert (same.returncode, "0 added, 0 changed, 0 removed" in same.stderr) == (0, True)
    query = "select * from items where item <> 'pear'"
    other = old.command("diff", "gold.items", "--against", "old", "--query", query, "--format", "csv")
    assert (other.returncode, other.stdout.split()) == (1, ["_change,item,shop,price", "added,pear,north,2.0"])


def test_rows_are_paired_by_key_and_a_repeat_or_a_missing_key_shows(old):
    query = """
        select item, shop, case item when 'apple' then 1.6 else price + 1e-13 end as price from items
        union all values ('plum', 'south', 3), (null, 'west', 1)
    """
    assert [row[:2] for row in differences(old, "gold.items", query)] == [
        ("was", "apple"),
        ("now", "apple"),
        ("removed", "plum"),
        ("removed", None),
    ]


@pytest.mark.parametrize(
    ("count", "date", "agrees"),
    [
        ("1.0", "'2024-01-31 00:00:00'", True),
        ("'01'", "'2024-01-31'", True),
        ("1.4", "'2024-01-31'", False),
        ("null", "'2024-01-31'", False),
        ("'one'", "'2024-01-31'", False),
        ("1", "'2024-01-31 17:30'", False),
    ],
)
def test_no_value_is_rounded_into_agreement(old, count, date, agrees):
    query = f"select 'south' as shop, {count} as item_count, {date} as date union all values ('north', 2, '2024-01-31')"
    assert (differences(old, "marts.fronts", query, ["total"]) == []) == agrees


@pytest.mark.parametrize(("time", "agrees"), [("10:00:00+02:00", True), ("08:00", True), ("08:00:00-09:00", False)])
def test_a_time_with_an_offset_is_moved_to_utc(old, time, agrees):
    old.write("include/sql/shop/gold/times.sql", "/* key: [seen] */ select timestamp '2024-01-02 08:00:00' as seen")
    old.run()
    assert (differences(old, "gold.times", f"select '2024-01-02 {time}' as seen") == []) == agrees


def test_a_column_that_the_other_side_lacks_is_not_passed_over(old):
    with pytest.raises(UsageError, match="0 columns named 'price'"):
        differences(old, "gold.items", "select item, shop, price as cost from items")
