"""What a developer does in a branch, through the command line."""

import json

import pytest

import headwater
from headwater.branches.opening import open_to_run
from headwater.branches.runs import run_in_branch
from headwater.project.selection import select
from headwater.transform import choosing
from tests import customers
from tests.branches.branching import Branch, all_of_production
from tests.team import COST, FINANCE, GROSS, ORDERS, SALES

pytestmark = pytest.mark.long

TIERS = "include/sql/sales/gold/tiers.sql"
TARGETS = """
    type: files
    description: Only the branch has these.
    schedule: "0 * * * *"
    settle: 0 seconds
    tables:
      targets: {folder: targets, key: [customer], columns: {customer: integer, target: integer}}
"""


@pytest.fixture
def branch(team):
    return Branch(team.colleague())


@pytest.mark.every_engine
def test_a_branch_builds_only_what_differs_and_keeps_it(team, branch):
    production = all_of_production(team)
    assert (branch.run(), branch.own_tables) == ([], [])
    branch.checkout.edit(TIERS, "// 5", "// 2")
    assert branch.run() == ["tiers", "customers"]
    assert (branch.run(), branch.own_tables) == ([], ["gold.customers", "gold.tiers"])
    assert branch.table("gold.customers") == {1: (100, 11, 5, 100)}
    assert branch.documents("customers/1")["tier"] == 5
    assert branch.documents("margins/1")["margin"] == 89
    assert all_of_production(team) == production

    branch.checkout.edit("include/sql/crm/gold/customers.sql", "l.largest\n", "l.largest + 1 as largest\n")
    assert (branch.run(), branch.table("gold.customers")) == (["customers"], {1: (100, 11, 5, 101)})


def test_an_edit_that_is_taken_back_leaves_nothing_of_its_own(branch):
    branch.checkout.edit(GROSS, "+ 0", "+ 10")
    branch.run()
    branch.checkout.edit(GROSS, "+ 10", "+ 0")
    assert (branch.run(), branch.own_tables, branch.documents("customers/1")["gross"]) == ([], [], 100)
    assert not branch.folder.joinpath("documents.sqlite").exists()


def test_a_selection_builds_what_it_needs_and_names_what_is_left(branch):
    branch.checkout.edit(GROSS, "+ 0", "+ 10")
    done = branch.command("run", "gold.cost")
    assert (branch.own_tables, branch.table("gold.cost")) == (["gold.cost", "gold.gross"], {1: (12,)})
    assert "not up to date there: serve_board, transform_sales_gold_2" in done.stderr
    assert (branch.run("gold.cost"), branch.run("gold.cost", "--force")) == ([], ["cost"])


@pytest.mark.every_engine
def test_it_says_when_production_has_moved_on_and_the_next_run_catches_up(team, branch):
    branch.checkout.edit(TIERS, "// 5", "// 2")
    branch.checkout.edit("include/sql/crm/silver/largest.sql", "max(amount)", "-max(amount)")
    branch.run()
    team.charge(9)
    team.run()
    done = branch.command("sql", "select cost from gold.cost", "--format", "csv")
    assert (done.stdout, "local has moved on in ingest_fees" in done.stderr) == ("cost\n11\n", True)
    assert "has replaced the documents" in branch.attempt("doc", "margins/1").stderr
    assert branch.run("gold.cost") == ["tiers", "customers"]  # the fees do not reach `largest`
    assert branch.table("gold.customers") == {1: (100, 19, 9, -100)}
    assert "moved on" not in branch.command("status").stderr


def test_it_shows_no_rows_of_releases_that_production_has_pruned(team, branch):
    branch.run()
    team.edit("headwater.yaml", '"days": 90, "releases": 10', '"days": 0, "releases": 1')
    for amount in (200, 300):
        team.order((1, 1, amount))
        team.run()
    done = branch.attempt("sql", "select * from gold.gross")
    assert (done.returncode, done.stdout, "no longer has the releases" in done.stderr) == (2, "", True)
    branch.run()
    assert branch.table("gold.gross") == {1: (300,)}


