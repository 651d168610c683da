"""A team's project: three domains in a diamond, in a warehouse that several checkouts share.

orders -> sales silver -> sales gold -> finance gold -> sales gold, part 2
   |                          |             |               |
   +----> crm silver ---------+-------------+---------------+--> crm gold -> a document for each row, and an export
                              +-------------+--> a board with snapshots
"""

import csv
import shutil

from headwater.ledger.intent import Build
from headwater.running.runner import run_dags
from headwater.stores.profile import services_for
from tests.workspace import Workspace

ORDERS, FEES = "ingest_orders", "ingest_fees"
SALES_SILVER, SALES, LATER_SALES = "transform_sales_silver", "transform_sales_gold", "transform_sales_gold_2"
FINANCE, CRM_SILVER, CRM = "transform_finance_gold", "transform_crm_silver", "transform_crm_gold"
SERVE_CRM, SERVE_BOARD = "serve_crm", "serve_board"
GROSS, COST = "include/sql/sales/gold/gross.sql", "include/sql/finance/gold/cost.sql"
TOO_MUCH = 9000
"""An order of this amount fails the check of finance."""

SOURCE = """
    type: files
    description: A source.
    schedule: "0 0 29 2 *"
    settle: 0 seconds
    tables:
"""
FILES = {
    "include/sources/orders.yaml": f"""{SOURCE}
      orders: {{folder: orders, key: [id], columns: {{id: integer, customer: integer, amount: integer}}}}""",
    "include/sources/fees.yaml": f"""{SOURCE}
      fees: {{folder: fees, key: [id], columns: {{id: integer, fee: integer}}}}""",
    "include/sql/sales/silver/orders.sql": "/* key: [id] */ select id, customer, amount from bronze.orders",
    GROSS: """
        /*
        key: [customer]
        incremental: {by: [customer]}
        */
        select customer, sum(amount) + 0 as gross from silver.orders group by customer""",
    COST: f"""
        /*
        key: [customer]
        checks:
          - expect: cost < {TOO_MUCH // 10}
        */
        select g.customer, g.gross // 10 * 1 + f.fee as cost from gold.gross as g cross join bronze.fees as f""",
    "include/sql/sales/gold/tiers.sql": "/* key: [customer] */ select customer, cost // 5 as tier from gold.cost",
    "include/sql/crm/silver/largest.sql": """
        /* key: [customer] */ select customer, max(amount) as largest from bronze.orders group by customer""",
    "include/sql/crm/gold/customers.sql": """
        /*
        key: [customer]
        incremental: {by: [customer]}
        */
        select g.customer, g.gross, c.cost, t.tier, l.largest
        from gold.gross as g
        left join gold.cost as c on g.customer = c.customer
        left join gold.tiers as t on g.customer = t.customer
        left join silver.largest as l on g.customer = l.customer""",
    "include/publications/crm.yaml": """
        description: A document for each customer.
        collection: customers
        id: customer
        snapshots: false
        document: {table: gold.customers}
        exports: {bi: {tables: [gold.customers, gold.cost], format: csv}}
        control: {document: crm}""",
    "include/sql/board/marts/margins.sql": """
        /* key: [customer] */
        select g.customer, g.gross - c.cost as margin
        from gold.gross as g left join gold.cost as c on g.customer = c.customer""",
    "include/publications/board.yaml": """
        description: The margin on each customer.
        collection: margins
        id: customer
        document: {table: marts.margins}
        control: {document: board}""",
}
CUSTOMER = ("gross", "cost", "tier", "largest")


class Team(Workspace):
    def set_up(self, warehouse=None, **options):
        """All data lies beside the checkout, and so is shared with its colleagues."""
        self.shared = self.root.with_name("shared")
        self.remove("include")
        for path, text in FILES.items():
            self.write(path, text)
        self.use(
            folders={"inbox": f"{self.shared}/inbox", "exports": f"{self.shared}/exports"},
            stage=f"{self.shared}/stage",
            warehouse=warehouse or {"engine": "duckdb", "path": f"{self.shared}/warehouse.duckdb"},
            analytics={"engine": "duckdb", "path": f"{self.shared}/analytics.duckdb"},
            documents={"engine": "sqlite", "path": f"{self.shared}/documents.sqlite"},
            **options,
        )
        return self

    def colleague(self, name="laptop"):
        """Returns another checkout, with the files that this one has now."""
        other = Team.__new__(Team)
        other.root, other.shared = self.root.with_name(name), self.shared
        shutil.rmtree(other.root, ignore_errors=True)
        shutil.copytree(self.root, other.root)
        return other

    def deliver(self, table, header, *rows):
        folder = self.shared / "inbox" / table
        number = len(list(folder.glob("*.csv")))
        blank_lines = "\n" * (number + 1)  # so that no two files have the same bytes
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        self.write(folder / f"{number:04}.csv", "\n".join(lines) + blank_lines)

    def order(self, *rows):
        """Each row has an id, a customer and an amount."""
        self.deliver("orders", "id,customer,amount", *rows)

    def charge(self, fee):
        self.deliver("fees", "id,fee", (1, fee))

    def run_only(self, *dags, intent=None):
        """Runs these DAGs as Airflow would, and none after them. Returns the result of each one's last task."""
        project = self.project
        reports = run_dags(
            project,
            services_for(project, self.profile),
            dags,
            intent or Build(),
            leaving_out=project.units.keys() - set(dags),
            may_release="always",
        )
        return {each.dag: each.result for each in reports}

    def run_all_but(self, *paused):
        return self.run_only(*(dag for dag in self.project.units if dag not in paused))

    def customers(self):
        found = self.store.collection("customers")
        return {int(name): tuple(each[field] for field in CUSTOMER) for name, each in found.items()}

    def margins(self):
        return {int(name): each["margin"] for name, each in self.store.collection("margins").items()}

    def exported(self, table):
        with (self.shared / f"exports/bi/current/{table}.csv").open() as file:
            rows = [[int(cell) if cell else None for cell in row] for row in list(csv.reader(file))[1:]]
        return {key: tuple(rest) for key, *rest in rows}

    def table(self, name):
        return {key: tuple(rest) for key, *rest in self.rows(f"select * from {name}")}
