import subprocess
import sys

import pytest

from headwater.errors import DataError, TransientError, UsageError


def test_a_warehouse_open_in_another_program_is_a_passing_fault(stocked):
    hold = "import duckdb; c = duckdb.connect('data/warehouse.duckdb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], cwd=stocked.root, **pipes) as other:
        other.stdout.readline()
        with pytest.raises(TransientError, match="open in another program"):
            stocked.run()
        other.communicate(b"\n")
    assert stocked.run()


def test_a_users_query_cannot_write(stocked):
    with pytest.raises(DataError, match="read-only"):
        stocked.rows("delete from ledger.releases")


def test_a_warehouse_of_a_later_format_is_refused(stocked):
    with stocked.warehouse.transaction() as db:
        db.execute("update ledger.format set version = 99")
    with pytest.raises(UsageError, match=r"format 99.*Upgrade Headwater"):
        stocked.run()