@pytest.mark.every_engine
def test_diff_why_report_and_query_read_the_branch(branch):
    branch.checkout.edit(COST, "* 1 +", "* 2 +")
    branch.run()
    assert (
        branch.command("diff", "gold.cost", "--format", "csv").stdout == "_change,customer,cost\nwas,1,11\nnow,1,21\n"
    )
    story = branch.command("why", "gold.cost", "customer=1").stdout
    assert all(each in story for each in ("21", "* 2", "orders/0000.csv")), story
    branch.command("report")
    page = (branch.folder / "report.html").read_text()
    assert ("local, branch try-it" in page, '["1", "21"]' in page) == (True, True)
    rows = headwater.query("select cost from gold.cost", project=branch.checkout.root, branch=branch.name)
    assert rows.to_pylist() == [{"cost": 21}]


@pytest.mark.every_engine
def test_it_fetches_a_new_source_and_leaves_those_of_production_to_production(team, branch):
    branch.checkout.write("include/sources/targets.yaml", TARGETS)
    branch.checkout.write(
        "include/sql/crm/gold/gaps.sql",
        "/* key: [customer] */ select customer, target - gross as gap "
        "from bronze.targets join gold.gross using (customer)",
    )
    team.deliver("targets", "customer,target", (1, 150))
    team.order((2, 1, 20))
    production = all_of_production(team)
    branch.run()
    assert branch.table("gold.gaps") == {1: (50,)}
    branch.run(ORDERS)
    assert (branch.table("gold.gaps"), all_of_production(team)) == ({1: (30,)}, production)

    team.remove(team.shared / "inbox/targets")
    team.order((3, 1, 5))
    team.run()
    branch.run()
    assert branch.table("gold.gaps") == {1: (25,)}


def test_a_layer_that_production_holds_is_built_in_the_branch(team, branch):
    team.order((1, 1, 500))
    team.run()
    team.act(SALES, "rollback", to_release=1)
    branch.checkout.edit(GROSS, "+ 0", "+ 1")
    branch.run()
    assert (branch.table("gold.gross"), team.status(SALES).state) == ({1: (501,)}, "held")


def test_a_failed_check_alerts_nobody_and_its_rows_can_be_seen(team, branch, site):
    branch.checkout.use(alerts={"connection": "chat"})
    branch.variables["AIRFLOW_CONN_CHAT"] = site.url
    branch.checkout.edit(COST, "* 1 +", "* 100 +")
    assert (branch.attempt("run").returncode, site.requests) == (1, [])
    assert json.loads(branch.command("failing", "gold.cost", "--format", "json").stdout)[0]["cost"] == 1001
    assert (branch.table("gold.cost"), team.status(FINANCE).state) == ({1: (11,)}, "fresh")
    assert f"not up to date there: {FINANCE}" in branch.command("diff", "gold.cost").stderr
    assert "headwater failing --branch try-it gold.cost" in branch.command("status").stdout


def test_a_warning_of_production_stands_in_the_branch(team):
    team.edit(TIERS, "key: [customer]", "{key: [customer], checks: [{expect: tier > 5, severity: warning}]}")
    team.run()
    (branch := Branch(team.colleague())).run()
    assert json.loads(branch.command("failing", "gold.tiers", "--format", "json").stdout)[0]["tier"] == 2


def test_a_sources_edit_that_is_taken_back_takes_back_what_it_has_fetched(team, branch):
    team.order((2, 1, 20))
    branch.checkout.edit("include/sources/orders.yaml", "amount: integer", "amount: {type: integer, max: 500}")
    branch.run()
    assert branch.table("gold.gross") == {1: (120,)}
    branch.checkout.edit("include/sources/orders.yaml", "{type: integer, max: 500}", "integer")
    assert (branch.run(), branch.own_tables, branch.table("gold.gross")) == ([], [], {1: (100,)})


def test_a_sources_edit_that_has_failed_and_is_taken_back_leaves_productions_files_waiting(team, branch):
    team.order((2, 1, 20))
    needing_more = "amount: integer, extra: {type: text, required: true}"
    branch.checkout.edit("include/sources/orders.yaml", "amount: integer", needing_more)
    assert branch.attempt("run").returncode != 0
    branch.checkout.edit("include/sources/orders.yaml", needing_more, "amount: integer")
    assert (branch.run(), branch.own_tables, branch.table("gold.gross")) == ([], [], {1: (100,)})


