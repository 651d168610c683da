import json
import re
import sys
from pathlib import Path

import pytest

from headwater.errors import DataError
from tests.workspace import INGEST, SERVE

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("include", "include.till", "include.tickets"):
        sys.modules.pop(name, None)


def declare(shop, body):
    shop.write(
        "include/till.py",
        f"import pandas, pyarrow\nfrom headwater.ingest.fetching import Fetched\ndef fetch(request):\n    {body}",
    )
    shop.write(
        "include/sources/till.yaml",
        """
        type: python
        description: The till.
        schedule: "0 * * * *"
        function: include.till:fetch
        tables:
          till: {key: [id], columns: {id: integer, total: double}}
        """,
    )


def test_a_function_in_the_project_is_found_and_its_rows_meet_the_rules(shop):
    rows = "[{'id': 1, 'total': 1.234}, {'id': '2', 'total': 'n.a.', 'tip': 1}]"
    declare(shop, f"return None if request.cursor else Fetched({{'till': {rows}}}, 'done')")
    assert "leaves out: 'tip'" in shop.run()["ingest_till", "notify"].message
    assert shop.rows("select id, total from bronze.till") == [(1, 1.234)]
    assert shop.rows("select reason from quarantine.till") == [("total is not a number",)]
    assert shop.run()["ingest_till", "fetch"].is_skipped


def test_a_function_that_raises_stops_no_other_dag(shop):
    declare(shop, "return 1 / 0")
    shop.stock("apple,north,1")
    results = shop.attempt()
    assert 'till.py", line 4' in str(results["ingest_till", "fetch"])
    assert not any(results[each].is_skipped for each in ((INGEST, "release"), (SERVE, "update_control_document")))


def test_a_refused_fetch_does_not_move_the_cursor(shop):
    declare(shop, "return Fetched({'till': [{'id' if not request.cursor else 'di': 1}]}, f'{request.cursor}+')")
    for _ in range(3):
        shop.run("ingest_till")
    assert shop.rows("select source_cursor from ledger.deliveries order by delivery") == [
        ("None+",),
        ("None++",),
        ("None++",),
    ]


def test_a_backfill_gives_the_function_its_range_and_keeps_the_cursor(shop):
    declare(
        shop,
        "return Fetched({'till': [{'id': request.interval[1].day if request.interval else 0}]}, f'{request.cursor}')",
    )
    shop.run("ingest_till")
    shop.act("ingest_till", "backfill", start="2024-01-01", end="2024-01-06")
    assert shop.rows("select id from bronze.till order by id") == [(0,), (7,)]
    assert shop.rows("select distinct source_cursor from ledger.deliveries") == [("None",)]


@pytest.mark.parametrize(
    "body",
    [
        "yield {'id': 1}; yield [{'id': 2, 'total': 0.1}]",
        "yield pyarrow.record_batch({'id': [1]}); yield pyarrow.table({'id': [2], 'total': [0.1]})",
        "return pandas.DataFrame({'id': [1, 2], 'total': [None, 0.1]})",
        "return pandas.DataFrame({'id': [1, 2], 'total': [None, 0.1], 'mixed': ['a', 5]}).set_index('id')",
        "return pyarrow.table({'id': [1, 2], 'total': pyarrow.array([None, 0.1], 'float32')})",
        "return Fetched({'till': (row for row in [{'id': 1}, {'id': 2, 'total': 0.1}])})",
    ],
)
def test_a_function_may_yield_rows_or_batches(shop, body):
    declare(shop, body)
    shop.run("ingest_till")
    assert shop.rows("select id, total from bronze.till order by id") == [(1, None), (2, 0.1)]


@pytest.mark.parametrize("wrap", ["return [{}]", "yield {}"])
def test_values_of_numpy_and_pandas_arrive_as_pythons_own(shop, wrap):
    array, nested = "pandas.Series(range(2000)).to_numpy()", "{'n': pandas.Series([2]).iloc[0], 'na': pandas.NA}"
    declare(
        shop, wrap.format(f"{{'id': 1, 'total': pandas.NA, 'many': {array}, 'nested': {nested}, 'note': pandas.NaT}}")
    )
    shop.edit("include/sources/till.yaml", "id: integer", "id: integer, many: json, nested: json, note: text")
    shop.run("ingest_till")
    [(total, many, nested, note)] = shop.rows("select total, many, nested, note from bronze.till")
    assert (total, json.loads(many), nested, note) == (None, list(range(2000)), '{"n":2,"na":null}', None)


def test_whole_numbers_that_pandas_has_made_floats_are_text_without_a_point(shop):
    declare(shop, "return pandas.DataFrame({'id': [1, 2], 'code': [4001234567891, None], 'version': [1.0, 2.0]})")
    shop.edit("include/sources/till.yaml", "id: integer", "id: integer, code: text, version: text")
    shop.run("ingest_till")
    assert shop.rows("select code, version from bronze.till order by id") == [("4001234567891", "1.0"), (None, "2.0")]


def test_a_stream_is_not_gathered_first_and_stores_nothing_if_it_fails_half_way(shop):
    declare(shop, "while True: yield {'id': 1, 'note': 'x' * 1000}")
    shop.edit("include/sources/till.yaml", "tables:", "max_file_megabytes: 1\ntables:")
    with pytest.raises(DataError, match="over 1 MB, and nothing was stored"):
        shop.run("ingest_till")
    assert shop.rows("select count(*) from ledger.deliveries") == [(0,)]


@pytest.mark.cloud
def test_the_dlt_resource_of_the_docs_works_as_it_is(shop, site, monkeypatch, tmp_path_factory):
    page = (Path(__file__).parents[3] / "docs/remote-sources.md").read_text().partition("### A dlt resource")[2]
    code, source = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path_factory.mktemp("dlt")))
    shop.write("include/tickets.py", code.replace("https://support.example.com", site.url))
    shop.write("include/sources/support.yaml", source)
    shop.is_offline = False
    first = {"tickets": [{"id": 1, "requester": {"name": "Ada"}}], "next": f"{site.url}/api/tickets?page=2"}
    site.answer = lambda request: {"tickets": [{"id": 2}], "next": None} if request.query else first
    for _ in range(2):
        shop.run("ingest_support")
        assert shop.rows("select id, requester_name from bronze.tickets order by id") == [(1, "Ada"), (2, None)]
    assert len(site.requests) == 4
