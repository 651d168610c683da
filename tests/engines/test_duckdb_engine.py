import signal
import subprocess
import sys
import time

import pytest

from headwater.engines.duckdb import engine as duckdb_engine
from headwater.errors import DataError, TransientError, UsageError
from tests.workspace import GOOD, SILVER

DIGITS = "/* key: [n] */ " + " union all ".join(f"select {n} as n" for n in range(10))
RUNAWAY = """
    /* key: [code] */
    with thousand as (
        select 100 * a.n + 10 * b.n + c.n as n from silver.digits as a, silver.digits as b, silver.digits as c
    )
    select md5(concat_ws(' ', a.n, b.n, c.n, d.n)) as code
    from thousand as a, thousand as b, thousand as c, thousand as d
"""


def test_a_warehouse_open_in_another_program_is_a_passing_fault(stocked):
    hold = "import duckdb; c = duckdb.connect('data/warehouse.duckdb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], cwd=stocked.root, **pipes) as other:
        other.stdout.readline()
        with pytest.raises(TransientError, match="open in another program"):
            stocked.run()
        other.communicate(b"\n")
    assert stocked.run()


@pytest.fixture
def runaway(stocked):
    stocked.write("include/sql/shop/silver/digits.sql", DIGITS)
    stocked.write("include/sql/shop/silver/runaway.sql", RUNAWAY)
    return stocked


def disk_used(shop):
    return sum(each.stat().st_size for each in (shop.root / "data").rglob("*") if each.is_file())


def test_ctrl_c_stops_a_runaway_join_and_frees_the_warehouse(runaway):
    command = [sys.executable, "-m", "headwater", "run"]
    with subprocess.Popen(command, cwd=runaway.root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while disk_used(runaway) < 30 * 2**20:
                assert process.poll() is None
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    runaway.remove("include/sql/shop/silver/runaway.sql")
    runaway.run()
    assert (runaway.served_shops(), runaway.status(SILVER).state) == (GOOD, "fresh")


def test_a_runaway_join_is_stopped_at_the_disk_limit(runaway):
    runaway.use(warehouse={"engine": "duckdb", "path": "data/warehouse.duckdb", "disk_limit": "20MB"})
    assert "a query took over 20MB of disk" in str(runaway.attempt()[SILVER, "runaway"])
    assert (runaway.served_shops(), runaway.status(SILVER).state) == (GOOD, "failed")


def test_a_users_query_cannot_write(stocked):
    with pytest.raises(DataError, match="read-only"):
        stocked.rows("delete from ledger.releases")


def test_a_warehouse_of_a_later_format_is_refused(stocked):
    with stocked.warehouse.transaction() as db:
        db.execute("update ledger.format set version = 99")
    with pytest.raises(UsageError, match=r"format 99.*Upgrade Headwater"):
        stocked.run()


@pytest.mark.parametrize("column", ["price", "rowid"])
def test_many_rows_are_closed_a_stretch_at_a_time(stocked, monkeypatch, column):
    monkeypatch.setattr(duckdb_engine, "_ROWS_UPDATED_IN_ANY_ORDER", 1)
    monkeypatch.setattr(duckdb_engine, "_ROWS_UPDATED_AT_ONCE", 7)
    model = "/* key: [n] */ select n, {} as {} from generate_series(1, {}) as t (n)"
    for value, last in (("5", 50), ("case when n % 3 = 0 then 6 else 5 end", 40)):
        stocked.write("include/sql/shop/silver/numbers.sql", model.format(value, column, last))
        stocked.run()
    rows = stocked.rows("select * from silver.numbers order by n")
    assert rows == [(n, 5 if n % 3 else 6) for n in range(1, 41)]
