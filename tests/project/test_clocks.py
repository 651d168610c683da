"""No way to read the clock, or chance, may pass for a model that gives the same rows from the same inputs."""

from datetime import date

import pytest

from headwater.engines.duckdb.engine import connect
from headwater.errors import ProjectError
from headwater.sql.parsing import parse_select
from headwater.sql.queries import on_day
from headwater.sql.query import Query

MODEL = '''
    """
    key: [n]
    types: {n: integer}
    """
    import pyarrow as pa

    from . import _shared


    def model():
        return pa.table({"n": [_shared.used()]})
'''


@pytest.mark.parametrize(
    "written",
    [
        *("main.today()", "system.main.today()", "main.current_date()", '"current_date"', '"current_timestamp"'),
        *("t.age()", "(t).age()", "main.age(t)", "main.random()", "main.uuid()", "main.now()"),
    ],
)
def test_sql_that_reads_the_clock_or_chance_by_another_spelling_is_refused(written):
    with pytest.raises(ProjectError, match=r"clock|chance"):
        parse_select(f"select {written} as x from silver.times", "model.sql")


@pytest.mark.parametrize("written", ["today()", '"today"()', "current_date()", "TODAY ( )", "(select current_date)"])
def test_every_other_spelling_of_the_day_is_pinned(written):
    day = date(2001, 2, 3)
    sql = Query(on_day(parse_select(f"select {written} as x", "model.sql"), day), {}).as_written()
    assert connect().execute(sql).fetchall() == [(day,)]


@pytest.mark.parametrize("written", ["t.age(u)", "age(t, u)", 'times."current_date"', "'today'"])
def test_what_only_looks_like_it_is_not(written):
    assert parse_select(f"select {written} as x from silver.times", "model.sql")


@pytest.mark.parametrize(
    ("module", "line"),
    [
        ("import datetime\ndef used():\n    return datetime.date.today().day", 3),
        ("from time import time as clock\ndef used():\n    return other()\ndef other():\n    return clock()", 5),
        ("import time\nYEAR = time.strftime('%Y')\ndef used():\n    return YEAR", 2),
        ("from datetime import date\ndef used(day_of=date.today):\n    return day_of().day", 2),
        ("from time import *\ndef used():\n    return strftime('%b %d, %Y')", 3),
        ("import pandas\nDAY = 'today'\ndef used():\n    return pandas.Timestamp(DAY).day", 4),
        ("import duckdb\ndef used():\n    return duckdb.sql('select day(now())').fetchone()[0]", 3),
    ],
)
def test_a_module_that_reads_the_clock_for_a_model_is_refused_at_its_line(shop, module, line):
    shop.write("include/sql/shop/gold/n.py", MODEL)
    shop.write("include/sql/shop/gold/_shared.py", module)
    [problem] = shop.project.problems
    assert (problem.path, problem.line) == ("include/sql/shop/gold/_shared.py", line)


def test_a_function_of_that_module_which_the_model_does_not_use_may(shop):
    shop.write("include/sql/shop/gold/n.py", MODEL)
    shop.write(
        "include/sql/shop/gold/_shared.py",
        "import time\ndef used(): return 1\ndef fetch(): return time.time()\nif __name__ == '__main__': fetch()",
    )
    assert shop.project.problems == []
