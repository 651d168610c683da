"""What else goes wrong on call, with real processes. None may lose anything, and each must say what happened."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import duckdb
import pytest

from tests.workspace import INGEST, Workspace

pytestmark = pytest.mark.long


@contextmanager
def started(shop, *arguments):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, "-m", "headwater", *arguments], cwd=shop.root, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.every_engine
def test_of_two_runs_at_once_one_may_give_way_and_the_file_is_delivered_once(stocked):
    stocked.stock("apple,north,9", file="new.csv")
    with started(stocked, "run") as one, started(stocked, "run") as other:
        for process in (one, other):
            said = process.communicate()[0]
            assert process.returncode == 0 or "another run has taken over" in said, said
            assert "Traceback" not in said
    assert stocked.served_shops()["north"]["apple"] == 9
    assert (stocked.control["sequence"], stocked.rows("select count(*) from ledger.deliveries")) == (2, [(2,)])
    assert stocked.rows("select count(*) from ledger.failures") == [(0,)]


def test_a_load_that_wakes_up_after_a_later_run_cannot_write(stocked):
    nap = "os.kill(os.getpid(), signal.SIGSTOP) or {} if os.environ.get('NAP') else {}"
    stocked.write("include/nap.py", f"import os, signal\nnap = lambda rows, delivery: {nap}")
    stocked.edit("include/sources/shop.yaml", "key: [item]", "key: [item]\n    screen: include.nap:nap")
    assert stocked.command("run").returncode == 0
    stocked.stock("apple,north,8")
    stocked.task(INGEST, "fetch", "by_hand")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAP", "1")
        with started(stocked, "step", INGEST, "load") as sleeper:
            patch.undo()
            os.waitpid(sleeper.pid, os.WUNTRACED)
            stocked.stock("apple,north,9")
            assert stocked.command("run").returncode == 0
            before = stocked.layers()
            sleeper.send_signal(signal.SIGCONT)
            assert "run 'by_hand' does not own a release" in sleeper.communicate()[0]
    assert stocked.layers() == before
    assert stocked.served_shops()["north"]["apple"] == 9


def test_a_warehouse_open_in_another_program_is_named_and_the_next_run_catches_up(stocked):
    stocked.stock("apple,north,9")
    with duckdb.connect(stocked.root / "data/warehouse.duckdb", read_only=True):
        result = stocked.command("run")
    assert (result.returncode, "is open in another program. Close it there" in result.stderr) == (1, True)
    assert "Traceback" not in result.stderr
    stocked.run()
    assert stocked.served_shops()["north"]["apple"] == 9


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", tmp_path], capture_output=True, check=False
    ).returncode:
        pytest.skip("only root can mount a small file system")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_is_named_and_the_next_run_catches_up(small_disk):
    shop = Workspace(small_disk).become_shop()
    shop.stock("apple,north,1")
    shop.run()
    failed = set()
    for price, room in enumerate((0, 4, 8, 16, 32, 64, 256, 1024), 2):
        before = shop.served_shops()
        shop.stock(*(f"item{at},north,{price}" for at in range(300)), f"apple,north,{price}")
        disk = os.statvfs(small_disk)
        with (small_disk / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, disk.f_bavail * disk.f_frsize - room * 1024)
        errors = {task: str(each) for task, each in shop.attempt().items() if isinstance(each, Exception)}
        (small_disk / "filler").unlink()
        for task, message in errors.items():
            assert "No space left on device" in message or "disk is full" in message, (task, message)
            assert "Traceback" not in message
        failed |= errors.keys()
        assert shop.served_shops()["north"]["apple"] in (before["north"]["apple"], price)
        shop.run()
        assert set(shop.served_shops()["north"].values()) == {price}
    assert len(failed) > 1
