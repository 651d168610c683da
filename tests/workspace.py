"""A project folder, driven as a user drives it."""

import json
import os
import re
import shutil
import textwrap
import time
from uuid import uuid4

from ruamel.yaml import YAML

from headwater.errors import HeadwaterError
from headwater.ledger.intent import Accept, Backfill, Build, Replay, Resume, Rollback, Run
from headwater.ledger.opening import open_warehouse
from headwater.project.loading import Project, load_project, load_settings
from headwater.project.scaffold import write_project
from headwater.reports.status import read_status
from headwater.reports.watch import watch
from headwater.running.runner import make_step, run_dags, run_step
from headwater.serve.stores import open_analytics, open_documents
from headwater.stores.profile import services_for
from tests.forks import run_headwater

INGEST, SILVER, GOLD, SERVE = "ingest_shop", "transform_shop_silver", "transform_shop_gold", "serve_shop"

ACTIONS = {"rollback": Rollback, "resume": Resume, "replay": Replay, "backfill": Backfill, "accept": Accept}
GOOD = {"north": {"apple": 1.5, "pear": 2}, "south": {"plum": 3}}
BAD = {"north": {"apple": 150, "pear": 2}, "south": {"plum": 3}, "west": {"typo": 1}}

LAYERS = {
    INGEST: (
        "(select item, shop, price from bronze.items) as t",
        "(select reason, row_values from quarantine.items) as t",
    ),
    SILVER: ("silver.items", "silver.shops"),
    GOLD: ("gold.items", "gold.shops"),
}

SHOP = {
    "include/sources/shop.yaml": """
        type: files
        description: Stock on the shelves.
        schedule: "0 * * * *"
        tables:
          items:
            folder: items
            key: [item]
            columns:
              item: text
              shop: {type: text, required: true}
              price: {type: double, min: 0}
    """,
    "include/sql/shop/silver/items.sql": """
        /*
        key: [item]
        checks:
          - expect: price < 1000
        */
        select item, shop, price from bronze.items
    """,
    "include/sql/shop/silver/shops.sql": """
        /* key: [shop] */
        select shop, count(*) as item_count from bronze.items group by shop
    """,
    "include/sql/shop/gold/items.sql": """
        /* key: [item] */
        select item, shop, price from silver.items
    """,
    "include/sql/shop/gold/shops.sql": """
        /* key: [shop] */
        select
            s.shop,
            s.item_count,
            sum(i.price) as total,
            case when min(i.price) = 0 then true else false end as is_held
        from silver.shops as s
        inner join silver.items as i on s.shop = i.shop
        group by s.shop, s.item_count
    """,
    "include/sql/shop/marts/fronts.sql": """
        /* key: [shop] */
        select shop, item_count, total, date '2024-01-31' as date from gold.shops
    """,
    "include/sql/shop/marts/shelves.sql": """
        /* key: [item] */
        select item, shop, price from gold.items
    """,
    "include/publications/shop.yaml": """
        description: Publishes the shops.
        collection: shops
        id: shop
        roots: {table: gold.shops, held: is_held}
        document: {table: marts.fronts, as_of: date}
        subcollections:
          items: {table: marts.shelves, id: item, count_as: item}
    """,
}


