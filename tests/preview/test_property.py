"""After any edits and deliveries, a preview's counts are those of what the next run stores and serves."""

import os
from collections import Counter
from contextlib import suppress
from random import Random

import pytest

from headwater.errors import HeadwaterError
from headwater.ledger.opening import open_warehouse
from headwater.releases import ownership
from headwater.serve.documents.snapshots import MARKS
from tests.preview.test_preview import SQL, counts, files_of, preview
from tests.workspace import GOLD, INGEST, SILVER

pytestmark = [pytest.mark.long, pytest.mark.every_engine]

SEEDS = range(int(os.environ.get("HEADWATER_TEST_SEEDS", "1")))
COLUMNS = (
    "select column_name from information_schema.columns where table_schema = ? and table_name = ? "
    "order by ordinal_position"
)
EDITS = [
    (f"{SQL}/silver/items.sql", "item, shop, price from", "item, shop, price * 2 as price from"),
    (f"{SQL}/silver/items.sql", "bronze.items", "bronze.items where price <> 3"),
    (f"{SQL}/silver/items.sql", "key: [item]\n", "key: [item]\nincremental: {by: [item]}\n"),
    (f"{SQL}/silver/items.sql", "price < 1000", "price < 9"),
    (f"{SQL}/silver/shops.sql", "count(*) as item_count", "count(*) as item_count, max(price) as top"),
    (f"{SQL}/silver/shops.sql", "select shop,", "select shop as store,"),
    (f"{SQL}/gold/items.sql", "shop, price", "shop, cast(price as decimal(9, 2)) as price"),
    (f"{SQL}/gold/items.sql", "key: [item]", "{key: [item], checks: [row_count_change: {max_rise: 0.2}]}"),
    (f"{SQL}/gold/shops.sql", "sum(i.price)", "sum(i.price + 1)"),
    (f"{SQL}/marts/shelves.sql", "select item,", "select item, case when price > 4 then 1 end as is_dear,"),
    (f"{SQL}/marts/fronts.sql", "2024-01-31", "2024-02-29"),
    ("include/sources/shop.yaml", "min: 0", "min: 2"),
    ("include/publications/shop.yaml", "  items: {", "  goods: {"),
]


class Moves:
    def __init__(self, seed, shop):
        self.chance, self.shop, self.files, self.made = Random(seed), shop, [], set()

    def edit(self):
        """Makes one, or takes it back."""
        at = self.chance.choice(sorted(self.made) if len(self.made) > 2 else range(len(EDITS)))
        path, old, new = EDITS[at]
        self.shop.edit(path, *((new, old) if at in self.made else (old, new)))
        self.made ^= {at}

    def deliver(self):
        choose = self.chance.choice
        items = self.chance.sample("abcdefghijkl", self.chance.randint(1, 5))
        rows = [f"{item},{choose(['north', 'south', 'east'])},{choose([0, 'x', *range(1, 10)])}" for item in items]
        self.files.append(choose([f"{len(self.files)}.csv", *self.files[-2:]]))
        self.shop.stock(*rows, file=self.files[-1])

    def add_or_drop_a_model(self):
        path = f"{SQL}/{self.chance.choice(['gold', 'marts'])}/extra.sql"
        if (self.shop.root / path).exists():
            self.shop.remove(path)
        else:
            self.shop.write(path, "/* key: [shop] */ select shop, total from gold.shops")

    def roll_back_or_resume(self):
        status = self.shop.status(self.chance.choice([INGEST, SILVER, GOLD]))
        action, details = (
            ("resume", {}) if status.state == "held" else ("rollback", {"to_release": max(status.release - 1, 1)})
        )
        with suppress(HeadwaterError):
            self.shop.act(status.unit, action, **details)


def visible(shop):
    """What readers see: by table, its rows by key; and each document by its path."""
    with shop.transaction() as both:
        db, names = both.engine, filter(ownership.is_view, both.ledger.owners.of())
        found = {name: db.rows(f"select * from {name}") for name in names}
        columns = {name: [each for (each,) in db.rows(COLUMNS, *name.split("."))] for name in found}
    tables = {}
    for name, rows in found.items():
        key = ["delivery", "line"] if "line" in columns[name] else ["item" if "item" in columns[name] else "shop"]
        records = [
            {column: repr(each) for column, each in zip(columns[name], row, strict=True) if each is not None}
            for row in rows
        ]
        tables[name] = {tuple(each[column] for column in key): each for each in records}
    documents = {}
    for root, document in shop.store.collection("shops").items():
        documents[root,] = {name: each for name, each in document.items() if name not in MARKS}
        for part in ("items", "goods"):
            below = shop.store.collection(f"shops/{root}/snapshots/{document['snapshot']}/{part}")
            documents |= {(root, part, name): each for name, each in below.items()}
    return tables, {"shops": documents}


def differences(before, after):
    found = {}
    for name in {*before, *after}:
        was, now = before.get(name, {}), after.get(name, {})
        found[name] = (
            len(now.keys() - was.keys()),
            sum(was.get(key, each) != each for key, each in now.items()),
            len(was.keys() - now.keys()),
        )
    return with_changes(found)


def with_changes(by_name):
    return {name: each for name, each in by_name.items() if any(each)}


def all_that_is_stored(shop):
    schemas = "table_schema in ('ledger', 'store', 'pending')"
    with open_warehouse(shop.services, is_read_only=True).engine.transaction() as db:
        names = db.rows(f"select table_schema, table_name from information_schema.tables where {schemas}")
        tables = {name: Counter(db.rows(f"select * from {name}")) for name in map(".".join, names)}
    return files_of(shop), tables, shop.control


@pytest.mark.parametrize("seed", SEEDS)
def test_a_preview_equals_the_run_after_it(stocked, seed):
    moves, seen = Moves(seed, stocked), Counter()
    for _ in range(14):
        if moves.chance.random() < 0.15:
            moves.roll_back_or_resume()
        for move in moves.chance.choices([moves.edit, moves.deliver, moves.add_or_drop_a_model], [5, 4, 1], k=2):
            move()
        stored, (tables, documents) = all_that_is_stored(stocked), visible(stocked)
        found = preview(stocked)
        assert all_that_is_stored(stocked) == stored

        results = stocked.attempt().values()
        tables_after, documents_after = visible(stocked)
        assert with_changes(counts(found.tables)) == differences(tables, tables_after)
        assert counts(found.documents) == differences(documents, documents_after)
        assert found.would_fail == any(isinstance(each, HeadwaterError) or each.has_refusals for each in results)
        assert not found.not_previewed
        seen.update([*found.tables, *found.documents])
    assert seen
    print(seen)