def test_a_renamed_source_is_not_told_to_change_productions_stage(branch):
    sources = branch.checkout.root / "include/sources"
    (sources / "orders.yaml").rename(sources / "sales.yaml")
    assert "Leave the table in that source while you try your edits" in branch.attempt("run").stderr


def test_an_edited_seed_that_is_not_loaded_is_named(team):
    tables = "{rates: {key: [tier], columns: {tier: integer}}}"
    team.write("include/sources/lists.yaml", f"{{type: seed, description: Lists., tables: {tables}}}")
    team.write("include/seeds/rates.csv", "tier\n1\n")
    team.run()
    branch, note = Branch(team.colleague()), "not up to date there: ingest_lists"
    for text, selected, is_behind in (("2", ["gold.gross"], True), ("x", [], True), ("3", [], False)):
        branch.checkout.write("include/seeds/rates.csv", f"tier\n{text}\n")
        branch.attempt("run", *selected)
        assert (note in branch.command("sql", "select * from bronze.rates").stderr) == is_behind, text


def test_a_large_table_is_built_anew_and_only_its_last_version_is_kept(branch, monkeypatch):
    monkeypatch.setattr(choosing, "_ROWS_COMPARED_IN_A_BRANCH", 0)
    sql = "select count(*) from duckdb_tables() where database_name = current_database() and table_name like 'gold_t%'"
    for old, new in (("// 5", "// 4"), ("// 4", "// 3"), ("// 3", "// 2")):
        branch.checkout.edit(TIERS, old, new)
        project = branch.checkout.project
        with open_to_run(project, branch.checkout.services, branch.name, copies_personal=False) as opened:
            reports = list(run_in_branch(opened, select(project, ["gold.tiers"]), [], is_forced=False, is_offline=True))
        assert "1 row, 1 added" in {each.task: each.result.message for each in reports}["tiers"]
    assert (branch.rows(sql), branch.table("gold.tiers")) == ([(1,)], {1: (5,)})


def test_a_branch_is_named_listed_and_dropped(branch):
    assert "cannot name a branch" in Branch(branch.checkout, "../x").attempt("run").stderr
    assert "has no branch 'try-it'" in branch.attempt("status").stderr
    branch.run()
    assert "Did you mean 'try-it'" in Branch(branch.checkout, "try-ir").attempt("status").stderr
    assert branch.checkout.command("branches", "--drop", branch.name).returncode == 0
    assert (branch.folder.exists(), "no branch" in branch.checkout.command("branches").stdout) == (False, True)


@pytest.fixture
def people(new_team):
    customers.become_customers(new_team)
    new_team.write(
        "include/sql/shop/gold/cities.sql",
        "/* key: [city] */ select city, sum(spent) as spent from silver.customers group by city",
    )
    new_team.write("include/sql/shop/marts/cards.sql", "/* key: [email] */ select email, city from gold.customers")
    new_team.write(
        "include/publications/shop.yaml",
        "{description: A card for each., collection: cards, id: email, document: {table: marts.cards}}",
    )
    new_team.deliver(
        "customers", customers.HEADER, ("1", "zq7ann@example.com", "Oslo", 5), ("2", "bo@example.com", "Oslo", 1)
    )
    new_team.run()
    return new_team


@pytest.mark.cloud
@pytest.mark.parametrize("engine", ["postgres"])
def test_personal_columns_reach_the_laptop_only_if_that_is_asked_for(people, engine):
    branch = Branch(people.colleague())
    branch.checkout.edit("include/sql/shop/gold/cities.sql", "customers group", "customers where email like 'z%' group")
    branch.run()
    branch.command("report")
    assert branch.table("gold.cities") == {"Oslo": (5,)}
    assert branch.rows("select max(email) from gold.customers") == [("zq7ann@example.com",)]

    branch.checkout.edit(customers.GOLD_MODEL, "city, spent", "upper(city) as city, spent")
    done = branch.attempt("run")
    assert (done.returncode, "gold.customers has personal values (email)" in done.stderr) == (2, True)
    assert not branch.has_bytes("zq7ann")
    branch.run("--copy-personal")
    assert (branch.documents("cards/bo@example.com")["city"], branch.has_bytes("zq7ann")) == ("OSLO", True)


