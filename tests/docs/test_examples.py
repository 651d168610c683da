"""Each example in the manual prints what the page shows."""

import json
import os
import re
import shutil

import pytest

from tests.backends import scratch_database
from tests.dbt.conftest import DBT
from tests.docs.examples import PAGES, ROOT, Command, examples_in, run_example, run_in_shell, unlabelled_blocks
from tests.standins.servers import unavailable

_FIRST_COMMANDS = {
    "an empty folder": "true",
    "an empty folder and dbt": "true",
    "an empty project": "headwater init . --empty",
    "an empty project and PostgreSQL": "headwater init . --empty",
    "the example project": "headwater init .",
}
EXAMPLES = [
    pytest.param(each, id=f"{page.stem}-{n}", marks=pytest.mark.cloud if " and " in each.start else pytest.mark.long)
    for page in PAGES
    for n, each in enumerate((each for each in examples_in(page) if each.start), 1)
    if page.stem != "tutorial"
]


@pytest.fixture(scope="module")
def after_tutorial(tmp_path_factory):
    [tutorial] = examples_in(ROOT / "docs/tutorial.md")
    run_example(tutorial, folder := tmp_path_factory.mktemp("tutorial"))
    return folder / "weather"


@pytest.mark.long
def test_the_tutorial_ends_with_the_corrected_document(after_tutorial):
    assert json.loads(run_in_shell("headwater doc cities/Oslo", after_tutorial).stdout)["mean_celsius"] == 20


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_prints_what_its_page_shows(example, tmp_path, request, monkeypatch):
    if example.start == "the tutorial's project":
        shutil.copytree(request.getfixturevalue("after_tutorial"), tmp_path, dirs_exist_ok=True)
    else:
        assert run_in_shell(_FIRST_COMMANDS[example.start], tmp_path).returncode == 0
    if "PostgreSQL" in example.start:
        with scratch_database("postgres", request, monkeypatch) as connection:
            server = request.getfixturevalue("postgres_uri").rpartition("/")[0]
            run_example(example, tmp_path, APP_DATABASE=f"{server}/{json.loads(connection)['schema']}")
    elif "dbt" in example.start:
        if not DBT.exists():
            unavailable("no dbt: make .venv-dbt/installed")
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{DBT.parent}")
        run_example(example, tmp_path, DO_NOT_TRACK="1")
    else:
        run_example(example, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_shows_no_output_that_is_not_run(page):
    assert [each.commands for each in examples_in(page) if not each.start] == []
    assert unlabelled_blocks(page) == []


def test_output_that_differs_or_comes_in_another_order_is_noticed():
    command = Command("true", "Oslo ... 20\nCairo\n")
    assert [command.has_printed(each) for each in ("Oslo  is 20 Cairo", "Oslo 21 Cairo", "Cairo Oslo 20")] == [1, 0, 0]


@pytest.mark.long
def test_an_empty_project_has_nothing_of_the_examples_and_render_says_what_it_deletes(tmp_path):
    done = run_in_shell("headwater init . --empty && headwater check && headwater run && headwater status", tmp_path)
    assert done.returncode == 0, done.stdout
    for file in (each for each in tmp_path.rglob("*") if each.is_file() and "data" not in each.parts):
        assert not re.search(r"stoxx|stock|indices|yahoo|yfinance|sales", file.read_text(), re.IGNORECASE), file
    source = "{type: files, description: x, schedule: '@daily', tables: {a: {folder: a, key: [k], columns: {k: text}}}}"
    (file := tmp_path / "include/sources/a.yaml").write_text(source)
    run_in_shell("headwater render", tmp_path)
    file.unlink()
    assert "deleted dags/ingestion/ingest_a.py" in run_in_shell("headwater render", tmp_path).stdout
