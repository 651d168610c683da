import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.long
DOCS = Path(__file__).parents[1] / "docs"


def printed_by(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def assert_in_order(promised, printed):
    assert re.search(".*".join(map(re.escape, promised)), printed, re.DOTALL), printed


def test_the_tutorial_and_the_examples_that_go_on_from_it_print_what_they_say(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL))
    promised = re.findall(r"^# (.*)", script, re.MULTILINE)
    assert len(promised) == 9
    assert_in_order(promised, printed_by(script, tmp_path))

    project = tmp_path / "weather"
    examples = re.findall(r"(?:`(\S+)`:\n\n```\w+|```console)\n(.*?)```", (DOCS / "models.md").read_text(), re.DOTALL)
    assert len(examples) == 16
    for path, text in examples:
        if path:
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_text(text)
        else:
            commands = re.findall(r"^\$ (.*)", text, re.MULTILINE)
            promised = [part for line in text.splitlines() if line[:2] != "$ " for part in line.split("...")]
            assert_in_order(promised, printed_by("\n".join(commands), project))


def test_an_empty_project_has_nothing_of_the_examples_and_render_says_what_it_deletes(tmp_path):
    printed_by("headwater init . --empty && headwater check && headwater run && headwater status", tmp_path)
    for file in (each for each in tmp_path.rglob("*") if each.is_file() and "data" not in each.parts):
        assert not re.search(r"stoxx|stock|indices|yahoo|yfinance|sales", file.read_text(), re.IGNORECASE), file
    source = "{type: files, description: x, schedule: '@daily', tables: {a: {folder: a, key: [k], columns: {k: text}}}}"
    (file := tmp_path / "include/sources/a.yaml").write_text(source)
    printed_by("headwater render", tmp_path)
    file.unlink()
    assert "deleted dags/ingestion/ingest_a.py" in printed_by("headwater render", tmp_path)
