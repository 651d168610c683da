import gzip
import json
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import parse_qs

import pytest

from headwater.errors import DataError, TransientError, UsageError
from headwater.ingest.fetchers import web
from tests.standins.web import Reply, web_site
from tests.workspace import INGEST

pytestmark = pytest.mark.long

SOURCE = "include/sources/shop.yaml"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(web, "time", type("Clock", (), {"sleep": taken.append}))
    return taken


def items(*names, **others):
    return [{"item": name, "shop": "north", "price": 1, **others} for name in names]


@pytest.fixture
def declare(shop, site, monkeypatch):
    def declare(source=(), **table):
        columns = {"item": "text", "shop": "text", "price": {"type": "double", "min": 0}, "changed_at": "timestamp"}
        table = {"key": ["item"], "columns": columns, "path": "items", **table}
        settings = {"type": "http", "description": "Items.", "schedule": "0 * * * *", "connection": "api"}
        shop.write(SOURCE, json.dumps(settings | dict(source) | {"tables": {"items": table}}))

    monkeypatch.setenv("AIRFLOW_CONN_API", site.url.replace("//", "//:s3cret@") + "/v1?X-Team=data")
    shop.is_offline = False
    shop.remove("include/sql")
    shop.remove("include/publications")
    return declare


def loaded(shop):
    shop.run()
    return "".join(item for (item,) in shop.rows("select item from bronze.items order by item"))


@pytest.mark.parametrize(
    ("table", "replies", "queries"),
    [
        (
            {},
            [
                Reply(items("a", "b"), headers={"Link": '<?p=2>; rel="next"'}),
                Reply([], headers={"Link": '</v1/items?p=3>; rel="next", <?p=1>; rel="prev"'}),
                Reply(items("c")),
            ],
            [{}, {"p": "2"}, {"p": "3"}],
        ),
        (
            {"records": "data.rows", "paging": {"by": "url", "path": "links.next"}},
            [
                {"data": {"rows": items("a", "b")}, "links": {"next": "items?p=2"}},
                {"data": {"rows": None}, "links": {"next": "items?p=3"}},
                {"data": {"rows": items("c")}, "links": {"next": None}},
            ],
            [{}, {"p": "2"}, {"p": "3"}],
        ),
        (
            {"records": "rows", "paging": {"by": "token", "path": "next", "parameter": "after"}},
            [{"rows": [], "next": "a&b=%"}, {"rows": items("a", "b", "c")}],
            [{}, {"after": "a&b=%"}],
        ),
        (
            {"paging": {"by": "page", "parameter": "p"}, "parameters": {"in": "NO {{ ds }}"}},
            [items("a", "b"), items("c"), []],
            [{"in": "NO {{ ds }}", "p": page} for page in "123"],
        ),
        (
            {"paging": {"by": "offset", "parameter": "skip"}},
            [items("a", "b"), items("c"), Reply(status=204)],
            [{"skip": skip} for skip in "023"],
        ),
    ],
)
def test_every_page_is_fetched_and_an_empty_one_ends_only_numbered_pages(shop, site, declare, table, replies, queries):
    declare(**table)
    site.script = list(replies)
    assert loaded(shop) == "abc"
    assert [(each.path, each.query) for each in site.requests] == [("/v1/items", query) for query in queries]
    assert {(each.headers["Authorization"], each.headers["X-Team"]) for each in site.requests} == {
        ("Bearer s3cret", "data")
    }


def test_no_rows_and_the_same_rows_wake_nothing(shop, site, declare):
    declare()
    site.script = [[], items("a"), items("a"), []]
    assert [loaded(shop), loaded(shop)] == ["", "a"]
    assert shop.run()[INGEST, "fetch"].is_skipped
    assert shop.run()[INGEST, "release"].is_skipped


