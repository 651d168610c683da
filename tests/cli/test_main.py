import json

import pytest

from tests.workspace import GOLD, INGEST, SERVE, SILVER, Workspace


def test_init_writes_a_project_that_checks_and_never_overwrites(shop):
    assert shop.command("init", "new").returncode == 0
    assert len(list(shop.root.glob("new/dags/*/*.py"))) == 11
    assert (shop.root / "new/schemas/source.json").is_file()
    assert (shop.root / "new/data/inbox/prices").is_dir()
    again = shop.command("init", "new")
    assert (again.returncode, "already has headwater.yaml" in again.stderr) == (2, True)


@pytest.mark.long
def test_a_new_project_runs_with_no_data_and_says_why_nothing_is_served(tmp_path):
    workspace = Workspace(tmp_path)
    assert workspace.command("check").returncode == 0
    run = workspace.command("run", "--offline")
    assert (run.returncode, "serve_stoxx: nothing to publish yet" in run.stdout) == (0, True)
    assert "euro_stoxx_50" not in workspace.command("status").stdout
    workspace.edit("include/indices/euro_stoxx_50.yaml", "example: true", "")
    workspace.command("run", "--offline")
    assert "euro_stoxx_50 is held: no prices yet." in workspace.command("status").stdout


def test_run_exits_1_for_a_refused_file_and_still_publishes_the_rest(shop):
    shop.stock("apple,north,1")
    shop.drop("items/odd.csv", "a,b\n1,2")
    run = shop.command("run")
    assert (run.returncode, "refused items/odd.csv" in run.stderr) == (1, True)
    assert json.loads(shop.command("doc", "shops/north").stdout)["total"] == 1
    assert shop.command("run").returncode == 0


def test_run_exits_1_for_a_failed_check(shop):
    shop.stock("apple,north,5000")
    run = shop.command("run")
    assert (run.returncode, "check 'price < 1000' failed" in run.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run", "serve_shops"], 2, "Did you mean 'serve_shop'?"),
        (["run", "--profile", "prod"], 2, "unknown profile 'prod'"),
        (["step", SILVER, "item"], 2, "Did you mean 'items'?"),
        (["step", SILVER, "items"], 1, "does not own a release"),
        (["sql", "select 1"], 2, "nothing has been built yet"),
        (["doc", "shops/nowhere"], 1, "nothing is served at shops/nowhere"),
    ],
)
def test_a_wrong_command_gets_a_message_and_no_traceback(shop, arguments, status, message):
    result = shop.command(*arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_step_runs_one_task(shop):
    shop.stock("apple,north,1")
    said = [shop.command("step", INGEST, task).stdout for task in ("fetch", "load", "validate", "release")]
    assert said[-1] == "release 1: 1 of 1 tables changed\n"


def test_sql_prints_each_format_and_keeps_text_as_text(shop):
    shop.stock("=1+1,[red]\x1b[2J,1.5")
    shop.run()
    query = "select item, shop, -price as price, date '2024-01-31' as day from silver.items"
    assert json.loads(shop.command("sql", query, "--format", "json").stdout) == [
        {"item": "=1+1", "shop": "[red]\x1b[2J", "price": -1.5, "day": "2024-01-31"}
    ]
    assert shop.command("sql", query, "--format", "csv").stdout.splitlines()[1] == "'=1+1,[red]\x1b[2J,-1.5,2024-01-31"
    assert shop.command("sql", query).stdout.split()[-4:] == ["=1+1", "[red]\\x1b[2J", "-1.5", "2024-01-31"]


def test_status_as_json_has_each_units_release_age_and_state(stocked):
    stocked.edit("include/sql/shop/gold/items.sql", "select", "select distinct")
    units = json.loads(stocked.command("status", "--json").stdout)
    assert [(each["unit"], each["release"], each["state"], each["reasons"]) for each in units] == [
        (INGEST, 1, "fresh", []),
        (SILVER, 1, "fresh", []),
        (GOLD, 1, "stale", ["its code changed"]),
        (SERVE, 1, "waiting", [f"for {GOLD}, which is stale"]),
    ]
    assert all(each["age_seconds"] >= 0 for each in units)
