"""A developer edits in a branch, while production gets deliveries, edits, rollbacks and pruning."""

from contextlib import suppress
from random import Random

from headwater.branches.contents import visible_tables
from headwater.branches.opening import open_to_run, profile_or_branch
from headwater.branches.runs import run_in_branch
from headwater.errors import HeadwaterError
from headwater.ledger.opening import open_warehouse
from headwater.project.selection import select
from headwater.reports.querying import ready_to_ask
from headwater.serve.documents.snapshots import MARKS, ROW_MARKS
from headwater.serve.stores import documents_of
from headwater.sql.query import rows_of
from headwater.stores.profile import services_for
from tests.branches.branching import all_of_production, fresh_project
from tests.faults.killing import kill_after
from tests.team import COST, CRM, FEES, FINANCE, GROSS, ORDERS, SALES, SALES_SILVER, SERVE_BOARD, SERVE_CRM, SOURCE

NAME = "walk"
SEED, LISTS = "include/seeds/rates.csv", "ingest_lists"
EXTRA_FILES = {
    "include/sources/lists.yaml": """
        {type: seed, description: Lists., tables: {rates: {key: [tier], columns: {tier: integer, rate: integer}}}}""",
    SEED: "tier,rate\n2,10\n4,20\n",
    "include/sql/crm/gold/bonuses.sql": """
        /* key: [customer] */ select t.customer, r.rate from gold.tiers as t join bronze.rates as r using (tier)""",
    "include/publications/bonuses.yaml": """
        {description: Only files., exports: {bonuses: {tables: [gold.bonuses], format: csv}}}""",
}
EDITS = [
    (GROSS, "+ 0", "+ 30"),
    (GROSS, "as gross from", "as gross, count(*) as order_count from"),
    (COST, "* 1 +", "* 2 +"),
    ("include/sql/sales/silver/orders.sql", "bronze.orders", "bronze.orders where amount > 40"),
    ("include/sql/sales/gold/tiers.sql", "// 5", "// 3"),
    ("include/sql/crm/silver/largest.sql", "max(amount)", "min(amount)"),
    ("include/sql/board/marts/margins.sql", "g.gross - c.cost", "g.gross + c.cost"),
    ("include/sources/fees.yaml", "fee: integer", "fee: {type: integer}, note: text"),
    (SEED, "2,10", "2,11\n3,15"),
]
NEW_SOURCE = {
    "include/sources/targets.yaml": f"""{SOURCE}
      targets: {{folder: targets, key: [customer], columns: {{customer: integer, target: integer}}}}""",
    "include/sql/crm/gold/gaps.sql": """
        /* key: [customer] */
        select customer, target - gross as gap from bronze.targets join gold.gross using (customer)""",
}
SELECTIONS = ["gold.cost", "gold.tiers+", "+gold.customers", SALES_SILVER]
COLLECTIONS = {SERVE_CRM: "customers", SERVE_BOARD: "margins"}


class Developer:
    """It is apart from the walk, so that another process can be given it and killed."""

    def __init__(self, checkout):
        self.checkout = checkout

    @property
    def project(self):
        return self.checkout.project

    def run(self, *words):
        project = self.project
        with open_to_run(project, services_for(project, "local"), NAME, copies_personal=False) as branch:
            reports = list(run_in_branch(branch, select(project, words), [], is_forced=False, is_offline=True))
        assert not [each for each in reports if isinstance(each.result, HeadwaterError)]


def contents(workspace, branch=None):
    """Returns the rows of each table without their provenance, and each document without its marks."""
    project, found = workspace.project, {}
    with profile_or_branch(project, services_for(project, "local"), branch) as (project, services):
        with open_warehouse(services).transaction() as db:
            tables = visible_tables(db.ledger)
            stores = {name: documents_of(services, db.ledger, unit) for unit, name in COLLECTIONS.items()}
        for name in (each for each in tables if not each.startswith("quarantine.")):
            columns = ", ".join(each for each in tables[name].columns if not each.startswith("_"))
            database, sql = ready_to_ask(project, services, f"select {columns} from {name}", None)
            found[name] = sorted(map(tuple, database.ask(sql)[1]))
            with open_warehouse(services).transaction() as db:  # as a step or a report reads it
                assert len(db.engine.records(rows_of(tables[name].relation()))) == len(found[name])
    for collection, store in stores.items():
        found[collection] = {
            name: {field: value for field, value in document.items() if field not in (*MARKS, *ROW_MARKS)}
            for name, document in store.collection(collection).items()
        }
    return found


