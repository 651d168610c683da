import os
import sys
from datetime import date, datetime
from decimal import Decimal

import pytest

from headwater.errors import DataError
from headwater.lineage.catalog import read_catalog
from headwater.model_tests.results import run_tests
from headwater.project.models.model import parse_model
from headwater.reports.check import check_project
from headwater.transform.python import call_model
from tests.workspace import GOLD, SILVER

pytestmark = pytest.mark.long

RANKS = "include/sql/shop/gold/ranks.py"
MODEL = '''
    """
    key: [item]
    inputs: {items: silver.items}
    types: {item: text, place: integer, price: double}
    checks:
      - expect: price < 100
    """
    import pandas as pd

    from ._rates import RATE


    def model(items: pd.DataFrame) -> pd.DataFrame:
        return items.assign(place=range(1, len(items) + 1), price=items.price * RATE)[["price", "item", "place"]]
'''


@pytest.fixture
def ranked(shop, monkeypatch):
    monkeypatch.setattr("sys.path", [str(shop.root), *sys.path])
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    shop.write(RANKS, MODEL)
    shop.write("include/sql/shop/gold/_rates.py", "RATE = 2")
    shop.write("include/sql/shop/gold/best.sql", "/* key: [item] */ select item, price from gold.ranks where place = 1")
    shop.stock("plum,south,3", "apple,north,1.5", "fig,north,")
    return shop


@pytest.mark.every_engine
def test_it_is_built_checked_and_rebuilt_like_any_model(ranked):
    assert check_project(ranked.project, ranked.project.profile("local")).problems == []
    ranked.run()
    good = [("apple", 1, 3), ("fig", 2, None), ("plum", 3, 6)]
    assert ranked.rows("select * from gold.ranks order by item") == good
    assert ranked.rows("select * from gold.best") == [("apple", 3)]

    ranked.write("include/sql/shop/gold/_rates.py", "RATE = 40")
    assert "check 'price < 100' failed on 1 row" in str(ranked.attempt()[GOLD, "ranks"])
    assert ranked.rows("select * from gold.ranks order by item") == good


def test_no_edit_of_a_module_goes_unseen(ranked):
    for rate in (3, 4):
        os.utime(ranked.write("include/sql/shop/gold/_rates.py", f"RATE = {rate}"), (0, 0))
        ranked.run()
        assert ranked.rows("select price from gold.best") == [(1.5 * rate,)]
    ranked.edit(
        RANKS, "from ._rates import RATE", "RATE = __import__('importlib').import_module('._rates', __package__).RATE"
    )
    assert "has loaded include/sql/shop/gold/_rates.py in a way" in str(ranked.attempt()[GOLD, "ranks"])


def test_it_has_tests_a_preview_and_lineage(ranked):
    ranked.run()
    test = "order:\n  given: {silver.items: [item: b, item: a]}\n  expect: [{item: a, place: 1}, {item: b, place: 2}]"
    ranked.write(RANKS.replace(".py", ".test.yaml"), test)
    assert [each.differences for each in run_tests(ranked.project, [])] == [[]]
    assert "silver.items.shop" in read_catalog(ranked.project)["gold.ranks"].columns[1].sources
    ranked.edit(RANKS, "range(1, len(items) + 1)", "range(len(items), 0, -1)")
    assert "gold.ranks: 3 rows, 2 changed" in ranked.command("preview").stdout


def test_others_can_use_the_warehouse_while_it_computes(ranked):
    ask = "subprocess.run([sys.executable, '-m', 'headwater', 'sql', 'select 1'], cwd=ROOT, check=True, timeout=60)"
    ranked.edit(RANKS, "    return items", f"    import subprocess, sys\n    {ask}\n    return items")
    ranked.edit(RANKS, "ROOT", repr(str(ranked.root)))
    assert ranked.run()[GOLD, "ranks"].message == "3 rows, 3 added"


def test_it_is_built_in_full_whatever_it_declares(shop):
    shop.write(
        "include/sources/till.yaml",
        "{type: files, description: x, schedule: '@daily', "
        "tables: {till: {folder: till, key: [day], columns: {day: date, sum: integer}}}}",
    )
    shop.write(
        path := "include/sql/till/silver/totals.py",
        '''
        """
        key: [day]
        inputs: {till: bronze.till}
        types: {day: date, total: integer}
        incremental: {date: day, look_back: {bronze.till: 2 days}}
        """
        def model(till: "DataFrame"):
            return till.set_index("day")["sum"].rolling("2D").sum().to_frame("total")
        ''',
    )
    shop.drop("till/a.csv", "day,sum\n" + "".join(f"2024-01-{day:02},{day}\n" for day in range(1, 21)))
    shop.run("ingest_till")
    shop.drop("till/b.csv", "day,sum\n2024-01-21,100\n")
    assert shop.run("ingest_till")["transform_till_silver", "totals"].message == "21 rows, 1 added"
    assert shop.rows("select max(total) from silver.totals") == [(120,)]
    assert f"{path}:5: this has no effect: a Python model is always built in full." in shop.command("check").stderr