def test_it_waits_as_long_as_the_server_asks(shop, site, declare, pauses):
    declare()
    later = format_datetime(datetime.now(UTC) + timedelta(seconds=200), usegmt=True)
    waits = [Reply(status=429, headers={"Retry-After": each}) for each in ("7", later)]
    site.script = [*waits, Reply(status=503), items("a")]
    assert loaded(shop) == "a"
    assert pauses == [7, pytest.approx(150, abs=50), web.PAUSES_SECONDS[2]]

    site.script = [Reply(status=429, headers={"Retry-After": "3600"})]
    with pytest.raises(TransientError, match="429 Too Many Requests, and asks to wait 3,600 s"):
        shop.run()


@pytest.mark.parametrize("has_length", [True, False])
def test_a_reply_cut_short_is_asked_for_again_and_never_half_stored(shop, site, declare, has_length):
    declare(apply="replace", paging={"by": "page", "parameter": "p"})
    cut = Reply(items("b", "c"), cut_at=50, has_length=has_length)
    site.script = [items("a"), cut, items("b", "c"), []]
    assert loaded(shop) == "abc"

    site.script, site.answer = [items("z")], lambda request: cut
    with pytest.raises(TransientError, match="cut short"):
        shop.run()
    assert shop.rows("select count(*) from bronze.items") == [(3,)]
    assert len(list(shop.root.glob("data/stage/*/manifests/*"))) == 1


def test_a_cursor_asks_from_the_last_change_less_the_overlap(shop, site, declare):
    declare(cursor={"column": "changed_at", "parameter": "since", "overlap": "10 minutes"})
    first = [
        *items("a", changedAt="2024-01-31T13:00:00+01:00"),
        *items("b", changedAt="2099-01-01T00:00:00Z"),
        *items("x", changedAt="2024-01-31T11:55:00Z", price=-1),
    ]
    site.script = [first, [*first, *items("c", changedAt="2024-01-31T11:59:00Z")]]
    assert (INGEST, "notify") in shop.run()
    assert (INGEST, "notify") not in shop.run(), "the same reject is no news"
    assert [each.query for each in site.requests] == [{}, {"since": "2024-01-31T11:50:00Z"}]
    site.script = [[]]
    assert (loaded(shop), shop.rows("select row_key from quarantine.items")) == ("abc", [("x",)])


def test_a_refused_fetch_does_not_move_the_cursor(shop, site, declare):
    declare(cursor={"column": "changed_at", "parameter": "since"})
    site.script = [items("a", changed_at="2024-01-01"), [{"name": "b", "changed_at": "2024-02-01"}], []]
    shop.run()
    assert "it has no column 'item'" in shop.run()[INGEST, "notify"].message
    assert "refused items.jsonl" in shop.status(INGEST).reasons[0]
    shop.run()
    assert site.requests[2].query == {"since": "2023-12-31T23:00:00"}


@pytest.mark.parametrize(
    ("answer", "message", "most_requests"),
    [
        (lambda request: items(request.query["p"]), "has over 5 pages", 5),
        (lambda request: items("a"), "gives the same page again", 2),
        (lambda request: b"[" * 40 + b"]" * 40, "nests deeper than 32", 1),
        (lambda request: Reply(gzip.compress(b" " * 2**26, 1), headers={"Content-Encoding": "gzip"}), "over 32 MB", 1),
        (lambda request: items(request.query["p"], note="x" * 2**19), "one fetch is over 1 MB", 2),
        (lambda request: b"<html>Log in</html>", "not valid JSON", 1),
        (lambda request: {"rows": []}, "no list of objects at `records: `. The reply has: rows", 1),
        (lambda request: Reply(status=401), "answered 401 Unauthorized", 1),
    ],
)
def test_what_cannot_end_well_is_refused_at_once(shop, site, declare, answer, message, most_requests):
    source = {"max_pages": 5, "max_file_megabytes": 1, "password_as": {"parameter": "key"}}
    declare(source, paging={"by": "page", "parameter": "p"})
    site.answer = answer
    with pytest.raises(DataError, match=message) as refusal:
        shop.run()
    assert [each.query["key"] for each in site.requests] == ["s3cret"] * most_requests
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("header", ["Link", "Location"])
def test_the_password_goes_to_no_other_server(shop, site, declare, header):
    declare({"password_as": {"header": "X-Key"}})
    with web_site() as other:
        link = Reply([], headers={"Link": f'<{other.url}>; rel="next"'})
        site.script = [link if header == "Link" else Reply(status=302, headers={"Location": other.url})]
        with pytest.raises(DataError, match="stays with its own scheme and host"):
            shop.run()
        assert (site.requests[0].headers["X-Key"], other.requests) == ("s3cret", [])


