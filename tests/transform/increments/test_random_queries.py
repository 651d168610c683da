"""A random query, built in part after random changes, has the rows of its build in full.

docs/development.md says how to run more of them.
"""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random

import pytest
from sqlglot import exp

from headwater.engines.interface import Filled, RejectedQuery, as_arrow
from headwater.project.models.model import parse_model
from headwater.sql.queries import tables_read
from headwater.sql.query import Query
from headwater.tables import versions
from headwater.tables.storing import store_difference
from headwater.transform.increments.changing import ChangingQuery, between
from headwater.transform.increments.increment import find_increment
from headwater.transform.increments.limits import BuildInFull
from headwater.transform.increments.proof.prove import prove
from tests.backends import on
from tests.transform.increments.queries import NAMES, TABLES, Queries

FIRST_SEED, _, LAST_SEED = os.environ.get("HEADWATER_TEST_QUERIES", "1").partition("-")
QUERIES, RELEASES = 50, 8
KEYS = dict(zip(TABLES, (["id"], ["k", "d"], []), strict=True))
START = datetime.fromisoformat("2024-01-01")
VALUES = {
    "text": ["", "o'b?%", "É"],
    "boolean": [True, False],
    "double": [0.0, 0.1, -2e300],
    "decimal(6,2)": [Decimal("0.00"), Decimal("1.50"), Decimal("-7.25")],
    "timestamp": [datetime.fromisoformat("1900-01-01"), START, START + timedelta(microseconds=1)],
}


class History:
    """Three tables through some releases. Each release inserts, updates, moves or deletes a row or two."""

    def __init__(self, db, seed):
        self.db, self.rng = db, Random(seed)
        self.kind = list(VALUES)[seed % len(VALUES)]
        self.day_count, self.has_null_days = self.rng.choice([8, 20, 70]), seed % 3 == 2
        self.columns = {"id": "integer", "k": "integer", "s": self.kind, "d": "date", "v": "integer"}
        self.stored_columns = self.columns | {"at_time": "timestamp"}
        self.rows = {name: [self.row(name) for _ in range(24)] for name in TABLES}
        self.states = [{name: self.store(name, 1, None) for name in TABLES}]
        for release in range(2, RELEASES + 1):
            for name in self.rng.choices(TABLES, k=self.rng.randint(1, 4)):
                self.change(name)
            self.states.append({name: self.store(name, release, self.states[-1][name]) for name in TABLES})

    def row(self, table):
        choose = self.rng.choice
        time = START + timedelta(hours=self.rng.randrange(24 * self.day_count))
        day = date(2024, 1, 1) + timedelta(self.rng.randrange(self.day_count))
        row = {"id": choose(range(30)), "k": choose([0, 1, 2, 2, 3]), "s": choose(VALUES[self.kind]), "d": day}
        row |= {"v": choose([1, 2, 3, 4]), "at_time": time}
        may_be_null = {"k", "s", "v", *(["d", "at_time"] if self.has_null_days else [])} - set(KEYS[table])
        return {name: None if name in may_be_null and not choose(range(7)) else value for name, value in row.items()}

    def change(self, table):
        rows, other = self.rows[table], self.row(table)
        at, column = self.rng.randrange(len(rows)), self.rng.choice(list(other))
        rows[at : at + 1] = self.rng.choice(
            [[], [rows[at], other], [rows[at]] * 2, [other], *[[rows[at] | {column: other[column]}]] * 3]
        )

    def store(self, name, release, before):
        """A table without a key is stored under a number for each copy of a row, which no query sees."""
        key, rows, copies = KEYS[name], self.rows[name], Counter()
        if key:
            rows[:] = {tuple(map(row.get, key)): row for row in rows}.values()
        numbered = []
        for row in rows:
            copies[text := str(row)] += 1
            numbered.append(row | {"place": f"{text} {copies[text]}"})
        columns = self.stored_columns | {"place": "text"}
        self.db.insert_arrow(new := self.db.scratch_table(columns), columns, as_arrow(numbered, columns))
        return store_difference(
            self.db, versions.Target(name, release, columns, ["place"], "", before), Filled(new, len(numbered))
        )

    def at(self, release, name):
        state = self.states[release - 1][name]
        return replace(state, columns=self.stored_columns, key=KEYS[name])


def rows_of(db, queries):
    return Counter(tuple(row[name] for name in NAMES) for query in queries for row in db.records(query))


def build_in_part(db, history, model, releases, key):
    """Returns whether it could be. It fails if the rows are wrong."""
    names, columns = tables_read(model.query), history.columns
    before, after = ({name: history.at(each, name) for name in names} for each in releases)
    old, new = (Query(model.query, {name: each.relation() for name, each in some.items()}) for some in (before, after))
    dependencies = prove(model.query, dict.fromkeys(names, history.stored_columns), columns, key)
    changing = {name: between(before[name], after[name], history.stored_columns) for name in names}
    if not history.rng.randrange(5):  # how a table is narrowed depends on its size, and on that of the others
        large = history.rng.choice(list(names))
        changing[large] = replace(changing[large], rows=10**6)
    result = db.scratch_from(columns | {"_added": "integer", "_closed": "integer"}, with_versions(old))
    stored = versions.TableState("silver.m", 1, result.table, columns, key, "", 1, result.rows)
    try:
        increment = find_increment(db, ChangingQuery(new, dependencies, changing, key))
    except BuildInFull:
        return False
    replaced = rows_of(db, increment.old_rows(between(stored, stored, columns), 10**6))
    found = Counter(db.rows(stored.select()))
    found.subtract(replaced)
    found.update(rows_of(db, increment.new_rows()))
    assert found == rows_of(db, [new]), f"{model.text}\n{releases}: built {increment}"
    return True


def with_versions(query):
    tree = exp.select("*", "1 as _added", "cast(null as bigint) as _closed").from_(query.tree.subquery("q"))
    return Query(tree, query.inputs)


@pytest.mark.parametrize("engine", on("duckdb", "postgres"))
@pytest.mark.parametrize("seed", range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1))
def test_a_build_in_part_equals_the_build_in_full(shop, engine, seed):
    queries, rng, in_part = Queries(seed), Random(seed), 0
    with (warehouse := shop.warehouse).session():
        with warehouse.transaction() as db:
            for schema in ("store", "pending"):
                db.create_schema(schema)
            history = History(db, seed)
        for _ in range(QUERIES):
            sql = queries.query(depth=rng.choice([0, 1, 1, 2])).replace("S_TYPE", history.kind)
            model = parse_model("include/sql/a/silver/m.sql", f"/* key: [id] */ {sql}")
            first = rng.randint(1, RELEASES - 2)
            releases = sorted([first, rng.randint(first + 2, RELEASES)], reverse=not rng.randrange(8))
            key = rng.choice([["id"], ["k", "d"], ["k"], ["d"], ["s", "d"], ["v"]])
            for rejection in (None, "the server has refused it, so it is for the embedded engine"):
                with suppress(RejectedQuery if rejection is None else ()), warehouse.transaction() as db:
                    db.rejection = rejection
                    in_part += build_in_part(db, history, model, releases, key)
                    break
    print(f"seed {seed} on {engine}: {in_part} of {QUERIES} queries were built in part")
    assert in_part > QUERIES / 3