def returned(shop, kind, expression):
    text = f'"""\nkey: [v]\ntypes: {{v: "{kind}"}}\n"""\nimport pandas as pd\ndef model():\n    return {expression}'
    return call_model(shop.project, parse_model(RANKS, text), {})["v"].to_pylist()


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("integer", "[1.0, None]", [1, None]),
        ("decimal(9,2)", "[0.1 + 0.2, 7]", [Decimal("0.30"), Decimal("7.00")]),
        ("decimal(9,2)", "[7]", [Decimal("7.00")]),
        ("date", "pd.to_datetime(['2024-01-31'])", [date(2024, 1, 31)]),
        ("timestamp", "pd.to_datetime(['2024-01-31 10:00+02:00'])", [datetime.fromisoformat("2024-01-31 08:00")]),
        ("text", "pd.Categorical(['a'])", ["a"]),
        ("date", "[None]", [None]),
        ("integer", "[1.5]", None),
        ("decimal(9,2)", "[1.005]", None),
        ("double", "[2**60 + 1]", None),
        ("double", "[__import__('decimal').Decimal('12345678901234567.89')]", None),
        ("double", "[__import__('decimal').Decimal('0.10')]", [0.1]),
        ("date", "pd.to_datetime(['2024-01-31 10:00'])", None),
        ("text", "[7]", None),
        ("boolean", "[2]", None),
    ],
)
def test_what_it_returns_gets_its_declared_type_but_is_never_altered(shop, kind, values, expected):
    expression = f"pd.DataFrame({{'v': {values}}})"
    if expected:
        assert returned(shop, kind, expression) == expected
    else:
        with pytest.raises(DataError, match=f"{RANKS}:3: v is declared as"):
            returned(shop, kind, expression)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 / 0", f"{RANKS}:7: ZeroDivisionError"),
        ("exit()", f"{RANKS}:7: SystemExit"),
        ("None", "returned NoneType"),
        ("pd.DataFrame({'V': [1]})", "returned 0 columns named 'v'"),
        ("pd.DataFrame({'v': [1], 'w': [1]})", "returned the column 'w'"),
        ("__import__('headwater').query('select 1')", "a model reads only its `inputs`"),
    ],
)
def test_a_fault_in_it_names_its_line(shop, expression, message):
    with pytest.raises(DataError) as raised:
        returned(shop, "integer", expression)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"""\nkey', 'x = """\nkey', ":1: start with a docstring"),
        ("def model(items", "def model(item", ":13: `model` takes a parameter for each of its `inputs` (items)"),
        ("def model", "def build", "define the function `model`"),
        ("silver.items", "silver.item", ":3: unknown table 'silver.item'"),
        ("place: integer", "place: int", ":4: unknown type 'int'"),
        ("* RATE", "* pd.Timestamp.now().day", ":14: pd.Timestamp.now() depends on the clock"),
        ("from ._rates import", "from _rates import", "with `from . import _rates`"),
        ("import pandas as pd", "import pandas as", ":8: not valid Python"),
    ],
)
def test_a_mistake_is_found_without_running_it(ranked, old, new, message):
    ranked.edit(RANKS, old, new)
    [problem] = ranked.project.broken[GOLD]
    assert message in str(problem)
    assert SILVER in ranked.project.units


READING = '''
    """
    key: [rate]
    types: {rate: integer}
    """
    from pathlib import Path

    import pyarrow as pa
    from pyarrow import csv

    HERE = Path(__file__).parent


    def model():
        year = 2024
        return pa.table({"rate": [int(READ)]})
'''


@pytest.mark.parametrize(
    ("path", "read"),
    [
        ("include/sql/shop/gold/rates.csv", "(HERE / 'rates.csv').read_text().split()[1]"),
        ("include/fx/rates_2024.csv", "csv.read_csv(HERE.parents[2] / f'fx/rates_{year}.csv')['rate'][0].as_py()"),
        ("include/fx/any.txt", "next((HERE.parents[2] / 'fx').iterdir()).read_text().split()[1]"),
        ("ref/rates.csv", "csv.read_csv(HERE.parents[3] / 'ref' / 'rates.csv')['rate'][0].as_py()"),
        ("include/fx/rate_2024.csv", "csv.read_csv(HERE.parents[3] / ('include/fx/rate_%d.csv' % year))[0][0].as_py()"),
        ("rates.csv", "(HERE.parents[3] / 'rates.csv').read_text().split()[1]"),
    ],
)
def test_an_edit_of_a_file_that_it_reads_rebuilds_it(ranked, path, read):
    ranked.write("include/sql/shop/gold/rate.py", READING.replace("READ", read))
    for rate in (1, 2):
        ranked.write(path, f"rate\n{rate}\n")
        ranked.run()
        assert ranked.rows("select rate from gold.rate") == [(rate,)]
    ranked.write("include/notes.md", "Another file.")
    assert ranked.status(GOLD).state == "fresh"


def test_a_file_whose_name_cannot_be_seen_is_refused(ranked):
    ranked.write("include/sql/shop/gold/rate.py", READING.replace("READ", "(HERE / 'setar'[::-1]).read_text()"))
    ranked.write("include/sql/shop/gold/rates", "1")
    assert "has read include/sql/shop/gold/rates under a name" in str(ranked.attempt()[GOLD, "rate"])


def test_a_model_is_given_json_as_text_and_may_return_it_as_text_or_as_lists(shop):
    shop.write("include/sql/shop/silver/tags.sql", "/* key: [item] */ select item, [shop] as tags from bronze.items")
    model = '''
        """
        key: [item]
        inputs: {tags: silver.tags}
        types: {item: text, tags: json, lengths: json}
        """
        import json


        def model(tags):
            return tags.append_column("lengths", [[[len(json.loads(each)[0])] for each in tags["tags"].to_pylist()]])
    '''
    shop.write("include/sql/shop/gold/tags.py", model)
    shop.stock("apple,north,1")
    shop.run()
    assert shop.rows("select * from gold.tags") == [("apple", '["north"]', "[5]")]