def test_offline_leaves_it_out(shop, site, declare):
    declare()
    shop.is_offline = True
    assert (shop.run()[INGEST, "fetch"].is_skipped, site.requests) == (True, [])


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"rows": None, "errors": [{"message": "internal"}]}, "the reply says errors"),
        ({"rows": items("b"), "meta": {"next_page": "2"}}, "Did you mean 'meta.next_page'"),
    ],
)
def test_an_error_in_a_good_reply_or_a_mistyped_path_replaces_no_rows(shop, site, declare, reply, message):
    declare(apply="replace", records="rows", paging={"by": "token", "path": "meta.nextpage", "parameter": "p"})
    site.script = [{"rows": items("a")}, reply, {"rows": []}]
    shop.run()
    with pytest.raises(DataError, match=message):
        shop.run()
    assert shop.rows("select item from bronze.items") == [("a",)]
    assert "no rows, and emptied bronze.items" in shop.run()[INGEST, "notify"].message


def test_a_reject_that_the_service_no_longer_has_leaves_the_quarantine(shop, site, declare):
    declare()
    site.script = [items("a") + items("x", price=-1), items("a")]
    assert [shop.run() and len(shop.rows("select * from quarantine.items")) for _ in range(2)] == [1, 0]


def test_a_backfill_sends_both_ends_of_its_range(shop, site, declare):
    declare({"timezone": "Asia/Tokyo"}, cursor={"column": "changed_at", "parameter": "a", "end_parameter": "b"})
    site.script = [items("a", changed_at="2024-01-15"), []]
    shop.act(INGEST, "backfill", start="2024-01-01", end="2024-01-31")
    shop.run()
    assert [each.query for each in site.requests] == [
        {"a": "2024-01-01T00:00:00+09:00", "b": "2024-02-01T00:00:00+09:00"},
        {},
    ]


@pytest.mark.parametrize(
    "beside",
    [
        {"errors": [{"message": "shard 2 timed out"}]},
        {"success": False, "message": "quota exceeded"},
        {"meta": {"status": "ERROR"}},
        {"error": {"code": 7}},
        {"incomplete_results": True},
        {"next": "/items?page=2"},
        {"pageInfo": {"hasNextPage": True}},
        {"@odata.nextLink": "/items?skip=1"},
        {"meta": {"total_count": 3}},
        {"total_pages": 2},
        {"paging": {"next": {"after": "2"}}},
        {"links": [{"rel": "next", "href": "/2"}]},
        {"offset": "itr123/rec1"},
        {"hits": {"total": {"value": 50}}},
        {"code": 500},
        {"status": "ERROR_RATE_LIMIT"},
    ],
    ids=str,
)
def test_a_reply_that_says_it_failed_or_has_more_replaces_no_rows_unless_that_is_ignored(shop, site, declare, beside):
    declare(records="data", apply="replace")
    site.answer = lambda _: {"data": items("a")} | beside
    with pytest.raises(DataError, match=r"the reply says .* Nothing was stored.*ignore_fields"):
        shop.run()
    declare(records="data", apply="replace", ignore_fields=list(beside))
    assert loaded(shop) == "a"


def test_the_same_fields_may_say_that_all_is_well(shop, site, declare):
    declare(records="data", paging={"by": "page", "parameter": "p"})
    well = {"errors": [], "error": {"code": 0, "message": "OK"}, "success": True, "status": "ok", "total": 2}
    pages = [items("a", errors="its own"), items("b"), []]
    site.script = [{"data": each, "count": len(each), "next": "always"} | well for each in pages]
    assert loaded(shop) == "ab"


def test_an_empty_page_that_reports_a_failure_is_not_the_last(shop, site, declare):
    declare(records="data", apply="replace", paging={"by": "page", "parameter": "p"})
    site.script = [{"data": items("a")}, {"data": [], "success": False, "message": "quota exceeded"}]
    with pytest.raises(DataError, match="quota exceeded"):
        shop.run()


