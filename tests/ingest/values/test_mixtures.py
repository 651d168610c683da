"""Values that can each be read, but not compared with each other."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.ingest.inboxes import SOURCE, bronze, declare, deliver

pytestmark = pytest.mark.long

BERLIN = {"type": "timestamp", "timezone": "Europe/Berlin"}


@pytest.mark.parametrize(("currency", "loaded"), [("$", [(1, 12), (3, 7)]), ("any", [(1, 12), (2, 12), (3, 7)])])
def test_two_currencies_in_a_column_wait_for_a_setting(shop, currency, loaded):
    declare(shop, "id:integer price:integer")
    assert "has amounts in $ and €. Set its currency" in deliver(shop, {"a.csv": "id,price\n1,$12\n2,€12\n3,7\n"})
    declare(shop, {"id": "integer", "price": {"type": "integer", "currency": currency}})
    assert (deliver(shop, {}), bronze(shop)) == (None, loaded)


@pytest.mark.parametrize("is_one_file", [True, False])
def test_so_do_times_with_and_without_an_offset(shop, is_one_file):
    zoned, local = "1,2026-07-01T12:00:00+02:00\n", "2,01.07.2026 12:00\n3,2026-10-25 02:30\n4,9999-12-31 23:59:59\n"
    declare(shop, "id:integer at:timestamp")
    if not is_one_file:
        deliver(shop, {"a.csv": f"id,at\n{zoned}"})
    assert "Set its timezone" in deliver(shop, {"b.csv": f"id,at\n{zoned * is_one_file}{local}"})
    declare(shop, {"id": "integer", "at": BERLIN})
    deliver(shop, {})
    assert bronze(shop, 'id, "at"::text') == [
        (1, "2026-07-01 10:00:00"),
        (2, "2026-07-01 10:00:00"),
        (4, "9999-12-31 22:59:59"),
    ]
    assert shop.rows("select reason from quarantine.t") == [
        ("at is a time that clocks in Europe/Berlin skip, or show twice",)
    ]


def test_a_plain_date_among_them_and_a_table_that_is_replaced_are_no_mixture(shop):
    declare(shop, "id:integer at:timestamp", apply="replace")
    assert deliver(shop, {"a.csv": "id,at\n1,2026-07-01T12:00Z\n2,9999-12-31\n"}) is None
    assert deliver(shop, {"a.csv": "id,at\n1,2026-07-01T12:00\n"}) is None


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
@pytest.mark.parametrize("has_offset", [True, False])
def test_a_time_column_without_offsets_is_in_its_sources_zone(shop, zone, has_offset):
    declare(shop, "id:integer at:timestamp", {"timezone": zone, "freshness": "1 hour"}, time_column="at")
    for minutes, state in ((90, "late"), (30, "fresh")):
        moment = (datetime.now(UTC) - timedelta(minutes=minutes)).astimezone(ZoneInfo(zone))
        deliver(shop, {"a.csv": f"id,at\n1,{moment if has_offset else moment.replace(tzinfo=None)}\n"})
        assert shop.status(SOURCE).state == state
