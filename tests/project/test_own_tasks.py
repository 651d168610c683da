import pytest

from headwater.orchestration.rendering.dag_files import render_all
from headwater.orchestration.rendering.task_problems import own_task_problems
from tests.workspace import INGEST, SERVE

SOURCE, PUBLICATION = "include/sources/shop.yaml", "include/publications/shop.yaml"
BASH = "airflow.providers.standard.operators.bash.BashOperator"


def declare(shop, settings, group="before", path=SOURCE):
    shop.edit(path, "description:", f"{group}:\n  mine:\n    {{{settings}}}\ndescription:")


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ("operator: airflow.providers.nothing.Operator", "cannot import airflow.providers.nothing"),
        (f"operator: {BASH}s", "Did you mean 'BashOperator'"),
        ("operator: pathlib.Path", "pathlib has no operator 'Path'"),
        (f"operator: {BASH}, arguments: {{bash_comand: ls}}", "no argument 'bash_comand'. Did you mean 'bash_command'"),
        (f"operator: {BASH}", "bash_command"),
        (f"operator: {BASH}, arguments: {{bash_command: ls, trigger_rule: always}}", "sets `trigger_rule` itself"),
        (f"operator: {BASH}, arguments: {{bash_command: ls, on_retry_callback: 'no:f'}}", "cannot import 'no:f'"),
        (f"operator: {BASH}, arguments: {{bash_command: ls, retry_delay: soon}}", "not a length of time"),
        (f"operator: {BASH}, arguments: {{bash_command: ls}}, profiles: [gpc]", "unknown profile 'gpc'"),
        (f"operator: {BASH}, needs: [mine]", "in a circle"),
        (f"operator: {BASH}, needs: [mien]", "has no task 'mien'"),
    ],
)
def test_a_mistake_is_found_at_its_line(shop, settings, told):
    declare(shop, settings)
    [problem] = [*shop.project.problems, *own_task_problems(shop.project)]
    assert (problem.path, problem.line in (2, 3, 4), told in problem.message) == (SOURCE, True, True), problem


def test_arguments_keep_their_types_and_text_stays_text(shop):
    arguments = """{bash_command: 'a" + exit() + "', append_env: false, env: {A: "1", B: 0700}, retry_delay: 2 min}"""
    declare(shop, f"operator: {BASH}, arguments: {arguments}", "after")
    rendered = {"__file__": "nowhere/ingestion/dag.py"}
    exec(render_all(shop.project)[f"ingestion/{INGEST}.py"], rendered)
    task = rendered["dag"].get_task("after.mine")
    assert (task.bash_command, task.append_env, task.env) == ('a" + exit() + "', False, {"A": "1", "B": "0700"})
    assert (task.retry_delay.total_seconds(), task.upstream_task_ids) == (120, {"release"})


def test_a_fetch_waits_for_each_task_and_none_needs_one_that_its_profile_leaves_out(shop):
    task = f"operator: {BASH}, arguments: {{bash_command: ls}}"
    shop.edit(SOURCE, "description:", f"before: {{a: {{{task}}}, b: {{{task}, needs: [a]}}}}\ndescription:")
    rendered = {"__file__": "nowhere/ingestion/dag.py"}
    exec(render_all(shop.project)[f"ingestion/{INGEST}.py"], rendered)
    assert rendered["fetch"].upstream_task_ids == {"before.a", "before.b"}
    shop.edit(SOURCE, "{a: {", "{a: {profiles: [gcp], ")
    assert "would be skipped unnoticed" in shop.project.problems[0].message


def test_they_rebuild_nothing_and_a_command_says_that_it_leaves_them_out(stocked):
    declare(stocked, f"operator: {BASH}, arguments: {{bash_command: ls}}", "after", PUBLICATION)
    assert stocked.states()[SERVE] == "fresh"
    assert "only Airflow runs them: after.mine" in stocked.command("run", SERVE, "--force").stderr
