"""No name of a user's table or column may clash with an alias in Headwater's own SQL."""

import json
import re
from pathlib import Path

import pytest

import headwater
from headwater.engines.interface import quote_all
from headwater.project.spec import check_name
from tests.ingest.inboxes import declare, deliver

pytestmark = pytest.mark.long

_ALIAS = re.compile(r"""(?:[)}`]|count\(\*\)|select 1) as (\w+)|(?:subquery|as_)\("(\w+)"|"input\.(\w+)"|\} as (\w+)""")


def aliases():
    """Each that stands in the source, so that a new one is tried too."""
    sources = (each.read_text() for each in Path(headwater.__file__).parent.rglob("*.py"))
    lines = (line for text in sources for line in text.splitlines() if not re.match(r"\s*(with|except|import) ", line))
    found = {name for line in lines for match in _ALIAS.findall(line) for name in match if name}
    return sorted(name for name in found if not name.startswith("_hw_") and name not in ("_added", "_closed"))


def publish_twice(shop, tables, columns):
    """Each table has all the columns, every kind of check, and both kinds of publication."""
    listed = ", ".join(f'n + {at} as "{name}"' for at, name in enumerate(columns))
    first = f'"{columns[0]}"'
    shop.remove("include")
    shop.write(
        "include/sources/s.yaml",
        'type: files\ndescription: x\nschedule: "0 * * * *"\nsettle: 0 seconds\n'
        "tables: {rows: {folder: rows, key: [id], columns: {id: integer, day: date, n: integer}}}",
    )
    for table, other in zip(tables, ["base", *tables], strict=False):
        shop.write(
            f"include/sql/d/gold/{table}.sql",
            f"""
            /*
            key: [id, day]
            incremental: {{by: [id]}}
            checks:
              - unique: [{columns[0]}]
              - relationship: {{columns: [id], to: gold.{other}}}
              - restated: {{date: day, older_than: 36500 days}}
              - expect: '{first} < 0'
                severity: warning
            */
            select * from gold.base
            """,
        )
    shop.write("include/sql/d/gold/base.sql", f"/* key: [id] */ select id, day, {listed} from bronze.rows")
    shop.write(
        "include/sql/d/marts/front.sql",
        f"/* key: [id] */ select * from gold.{tables[0]} qualify row_number() over (partition by id order by day) = 1",
    )
    exported = ", ".join(f"gold.{table}" for table in tables)
    publications = {
        "d": f"document: {{table: marts.front}}\nexports: {{all: {{tables: [{exported}]}}}}",
        "e": "snapshots: false\ndocument: {table: gold.base}\ncontrol: {document: e}",
    }
    for name, settings in publications.items():
        shop.write(f"include/publications/{name}.yaml", f"description: x\ncollection: {name}\nid: id\n{settings}")
    assert shop.project.problems == []
    for number in (10, 20):
        shop.drop(f"rows/{number}.csv", f"id,day,n\n1,2024-01-01,{number}\n2,2024-01-01,0")
        shop.run()
    wanted = {name: 20 + at for at, name in enumerate(columns)}
    assert all(shop.store.get(f"{name}/1").items() >= wanted.items() for name in publications)


@pytest.mark.every_engine
def test_tables_may_have_any_of_those_names(shop):
    tables = ["p", *(check_name(name) for name in aliases() if name[0].isalpha() and name not in ("p", "base"))]
    assert {"t", "built", "failing", "source"} <= set(tables)
    publish_twice(shop, tables, ["p", "t"])


@pytest.mark.parametrize(
    ("engine", "analytics"),
    [
        ("duckdb", "duckdb"),
        *(pytest.param(*each, marks=pytest.mark.cloud) for each in (("postgres", "duckdb"), ("duckdb", "bigquery"))),
    ],
)
def test_columns_may_have_any_of_those_names(shop, analytics, request):
    if analytics == "bigquery":
        shop.use(analytics=request.getfixturevalue("bigquery"))
    columns = [name for name in aliases() if name not in ("id", "day")] + ["_id", "_place", "_is_gone", "_is_kept"]
    publish_twice(shop, ["p"], columns)
    for command in (["diff", "gold.p", "1", "2"], ["why", "gold.p", "id=1"], ["failing", "gold.p"], ["preview"]):
        assert "Traceback" not in (done := shop.command(*command)).stderr
        assert (done.returncode, done.stderr if done.returncode else "") == (0, "")


def test_json_columns_may_have_any_of_those_names(shop):
    """To DuckDB, `p.id` is a field of the column `p` if that is JSON, even where `p` is the alias of an outer table."""
    names = [name for name in aliases() if name not in ("id", "day", "n", "current_date") and name[0].isalpha()]
    declare(shop, {"id": "integer", "day": "date", "n": "integer"} | dict.fromkeys(names, "json"), keep_history=True)
    checks = "checks: [{relationship: {columns: [id], to: bronze.t}}, {restated: {date: day, older_than: 36500 days}}]"
    shop.write(
        "include/sql/d/gold/base.sql",
        f"/*\nkey: [id]\nincremental: {{by: [id]}}\n{checks}\n*/ select id, day, n, {quote_all(names)} from bronze.t",
    )
    shop.write("include/sql/d/marts/front.sql", "/* key: [id] */ select * from gold.base")
    shop.write("include/publications/d.yaml", "description: x\ncollection: d\nid: id\ndocument: {table: marts.front}")
    shop.write(
        "include/publications/e.yaml",
        "description: x\ncollection: e\nid: id\nsnapshots: false\ndocument: {table: gold.base}\ncontrol: {document: e}",
    )
    for numbers in ({1: 1, 2: 1, 3: 1}, {1: 2, 2: 1, 4: 1}):
        records = [
            {"id": key, "day": "2024-01-01", "n": n} | {name: [key] for name in names} for key, n in numbers.items()
        ]
        assert deliver(shop, {"a.json": json.dumps(records)}) is None
        assert shop.project.problems == []
    for collection in "de":
        assert {key: each["n"] for key, each in shop.store.collection(collection).items()} == {
            "1": 2,
            "2": 1,
            "3": 1,
            "4": 1,
        }
    assert len(shop.rows("select * from bronze.t_history")) == 5

    declare(shop, {"id": "integer", "day": "date", "n": "integer"} | dict.fromkeys(names, "json"), apply="replace")
    shop.act("ingest_crm", "replay", is_full_refresh=True)
    assert sorted(shop.store.collection("d")) == sorted(shop.store.collection("e")) == ["1", "2", "4"]
    changes = json.loads(shop.command("diff", "gold.base", "1", "3", "--format", "json").stdout)
    assert sorted((each["id"], each["n"]) for each in changes) == [(1, 1), (1, 2), (3, 1), (4, 1)]
