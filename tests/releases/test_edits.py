"""Two checkouts and one warehouse."""

import subprocess
import sys

import pytest

from headwater.errors import UnreleasableCode
from headwater.ledger.intent import Replay
from tests.team import COST, CRM, FEES, GROSS, ORDERS, SALES, SERVE_BOARD

LEADS = "include/sql/marketing/gold/leads.sql"


def git(checkout, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], cwd=checkout.root, check=True, capture_output=True)


def commit(checkout):
    git(checkout, "add", "--all")
    git(checkout, "commit", "--allow-empty", "--message", "An edit")


def add_bonus(checkout, old, new):
    checkout.edit(GROSS, f"+ {old} as", f"+ {new} as")


def gross(checkout):
    return checkout.table("gold.gross")[1][0]


@pytest.fixture
def behind(team):
    """A colleague's checkout, one commit behind the released one, which has a bonus of 5 and a layer more."""
    git(team, "init")
    commit(team)
    laptop = team.colleague()
    add_bonus(team, 0, 5)
    team.write(LEADS, "/* key: [customer] */ select customer from gold.gross")
    commit(team)
    team.run()
    return laptop


@pytest.mark.every_engine
def test_no_command_of_a_checkout_that_is_behind_changes_code_or_views(team, behind):
    team.order((2, 1, 200))
    commands = [
        ["backfill", "orders", "--from", "2020-01-01", "--to", "2999-01-01"],
        ["backfill", "orders", "--from", "2020-01-01", "--to", "2999-01-01", "--dry-run"],
        ["rollback", ORDERS, "--to", "1"],
        ["replay"],
        ["step", SALES, "plan"],
        ["erase", "bronze.orders", "customer=1", "--yes"],
        ["run"],
    ]
    for command in commands:
        refused = behind.command(*command)
        assert (refused.returncode, GROSS in refused.stderr) == (2, True), command
    assert "--release-edits" in refused.stderr
    behind.watch()
    behind.run(SERVE_BOARD, force=True)  # it reaches no code that differs
    assert (gross(team), team.rows("select * from gold.leads")) == (105, [(1,)])
    assert team.rows("select count(*) from bronze.orders") == [(1,)]


@pytest.mark.long
def test_the_flag_releases_it_all_the_same_and_then_the_other_checkout_is_the_stranger(team, behind):
    assert behind.command("run", "--release-edits").returncode == 0
    assert (gross(team), "transform_marketing_gold" in behind.states()) == (100, False)
    with pytest.raises(UnreleasableCode, match="Only `headwater run` releases edits"):
        team.act(SALES, "replay")
    team.run()  # its commit descends from that one
    assert gross(team) == 105


@pytest.mark.long
def test_run_releases_a_clean_commit_that_descends_from_the_released_one(team, behind):
    git(behind, "pull", str(team.root))
    behind.act(ORDERS, "replay")  # the same code may be operated from anywhere
    add_bonus(behind, 5, 7)
    with pytest.raises(UnreleasableCode, match="Commit your edits"):
        behind.run()
    commit(behind)
    with pytest.raises(UnreleasableCode, match="Only `headwater run` releases edits"):
        behind.act(ORDERS, "replay")
    behind.run()
    assert gross(team) == 107

    behind.edit("include/sql/crm/gold/customers.sql", "c.cost,", "c.cost + 1 as cost,")  # it has released last
    behind.run()
    assert team.customers()[1][1] == 12
    with pytest.raises(UnreleasableCode, match="history lacks the released code"):
        team.run()


@pytest.mark.long
def test_edits_that_were_released_before_their_commit_are_not_undone_by_a_checkout_that_lacks_them(team):
    git(team, "init")
    commit(team)
    laptop = team.colleague()
    add_bonus(team, 0, 5)
    team.run()
    commit(team)
    commit(laptop)
    with pytest.raises(UnreleasableCode, match="history lacks the released code"):
        laptop.run()
    git(laptop, "pull", "--no-rebase", str(team.root))
    add_bonus(laptop, 5, 7)
    commit(laptop)
    laptop.run()
    assert gross(team) == 107


@pytest.mark.long
def test_releasing_one_dag_gives_no_right_to_those_in_which_a_checkout_is_behind(team, behind):
    behind.edit("include/sql/board/marts/margins.sql", "g.gross - c.cost", "g.gross - c.cost + 1")
    assert behind.command("run", SERVE_BOARD, "--release-edits").returncode == 0
    with pytest.raises(UnreleasableCode, match=GROSS):
        behind.act(ORDERS, "replay")


