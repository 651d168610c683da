"""Rows that a killed process has left in a temporary folder do not stay on the machine."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from headwater.temporary import delete_abandoned_folders

WRITES_ROWS = """
import sys
from headwater.temporary import temporary_folder
with temporary_folder() as folder:
    (folder / "rows").write_text("ada@example.org")
    print(folder / "rows", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@contextmanager
def writing_rows():
    command = [sys.executable, "-c", WRITES_ROWS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process, Path(process.stdout.readline().strip())


def test_the_next_process_deletes_the_folder_of_a_killed_one_and_not_of_a_running_one():
    with writing_rows() as (_, in_use), writing_rows() as (killed, abandoned):
        killed.kill()
        killed.wait()
        assert abandoned.exists()
        with writing_rows():
            assert (in_use.exists(), abandoned.parent.exists()) == (True, False)
    assert not in_use.parent.exists()


def test_a_link_with_such_a_name_is_not_followed(tmp_path):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/march.csv").write_text("kept")
    (tmp_path / "headwater-temporary-link").symlink_to(tmp_path / "reports")
    delete_abandoned_folders()
    assert (tmp_path / "reports/march.csv").read_text() == "kept"