@pytest.mark.cloud
@pytest.mark.parametrize("engine", ["postgres"])
def test_productions_marks_count_in_a_checkout_that_lacks_them_and_a_later_mark_empties_the_branch(people, engine):
    branch = Branch(people.colleague())
    branch.checkout.edit("include/sql/shop/gold/cities.sql", "sum(spent)", "max(spent)")
    branch.checkout.edit(customers.SOURCE, "{type: text, personal: true}", "{type: text, prefix: z}")
    people.deliver("customers", customers.HEADER, ("3", "zq7cy@example.com", "Rome", 1))
    assert "bronze.customers has personal values (email)" in branch.attempt("run").stderr
    assert not branch.has_bytes("zq7")

    branch.checkout.edit(customers.SOURCE, "prefix: z", "personal: true")
    branch.run()
    assert branch.has_bytes("Oslo")
    branch.checkout.edit(customers.SOURCE, "city: text", "city: {type: text, personal: true}")
    assert ("is emptied" in branch.attempt("status").stderr, branch.has_bytes("Oslo")) == (True, False)


@pytest.mark.cloud
@pytest.mark.parametrize("engine", ["postgres"])
def test_files_with_personal_values_are_not_fetched_under_any_other_declaration(people, engine):
    def try_in_branch(name, files):
        branch = Branch(people.colleague(), name)
        for path, text in files.items():
            branch.checkout.write(path, text) if text else branch.checkout.remove(path)
        done = branch.attempt("run", "ingest_geo" if "include/sources/geo.yaml" in files else "ingest_shop")
        assert ("--copy-personal" in done.stderr, branch.has_bytes("zq7")) == (True, False), name

    def source(table):
        declared = "{folder: customers, key: [id], columns: {id: text, city: text}}"
        return f"{{type: files, description: Homes., schedule: '0 * * * *', tables: {{{table}: {declared}}}}}"

    people.remove("include/sql")
    people.remove("include/publications")
    people.deliver("customers", customers.HEADER, ("3", "zq7cy@example.com", "Rome", 1))
    try_in_branch("renamed-table", {customers.SOURCE: source("clients")})
    try_in_branch("same-folder", {"include/sources/geo.yaml": source("homes")})
    try_in_branch("renamed-source", {"include/sources/geo.yaml": source("homes"), customers.SOURCE: None})
    people.write(customers.SOURCE, source("customers"))
    people.run()
    try_in_branch("no-longer-declared", {})


@pytest.mark.cloud
@pytest.mark.parametrize("engine", ["postgres"])
def test_a_warning_does_not_bring_the_values_of_a_column_that_only_the_checkout_marks(team, engine):
    check = "/* key: [id]\nchecks: [{expect: email = '', severity: warning}] */"
    team.write("include/sql/sales/gold/mails.sql", f"{check} select id, 'zq7' || amount as email from silver.orders")
    team.run()
    branch = Branch(team.colleague())
    branch.checkout.edit("include/sources/orders.yaml", "amount: integer", "amount: {type: integer, personal: true}")
    branch.attempt("run")
    assert (branch.folder.exists(), branch.has_bytes("zq7100")) == (True, False)


@pytest.mark.every_engine
def test_an_erasure_empties_the_branches_here_and_the_others_empty_themselves(people):
    here, there = Branch(people, "here"), Branch(people.colleague(), "there")
    for branch in (here, there):
        branch.checkout.edit(customers.GOLD_MODEL, "city, spent", "upper(city) as city, spent")
        branch.run("--copy-personal")
        assert branch.has_bytes("zq7ann")
    people.edit(customers.GOLD_MODEL, "upper(city) as city", "city")
    done = people.command("erase", "bronze.customers", "id=1", "--yes")
    assert done.returncode == 0, done.stderr
    assert ("builds them again: here." in done.stdout, "Branches in other checkouts" in done.stdout) == (True, True)
    assert ("branch_there_" in done.stdout) == (people.services.profile.ledger is not None)
    assert not here.has_bytes("zq7ann")

    assert "has to be built again" in there.attempt("sql", "select * from gold.customers").stderr
    assert not there.has_bytes("zq7ann")
    there.run()
    assert (there.rows("select id, city from gold.customers"), there.has_bytes("zq7ann")) == ([("2", "OSLO")], False)