@pytest.mark.parametrize("says_when_done", [True, False])
def test_pages_can_go_by_the_last_rows_id(shop, site, declare, says_when_done):
    declare(records="data", paging={"by": "token", "path": "data.-1.item", "parameter": "after"})
    last = [{"data": items("c"), "has_more": False}] if says_when_done else [{"data": items("c")}, {"data": []}]
    site.script = [{"data": items("a", "b"), "has_more": True}, *last]
    assert loaded(shop) == "abc"
    assert [each.query.get("after") for each in site.requests] == [None, "b", "c"][: len(last) + 1]


@pytest.mark.parametrize("change", ["update", "delete"])
def test_a_row_that_slides_onto_a_page_that_was_read_is_fetched_all_the_same(shop, site, declare, change):
    declare(records="data", paging={"by": "offset", "parameter": "offset"}, apply="replace")
    listed = items(*"abcde")

    def answer(request):
        page = {"data": listed[int(request.query["offset"]) :][:2], "total": len(listed)}
        if len(site.requests) == 1:
            first = listed.pop(0)
            listed.extend([first | {"price": 2}] if change == "update" else [])
        return page

    site.answer = answer
    assert loaded(shop) == ("abcde" if change == "update" else "bcde")


def test_while_rows_keep_moving_the_cursor_stays_and_nothing_is_replaced(shop, site, declare):
    paging = {"paging": {"by": "page", "parameter": "p"}}
    pages = [items("a", "b", changed_at="2024-05-01T01:00:00Z"), items("d", "a", changed_at="2024-05-01T07:00:00Z"), []]
    site.answer = lambda request: pages[int(request.query["p"]) - 1]
    declare(**paging, apply="replace")
    with pytest.raises(TransientError, match="rows moved between its pages"):
        shop.run()
    declare(**paging, cursor={"column": "changed_at", "parameter": "since"})
    assert (loaded(shop), shop.rows("select * from quarantine.items")) == ("abd", [])
    pages[0] = items("b", "c", changed_at="2024-05-01T01:00:00Z")
    assert (loaded(shop), [each for each in site.requests if "since" in each.query]) == ("abcd", [])


def test_a_number_in_a_nested_object_keeps_its_type_and_digits(shop, site, declare):
    declare(columns={"item": "text", "o": "text"})
    site.script = [Reply(b'[{"item": "a", "o": {"p": 1.10, "q": 2.5, "r": "1.10"}}]')]
    shop.run()
    assert shop.rows("select o from bronze.items") == [('{"p": 1.10, "q": 2.5, "r": "1.10"}',)]


def test_a_reply_in_a_code_page_is_read_only_if_the_server_or_the_table_names_it(shop, site, declare):
    declare()
    polish = json.dumps(items("Łódź"), ensure_ascii=False).encode("windows-1250")
    site.script = [Reply(polish), Reply(polish, headers={"Content-Type": "application/json; charset=windows-1250"})]
    with pytest.raises(DataError, match=r"'Łódź' in windows-1250.*`encoding`"):
        shop.run()
    assert loaded(shop) == "Łódź"


def test_a_body_is_posted_with_the_page_and_a_cursor_that_counts_from_1970(shop, site, declare):
    columns = {"item": "text", "changed_at": {"type": "timestamp", "epoch": "milliseconds"}}
    cursor = {"column": "changed_at", "parameter": "body.filter.since", "epoch": "seconds", "overlap": "1 minute"}
    paging = {"by": "page", "parameter": "body.page"}
    declare(body='{"size": 1.50, "filter": {"paid": true}}', columns=columns, cursor=cursor, paging=paging)
    site.script = [items("a", changed_at=1706722200500), [], []]
    for _ in range(2):
        shop.run()
    assert [str(each) for (each,) in shop.rows("select changed_at from bronze.items")] == ["2024-01-31 17:30:00.500000"]
    assert [each.body for each in site.requests[1:]] == [
        b'{"size":1.50,"filter":{"paid":true},"page":2}',
        b'{"size":1.50,"filter":{"paid":true,"since":1706722140},"page":1}',
    ]
    assert {each.method for each in site.requests} == {"POST"}


