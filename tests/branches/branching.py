"""A developer's checkout, which works in a branch of a team's warehouse."""

import json
import shutil
from collections import Counter

from headwater.ledger.opening import open_warehouse
from tests.workspace import Workspace


class Branch:
    def __init__(self, checkout, name="try-it", **variables):
        self.checkout, self.name, self.variables = checkout, name, variables
        self.folder = checkout.root / "data/branches/local" / name

    def attempt(self, *arguments):
        return self.checkout.command(*arguments, "--branch", self.name, **self.variables)

    def command(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def run(self, *words):
        """Returns the models that it has built."""
        lines = (each.split(None, 1) for each in self.command("run", *words).stderr.splitlines() if each[:2] == "  ")
        return [task for task, *said in lines if said and said[0].partition(",")[0].endswith((" row", " rows"))]

    def rows(self, sql):
        return [tuple(each.values()) for each in json.loads(self.command("sql", sql, "--format", "json").stdout)]

    def table(self, name):
        return {key: tuple(rest) for key, *rest in self.rows(f"select * from {name}")}

    def documents(self, path):
        return json.loads(self.command("doc", path).stdout)

    @property
    def own_tables(self):
        listed = json.loads(self.checkout.command("branches", "--format", "json", **self.variables).stdout)
        [own] = (each["own_tables"] for each in listed if each["branch"] == self.name)
        return own.split(", ") if own else []

    def has_bytes(self, text):
        return any(text.encode() in each.read_bytes() for each in self.folder.rglob("*") if each.is_file())


def all_of_production(team):
    """Returns each of its files, and the rows of each table in its ledger and its warehouse."""
    files = {each: each.read_bytes() for each in team.shared.rglob("*") if each.is_file()}
    with open_warehouse(team.services, is_read_only=True).transaction() as db:
        own = [(db.ledger.database, "ledger"), (db.engine, "store"), (db.engine, "pending")]
        rows = {name: Counter(on.rows(f"select * from {name}")) for on, schema in own for name in on.tables_in(schema)}
        views = [sorted(db.engine.tables_in(each)) for each in ("bronze", "silver", "gold", "marts")]
    return files, rows, views


def fresh_project(checkout, root):
    """Builds the checkout's code from the same inbox, in a project that has no past."""
    shutil.rmtree(root, ignore_errors=True)
    fresh = Workspace(root)
    shutil.rmtree(root / "include")
    shutil.copytree(checkout.root / "include", root / "include")
    shutil.copytree(checkout.shared / "inbox", root / "data/inbox")
    fresh.run()
    return fresh