class BranchWalk:
    def __init__(self, seed, team, scratch, login):
        """`login` is a context in which the warehouse is reached as the developer reaches it."""
        self.chance, self.team, self.scratch, self.login = Random(seed), team, scratch, login
        for path, text in EXTRA_FILES.items():
            team.write(path, text)
        self.prunes = seed % 2 == 0
        if self.prunes:
            team.edit("headwater.yaml", '"days": 90, "releases": 10', '"days": 0, "releases": 2')
        team.order((1, 1, 100))
        team.charge(1)
        team.deliver("targets", "customer,target", (1, 500))
        team.run()
        self.laptop = team.colleague()
        self.developer = Developer(self.laptop)
        self.made = {self.team: set(), self.laptop: set()}

    def step(self):
        moves = {
            self.edit: 6,
            self.add_or_remove_a_source: 1,
            self.deliver_to_the_new_source: 1,
            self.deliver_to_production: 3,
            self.release_an_edit: 2,
            self.roll_back_or_resume: 1,
            self.run_a_selection: 2,
            self.kill_a_run: 1,
        }
        for move in self.chance.choices(list(moves), list(moves.values()), k=2):
            print(move.__name__)
            move()
        self.in_branch(self.developer.run)
        with self.login():
            found = contents(self.laptop, NAME)
        assert found == contents(fresh_project(self.laptop, self.scratch))
        if not self.prunes and self.chance.random() < 0.5:  # the branch's tables stay as they are until its next run
            self.deliver_to_production()
            with self.login():
                later = contents(self.laptop, NAME)
            assert later | {each: found[each] for each in COLLECTIONS.values()} == found

    def in_branch(self, work, *arguments):
        before = all_of_production(self.team)
        with self.login():
            work(*arguments)
        assert all_of_production(self.team) == before

    def _toggle(self, checkout):
        path, old, new = EDITS[at := self.chance.randrange(len(EDITS))]
        checkout.edit(path, *((new, old) if at in self.made[checkout] else (old, new)))
        self.made[checkout] ^= {at}
        print("   ", path, new, at in self.made[checkout])

    def edit(self):
        self._toggle(self.laptop)

    def add_or_remove_a_source(self):
        for path, text in NEW_SOURCE.items():
            self.laptop.remove(path) if (self.laptop.root / path).exists() else self.laptop.write(path, text)

    def deliver_to_the_new_source(self):
        self.team.deliver("targets", "customer,target", (self.chance.randint(1, 3), self.chance.randint(1, 900)))

    def deliver_to_production(self):
        """The sources load it, and the layers after them may lag."""
        if self.chance.random() < 0.7:
            self.team.order(*((at, self.chance.randint(1, 3), self.chance.randint(1, 200)) for at in self._ids()))
        else:
            self.team.charge(self.chance.randint(1, 9))
        self._run_production()

    def _ids(self):
        return self.chance.sample(range(2, 9), 2)

    def release_an_edit(self):
        self._toggle(self.team)
        self._run_production()

    def _run_production(self):
        """Once nothing lags or is held, the export has what the seed and the deliveries give."""
        lagging = self.chance.sample([SALES, FINANCE, CRM, SERVE_CRM], self.chance.choice([0, 0, 1]))
        self.team.run_all_but(*lagging)
        states = self.team.states()
        assert {states[each] for each in (ORDERS, FEES, LISTS)} == {"fresh"}
        if states["serve_bonuses"] == "fresh":
            rates = dict(map(int, line.split(",")) for line in (self.team.root / SEED).read_text().split()[1:])
            tiers = self.team.table("gold.tiers")
            expected = sorted(f"{customer},{rates[tier]}" for customer, (tier,) in tiers.items() if tier in rates)
            exported = (self.team.shared / "exports/bonuses/current/gold.bonuses.csv").read_text().split()[1:]
            assert sorted(exported) == expected

    def roll_back_or_resume(self):
        status = self.team.status(self.chance.choice([SALES_SILVER, SALES, FINANCE]))
        with suppress(HeadwaterError):
            if status.state == "held":
                self.team.act(status.unit, "resume")
            else:
                self.team.act(status.unit, "rollback", to_release=max(status.release - 1, 1))

    def run_a_selection(self):
        self.in_branch(self.developer.run, self.chance.choice(SELECTIONS))

    def kill_a_run(self):
        self.in_branch(kill_after, self.chance.uniform(0, 1.5), self.developer, "run")