@pytest.mark.parametrize("login_in", ["header", "body"])
def test_a_token_that_expires_in_mid_fetch_is_renewed(shop, site, declare, monkeypatch, login_in):
    monkeypatch.setenv("AIRFLOW_CONN_API", site.url.replace("//", "//client:s3cret@"))
    oauth2 = {"token_url": f"{site.url}/token", "parameters": {"scope": "read"}, "login_in": login_in}
    declare({"oauth2": oauth2}, paging={"by": "page", "parameter": "p"})
    uses = []

    def answer(request):
        if request.path == "/token":
            form, basic = parse_qs(request.body.decode()), request.headers["Authorization"]
            is_known = (
                form.get("client_secret") == ["s3cret"] or basic == f"Basic {b64encode(b'client:s3cret').decode()}"
            )
            assert (is_known, form["scope"], form["grant_type"]) == (True, ["read"], ["client_credentials"])
            uses.append(2)
            return {"access_token": f"t{len(uses)}", "expires_in": 3600}
        if request.headers["Authorization"] != f"Bearer t{len(uses)}" or not uses[-1]:
            return Reply(status=401)
        uses[-1] -= 1
        return items(*"abcd"[int(request.query["p"]) - 1 :][:1])

    site.answer = answer
    assert (loaded(shop), len(uses)) == ("abcd", 3)
    site.answer = lambda _: Reply({"error": "invalid_client s3cret"}, status=401)
    with pytest.raises(UsageError, match="answered 401, and gave no token") as raised:
        shop.run()
    assert "s3cret" not in str(raised.value)


def test_a_fetch_that_would_remove_most_rows_is_accepted_by_its_number(shop, site, declare):
    declare(apply="replace")
    site.script, site.answer = [items(*map(str, range(100)))], lambda _: items("a")
    for _ in range(3):
        shop.run()
    assert "headwater accept ingest_shop/2" in shop.status(INGEST).reasons[0]
    assert shop.command("accept", "ingest_shop/2").returncode == 0
    assert (loaded(shop), shop.status(INGEST).state) == ("a", "fresh")


def test_a_header_can_say_that_there_is_more(shop, site, declare):
    declare()
    site.script = [Reply(items("a"), headers={"X-Total-Count": 6})]
    with pytest.raises(DataError, match="X-Total-Count: 6"):
        shop.run()


@pytest.mark.parametrize("beyond", [Reply(status=404), {}, {"data": items("b")}], ids=["404", "empty", "again"])
def test_the_page_after_one_that_says_it_is_the_last_need_not_be_there(shop, site, declare, beyond):
    declare(records="data", paging={"by": "page", "parameter": "p"})
    site.script = [{"data": items("a"), "count": 2}, {"data": items("b"), "count": 2}, beyond]
    assert loaded(shop) == "ab"
    site.script = [{"data": items("a")}, {"data": items("b")}, beyond]
    with pytest.raises(DataError):
        shop.run()


def test_a_refusal_after_a_total_that_looks_capped_is_not_the_end(shop, site, declare):
    declare(records="data", paging={"by": "page", "parameter": "p"})
    pages = [{"data": items(*map(str, range(first, first + 500))), "count": 1000} for first in (0, 500)]
    site.script = [*pages, Reply(status=400)]
    with pytest.raises(DataError, match="after exactly 1,000 rows"):
        shop.run()


def test_a_field_that_is_renamed_erases_nothing_until_it_is_accepted(shop, site, declare):
    declare()
    site.script = [items("a"), [{"item": "a", "price": 2, "shops": "south"}]]
    for _ in range(2):
        shop.run()
    assert "it has no column 'shop', in which 1 of" in shop.status(INGEST).reasons[0]
    declare(columns={"item": "text", "shop": {"type": "text", "aliases": ["shops"]}})
    shop.act(INGEST, "accept", delivery=2)
    assert shop.rows("select shop from bronze.items") == [("south",)]