class Workspace:
    profile = "local"
    is_offline = True

    def __init__(self, root):
        self.root = root
        write_project(root)

    def become_shop(self):
        """A project small enough to reason about, which knows nothing of stocks."""
        self.remove("include")
        for path, text in SHOP.items():
            self.write(path, text)
        return self

    def copy_data_of(self, other):
        shutil.copytree(other.root / "data", self.root / "data", dirs_exist_ok=True)

    def without(self, domain):
        for path in self.root.glob(f"include/*/{domain}*"):
            self.remove(path)
        return self

    def use(self, retention=None, **roles):
        """Makes `local` the only profile, with these roles changed."""
        settings = load_settings(self.root).model_dump(mode="json", exclude_none=True, exclude={"dags": {"max_lag"}})
        settings["retention"] = retention or settings["retention"]
        profile = settings["profiles"]["local"] | {"google": {"project": "test"}} | roles
        self.write("headwater.yaml", json.dumps(settings | {"profiles": {"local": profile}}))

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(".draft")
        draft.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        now = time.time_ns()  # the file system's own clock is too coarse to order quick writes
        os.utime(draft, ns=(now, now))
        draft.replace(file)
        return file

    def edit(self, path, old, new):
        text = (self.root / path).read_text()
        assert old in text
        self.write(path, text.replace(old, new).encode())

    def remove(self, path):
        for file in [self.root / path, *(self.root / path).rglob("*")]:
            if file.is_file():
                file.unlink()

    def move(self, old, new):
        (self.root / new).parent.mkdir(parents=True, exist_ok=True)
        (self.root / old).rename(self.root / new)

    def drop(self, name, content):
        return self.write(f"data/inbox/{name}", content)

    def stock(self, *rows, file="items.csv"):
        self.drop(f"items/{file}", "\n".join(["item,shop,price", *rows]))

    @property
    def project(self):
        return load_project(self.root)

    @property
    def services(self):
        """From the settings alone, since reading every model for each look at a table is slow."""
        return services_for(Project(self.root, load_settings(self.root), {}, {}, {}), self.profile)

    def attempt(self, *dags, force=False, intent=None, is_dry_run=False):
        """The result of each task that ran, by DAG and task."""
        project = self.project
        reports = run_dags(
            project,
            services_for(project, self.profile),
            dags or project.units,
            intent or Build(force),
            is_dry_run=is_dry_run,
            is_offline=self.is_offline,
            may_release="if_newer" if isinstance(intent or Build(), Build) else "never",
        )
        return {(each.dag, each.task): each.result for each in reports}

    def act(self, dag, action, is_dry_run=False, **details):
        return self.run(dag, intent=ACTIONS[action](**details), is_dry_run=is_dry_run)

    def run(self, *dags, **options):
        results = self.attempt(*dags, **options)
        for result in results.values():
            if isinstance(result, HeadwaterError):
                raise result
        return results

    def on_schedule(self, dag):
        """Runs one DAG as its cron would, and not as a person."""
        return self.dag_run(dag, f"scheduled__{uuid4().hex}")

    def task(self, dag, task, run_id="run", try_number=None, force=False, intent=None):
        run = Run(run_id, "test", intent or Build(force))
        project = self.project
        return run_step(make_step(project, services_for(project, self.profile), dag, task, run, try_number))

    def tasks(self, dag, *, stop_before=None, run_id="run", force=False):
        """Runs one DAG alone, a task at a time."""
        outcome = None
        for task in self.project.unit(dag).tasks:
            if task == stop_before:
                break
            outcome = self.task(dag, task, run_id, force=force)
        return outcome

    def dag_run(self, dag, run_id, action=None, stop_before=None, **details):
        """One run of one DAG, as Airflow makes it, or makes it again once it is cleared."""
        intent = ACTIONS[action](**details) if action else None
        tasks = [each for each in self.project.unit(dag).tasks if each != "notify"]
        for task in tasks[: tasks.index(stop_before) if stop_before else None]:
            if (outcome := self.task(dag, task, run_id, intent=intent)).is_skipped:
                break
        return outcome

    def watch(self):
        """What it finds that no run of a DAG would, by DAG."""
        found = watch(self.project, self.services, is_offline=True)
        return {each.unit: "\n".join(each.findings.values()) for each in found if each.findings}

    def statuses(self):
        project = self.project
        return read_status(project, services_for(project, self.profile), is_offline=self.is_offline)

    def states(self):
        return {each.unit: each.state for each in self.statuses()}

    def rows(self, sql):
        return self._ask(sql)[1]

    def frame(self, sql):
        import pandas as pd

        columns, rows = self._ask(sql)
        return pd.DataFrame(rows, columns=columns)

    @property
    def warehouse(self):
        """The database that has the tables."""
        return open_warehouse(self.services).engine

    def transaction(self):
        return open_warehouse(self.services).transaction()

    def _ask(self, sql):
        warehouse = open_warehouse(self.services)
        database = warehouse.ledger if re.search(r"\b(ledger|metrics)\.", sql) else warehouse.engine
        return database.ask(sql.replace('"', "`") if database.dialect == "bigquery" else sql)

    def use_analytics(self):
        """Gives the profile an analytics engine, unless it has one."""
        if not self.services.profile.analytics:
            settings = YAML().load(self.root / "headwater.yaml")
            settings["profiles"]["local"]["analytics"] = {"engine": "duckdb", "path": "data/analytics.duckdb"}
            YAML().dump(settings, self.root / "headwater.yaml")
        return self

    def copy_of(self, table):
        """The rows that the analytics engine has."""
        with self.transaction() as db:
            columns = db.ledger.tables.newest(self.project.owners[table], table).columns
        with open_analytics(self.services).read(table, columns) as rows:
            return sorted(tuple(each.values()) for each in rows.read_all().to_pylist())

    @property
    def store(self):
        return open_documents(self.services)

    @property
    def control(self):
        return self.store.get("serving_control/current")

    def served_shops(self):
        """What an app sees, by following each root to its snapshot."""
        store = self.store
        return {
            name: {
                item: each["price"]
                for item, each in store.collection(f"shops/{name}/snapshots/{root['snapshot']}/items").items()
            }
            for name, root in store.collection("shops").items()
        }

    def layers(self):
        """What a reader of each DAG's tables sees."""
        found = {
            dag: [sorted(self.rows(f"select * from {table}"), key=repr) for table in tables]
            for dag, tables in LAYERS.items()
        }
        return found | {SERVE: self.served_shops()}

    def status(self, unit):
        return next(each for each in self.statuses() if each.unit == unit)

    def command(self, *arguments, typed="", **variables):
        return run_headwater(arguments, self.root, os.environ | variables, typed)
