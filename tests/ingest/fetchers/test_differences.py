"""A web service and a python function store only what has changed, and a web service can be mirrored."""

import json

import pytest

from tests.workspace import INGEST

pytestmark = pytest.mark.long

COLUMNS = {"id": "integer", "total": {"type": "double", "min": 0}, "changed_at": "timestamp"}
HISTORY = "select id, total, _valid_from, _valid_to from bronze.orders_history order by id, _valid_from"
FUNCTION = """
    import json, pathlib
    from headwater.ingest.fetching import Fetched

    def fetch(request):
        rows = json.loads(pathlib.Path(__file__).parents[1].joinpath("orders.json").read_text())
        return Fetched({"orders": [each for each in rows if each["changed_at"] > (request.cursor or "")]}, %r)
"""


def order(number, total, day=1):
    return {"id": number, "total": total, "changed_at": f"2024-01-{day:02}T00:00:00Z", "note": str(number**7)}


def declare(shop, source, **table):
    shop.is_offline = False
    shop.remove("include/sql")
    shop.remove("include/publications")
    tables = {"orders": {"key": ["id"], "columns": COLUMNS, "keep_history": True, **table}}
    settings = {"description": "Orders.", "schedule": "0 * * * *", "tables": tables}
    shop.write("include/sources/shop.yaml", json.dumps(settings | source))


def run(shop, orders, *arguments):
    shop.write("orders.json", json.dumps(list(orders.values())))
    done = shop.command(*arguments or ["run"])
    assert done.returncode == 0, done.stdout + done.stderr
    return dict(shop.rows("select id, total from bronze.orders"))


def stage_bytes(shop):
    return sum(each.stat().st_size for each in (shop.root / "data/stage" / INGEST / "objects").iterdir())


@pytest.mark.parametrize("kind", ["http", "python"])
def test_a_fetch_that_replaces_its_table_stores_its_difference_and_replays_the_same(shop, site, kind):
    orders = {number: order(number, number) for number in range(1000)}
    site.answer = lambda request: list(orders.values())
    shop.write("include/till.py", FUNCTION % None)
    source = {"url": site.url} if kind == "http" else {"function": "include.till:fetch"}
    declare(shop, {"type": kind, **source}, apply="replace")
    run(shop, orders)
    whole = stage_bytes(shop)

    del orders[5]
    orders |= {6: order(6, 0.5), 1000: order(1000, 2)}
    assert run(shop, orders) == {number: each["total"] for number, each in orders.items()}
    assert stage_bytes(shop) - whole < whole / 4

    history = shop.rows(HISTORY)
    shop.remove("data/warehouse.duckdb")
    assert run(shop, orders, "replay", INGEST) == {number: each["total"] for number, each in orders.items()}
    assert (shop.rows(HISTORY), len(history)) == (history, 1002)


def test_a_mirror_of_a_web_service_asks_by_its_cursor_and_finds_deletions_in_a_run_by_hand(shop, site):
    orders = {number: order(number, number, day=number) for number in (1, 2, 9)}
    site.answer = lambda request: [
        each for each in orders.values() if each["changed_at"] >= request.query.get("since", "")
    ]
    cursor = {"column": "changed_at", "parameter": "since"}
    declare(shop, {"type": "http", "url": site.url}, apply="replace", cursor=cursor)
    run(shop, orders)
    del orders[1]
    orders[10] = order(10, 10, day=10)
    shop.on_schedule(INGEST)
    assert "since" in site.requests[-1].query
    assert sorted(shop.rows("select id from bronze.orders")) == [(1,), (2,), (9,), (10,)]
    assert run(shop, orders) == {2: 2, 9: 9, 10: 10}


def test_a_full_refresh_calls_a_function_without_its_cursor_and_replaces_its_table(shop):
    shop.write("include/till.py", FUNCTION % "2024-01-02")
    declare(shop, {"type": "python", "function": "include.till:fetch"})
    run(shop, {number: order(number, number) for number in (1, 2, 3)})
    orders = {2: order(2, 20), 3: order(3, 3)}
    assert run(shop, orders) == {1: 1, 2: 2, 3: 3}
    assert run(shop, orders, "replay", INGEST, "--full-refresh") == {2: 20, 3: 3}
    assert len(shop.rows(HISTORY)) == 4
