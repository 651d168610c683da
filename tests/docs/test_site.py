import re
import subprocess
import sys
from typing import get_args

import pytest

from headwater import __version__
from headwater.reports.status import State
from manual import reference
from tests.docs.examples import ROOT, run_in_shell


def test_the_reference_pages_are_current():
    assert [path.name for path, text in reference.pages().items() if path.read_text() != text] == [], "run `make docs`"


def test_each_state_is_explained():
    explained = re.findall(r"^\| `(\w+)` \|", (reference.FOLDER / "states.md").read_text(), re.MULTILINE)
    assert sorted(explained) == sorted(get_args(State))


def test_the_version_that_is_printed_heads_the_changelog(tmp_path):
    assert run_in_shell("headwater --version", tmp_path).stdout == f"headwater {__version__}\n"
    assert re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == __version__


@pytest.mark.long
def test_the_site_builds_with_no_broken_link_and_can_be_searched(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "concepts.html#quarantine" in (tmp_path / "search/search_index.json").read_text()