@pytest.mark.long
def test_a_deleted_layer_is_not_brought_back_and_a_new_publication_is_not_unpublished(team):
    team.write(LEADS, "/* key: [customer] */ select customer from gold.gross")
    team.run()
    laptop = team.colleague()
    team.remove(LEADS)
    publication = (
        "description: x\ncollection: tiers\nid: customer\ndocument: {table: gold.tiers}\ncontrol: {document: t}"
    )
    team.write("include/publications/tiers.yaml", publication)
    team.run()
    with pytest.raises(UnreleasableCode, match="include/sql/marketing/gold"):
        laptop.act(SALES, "replay")
    assert laptop.command("unpublish", "tiers").returncode == 2
    laptop.run(SERVE_BOARD, force=True)
    assert (list(team.store.collection("tiers")), set(team.states().values())) == (["1"], {"fresh"})


@pytest.mark.long
def test_what_a_deploy_has_released_can_be_followed_by_a_later_commit(team):
    git(team, "init")
    team.write(".gitignore", "/build/")
    add_bonus(team, 0, 5)
    commit(team)
    assert team.command("bundle", "--profile", "local").returncode == 0
    deployed = team.colleague("deployed")
    deployed.root = deployed.root / "build/bundle/headwater_project"
    deployed.run()
    add_bonus(team, 5, 7)
    with pytest.raises(UnreleasableCode, match="came from the deployed project at commit"):
        team.run()
    commit(team)
    team.run()
    assert gross(team) == 107


@pytest.mark.long
def test_a_dry_run_names_the_edits_that_it_would_release(team):
    assert "edits" not in team.attempt(FEES, intent=Replay(), is_dry_run=True)[FEES, "fetch"].message
    add_bonus(team, 0, 5)
    answer = team.attempt(ORDERS, intent=Replay(), is_dry_run=True)[ORDERS, "fetch"].message
    assert answer.endswith(f"It would release the edits in: {GROSS}")
    assert "edits" not in team.attempt(CRM, intent=Replay(), is_dry_run=True)[CRM, "plan"].message


def test_a_warehouse_inside_the_project_belongs_to_it_wherever_that_is_moved(stocked, tmp_path_factory):
    stocked.root = stocked.root.rename(tmp_path_factory.mktemp("moved") / "project")
    stocked.edit("include/sql/shop/gold/items.sql", "shop, price", "shop, price * 2 as price")
    stocked.act("ingest_shop", "replay")
    assert stocked.served_shops()["south"] == {"plum": 6}


@pytest.mark.long
def test_a_checkout_that_is_behind_does_not_take_back_a_table_that_has_moved(team):
    laptop = team.colleague()
    laptop.move(GROSS, moved := GROSS.replace("/sales/", "/retail/"))
    laptop.edit(moved, "+ 0 as", "+ 5 as")
    laptop.edit(COST, "cost < 900", "cost < 0")  # it fails, so its code stays that of the first checkout
    assert laptop.command("run", "--release-edits").returncode == 1
    with pytest.raises(UnreleasableCode, match="include/sql/sales/gold"):
        team.act(ORDERS, "replay")
    assert gross(team) == 105


@pytest.mark.long
@pytest.mark.parametrize(("old", "new"), [('"UTC"', '"Asia/Tokyo"'), ('"releases": 10', '"releases": 1')])
def test_the_day_and_what_is_pruned_count_as_code(team, old, new):
    laptop = team.colleague()
    laptop.edit("headwater.yaml", old, new)
    with pytest.raises(UnreleasableCode, match=r"headwater.yaml \(timezone or retention\)"):
        laptop.act(ORDERS, "replay")
    team.edit("headwater.yaml", old, new)
    team.run()
    laptop.act(ORDERS, "replay")


@pytest.mark.long
def test_an_uncommitted_file_outside_include_that_a_model_uses_is_a_local_edit(team, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    model = (
        '"""\nkey: [n]\ntypes: {n: integer}\n"""\nimport pyarrow, rates\ndef model(): return pyarrow.table(rates.ROWS)'
    )
    team.write("include/sql/sales/gold/rate.py", model)
    team.write("rates.py", "ROWS = {'n': [1]}")
    git(team, "init")
    commit(team)
    team.run()
    laptop = team.colleague()
    laptop.write("rates.py", "ROWS = {'n': [999]}")
    with pytest.raises(UnreleasableCode, match="Commit your edits"):
        laptop.run()


@pytest.mark.long
def test_a_restored_warehouse_still_refuses_a_checkout_that_is_behind(team):
    laptop, warehouse = team.colleague(), team.shared / "warehouse.duckdb"
    backup = warehouse.read_bytes()
    add_bonus(team, 0, 5)
    team.run()
    warehouse.write_bytes(backup)
    refused = laptop.command("replay")
    assert (refused.returncode, "differs from the code that was released" in refused.stderr) == (2, True)
    assert team.customers()[1][0] == 105
    assert team.command("run").returncode == 0
