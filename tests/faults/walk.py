"""A project, and all that its team might do to it. Each move is made on the project and on the oracle alike."""

import copy
import operator
import os
import time
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from itertools import count

from headwater.errors import ActionError
from headwater.ledger.intent import Accept, Build, Replay, Resume, Rollback, Withdraw
from headwater.project.selection import select
from tests.faults.killing import kill_after
from tests.faults.oracle import File, Oracle, Publication, Release, places_in_shops
from tests.file_formats import saved_as

SOURCE = """
    type: files
    description: A source.
    schedule: "0 * * * *"
    tables:
"""
FILES = {
    "include/sources/shop.yaml": f"""{SOURCE}
      items: {{folder: items, key: [item], columns: {{item: text, shop: text, price: {{type: integer, min: 0}}}}}}""",
    "include/sources/till.yaml": f"""{SOURCE}
      till: {{folder: till, apply: replace_file, columns: {{item: text, sold: integer}}}}""",
    "include/sources/stock.yaml": f"""{SOURCE}
      stock: {{folder: stock, key: [id], apply: replace, columns: {{id: integer, site: text, tags: json}}}}""",
    "include/sources/taste.yaml": f"""{SOURCE}
      tasted: {{folder: tasted, accepts: gold.ranks, key: [item], columns: {{item: text}}}}""",
    "include/sql/shop/silver/sales.sql": """
        /* {key: [item], incremental: {by: [item]}} */ select item, sum(sold) as sold
        from bronze.till group by item""",
    "include/sql/shop/silver/items.sql": """
        /* {key: [item], incremental: {by: [item]}} */
        select i.item, i.shop, i.price + 0 as price, coalesce(s.sold, 0) as sold
        from bronze.items as i left join silver.sales as s on i.item = s.item""",
    "include/sql/shop/gold/items.sql": """
        /*
        key: [item]
        incremental: {by: [item]}
        */
        select item, shop, price * 1 + 1000 * sold as worth from silver.items""",
    # Its parts are whole shops, and an item that moves is in two of them.
    "include/sql/shop/gold/ranks.sql": """
        /* {key: [item], incremental: {by: [item]}, checks: [unique: [shop, place]]} */
        select item, shop, row_number() over (partition by shop order by worth, item) as place from gold.items""",
    "include/sql/shop/marts/fronts.sql": "/* key: [shop] */ select distinct shop from gold.items",
    "include/publications/shop.yaml": """
        description: A document for each shop, with its items below it.
        collection: shops
        id: shop
        document: {table: marts.fronts}
        subcollections: {items: {table: gold.items, id: item}}""",
}
TAGS = """
    description: A document for each item.
    collection: {collection}
    id: item
    document: {{table: gold.items}}
    control: {{document: tags}}"""
COLLECTIONS = (["shops"], ["tags", "tags2", "tags3"])


@dataclass
class Backup:
    copy: object
    layers: list
    releases: dict


class Walk:
    def __init__(self, workspace, backups, lose_documents, rng, kill_share):
        self.lose_documents = lose_documents
        self.workspace, self.backups, self.rng, self.kill_share = workspace, backups, rng, kill_share
        self.oracle, self.backup, self.ahead, self.last_seen = Oracle(), None, timedelta(), None
        self.releases = {}
        """The oracle's state of each unit's releases, by the numbers that Headwater gave them."""
        self.numbers, self.made, self.kills, self.usual_seconds = count(1), Counter(), 0, {}

    def start(self):
        self.workspace.remove("include")
        self.workspace.use(retention={"days": 2, "releases": 3})
        for path, text in FILES.items():
            self.workspace.write(path, text)
        self._write_tags()
        self._save(self.oracle.items, "first.csv", rows=[("item0", "shop0", 1)])
        self._save(self.oracle.till, "first.csv")
        self._save_dataset()
        self.run()
        self.check()

    def step(self):
        """A move that cannot be made now returns NotImplemented."""
        moves = {
            self.deliver: 14,
            self.deliver_slowly: 4,
            self.give_a_delivery_up: 2,
            self.export_dataset: 5,
            self.delete_a_part: 2,
            self.correct_file: 8,
            self.rename_file: 6,
            self.rotate_files: 3,
            self.delete_file: 4,
            self.edit_model: 6,
            self.move_layer: 4,
            self.rename_source: 3,
            self.rename_collection: 3,
            self.delete_or_add_publication: 2,
            self.delete_a_copy: 3,
            self.roll_back: 8,
            self.resume: 14,
            self.replay: 3,
            self.rerun_a_model: 3,
            self.accept_a_row: 5,
            self.back_up: 4,
            self.restore: 5,
            self.lose_warehouse: 1,
            self.let_days_pass: 5,
        }
        while True:
            [self.move] = self.rng.choices(list(moves), list(moves.values()))
            if self.move() is not NotImplemented:
                break
        self.made[self.move.__name__] += 1
        print(self.move.__name__)  # pytest shows the moves of a walk that fails
        self.check()

    # Files

    def deliver(self):
        for _ in range(self.rng.choice([1, 1, 2])):
            self._save(self.rng.choice(self.oracle.sources), f"{next(self.numbers)}.csv")
        self.run()

    def deliver_slowly(self):
        """A copy stalls. A recent file waits, and an older one is loaded and then taken back."""
        source, name = self.rng.choice(self.oracle.sources), f"{next(self.numbers)}.csv"
        if source.hold:
            return NotImplemented
        file = self._save(source, name, kind="csv")
        whole = file.read_bytes()
        file.write_bytes(whole.rstrip()[: -self.rng.randint(1, 3)] + bytes(9))
        if is_old := self.rng.random() < 0.5:
            os.utime(file, (time.time() - 600,) * 2)
        self._carry_out()
        assert is_old or self.seen() == self.last_seen
        self.workspace.write(file, whole)
        self.oracle.run()
        return self._carry_out()

    def give_a_delivery_up(self):
        source = self.rng.choice(self.oracle.sources)
        if source.hold:
            return NotImplemented
        self._save(source, name := f"{next(self.numbers)}.csv")
        self.workspace.task(source.unit, "fetch", run_id=f"dies_{name}")
        source.fetch()
        source.withdrawn |= {source.inbox[name]}
        [(number,)] = self.workspace.rows(f"select max(delivery) from ledger.deliveries where unit = '{source.unit}'")
        self.workspace.run(source.unit, intent=Withdraw(number))
        return self.run()

    def export_dataset(self):
        if self.rng.random() < 0.5:
            self.workspace.remove("data/inbox/stock")
            self.oracle.stock.inbox.clear()
        self._save_dataset()
        self.run()

    def delete_a_part(self):
        parts = sorted((self.workspace.root / "data/inbox/stock").rglob("part-*"))
        if not parts or self.oracle.stock.hold:
            return NotImplemented
        self.rng.choice(parts).unlink()
        return self.run()

    def _save_dataset(self):
        """As Spark writes one. Each has the key 0, so that two are seen to be versions of one table."""
        export, kind = next(self.numbers), self.rng.choice(["parquet", "avro", "jsonl"])
        rows = [
            (key, site, f"[{export}]") for key, site in zip([0, *self.rng.sample(range(1, 9), 3)], "abab", strict=True)
        ]
        for part, (number, site, _) in enumerate(rows):
            content = saved_as(kind, [{"id": number, "tags": [export]}])
            self.workspace.write(f"data/inbox/stock/site={site}/part-{part:05}-{export:08x}.c000.{kind}", content)
        self.workspace.write("data/inbox/stock/_SUCCESS", b"")
        self.oracle.stock.inbox[export] = File(tuple(rows))

    def correct_file(self):
        source, name = self._some_file()
        if not name:
            return NotImplemented
        self._save(source, name)
        return self.run()

    def rename_file(self):
        source, name = self._some_file()
        if not name:
            return NotImplemented
        self._rename(source, name, f"{next(self.numbers)}.csv")
        return self.run()

    def rotate_files(self):
        source = self.oracle.items
        if len(source.inbox) < 2:
            return NotImplemented
        older, newer = self.rng.sample(list(source.inbox), 2)
        self._rename(source, older, f"{next(self.numbers)}.csv")
        self._rename(source, newer, older)
        self._save(source, newer)
        return self.run()

    def _rename(self, source, old, new):
        self.workspace.move(self._path(source, old), self._path(source, new))
        source.inbox = {new if each == old else each: file for each, file in source.inbox.items()}

    def delete_file(self):
        source, name = self._some_file()
        if not name:
            return NotImplemented
        self.workspace.remove(self._path(source, name))
        del source.inbox[name]
        return self.run()

    def _some_file(self):
        source = self.rng.choice(self.oracle.sources)
        return source, self.rng.choice(list(source.inbox) or [None])

    def _path(self, source, name):
        return f"data/inbox/{'till' if source.replaces_file else 'items'}/{name}"

    def _save(self, source, name, rows=(), kind=None):
        items = [f"item{number}" for number in self.rng.sample(range(8), self.rng.randint(1, 3))]
        if source.replaces_file:
            header, rows = "item,sold", [(item, self.rng.randint(1, 9)) for item in items]
        else:
            header = "item,shop,price"
            rows = rows or [(item, f"shop{self.rng.randrange(3)}", self.rng.randint(-10, 99)) for item in items]
        saving = next(self.numbers)  # so that no two files have the same bytes
        records = [{"saving": saving, **dict(zip(header.split(","), row, strict=True))} for row in rows]
        source.inbox.pop(name, None)
        source.inbox[name] = File(tuple(rows))
        kind = kind or self.rng.choice(["csv", "csv", "parquet", "avro", "orc", "jsonl"])  # whatever its name says
        return self.workspace.write(self._path(source, name), saved_as(kind, records))

    # The project

    def edit_model(self):
        layer, new = self.rng.choice(self.oracle.layers), self.rng.randint(1, 4)
        if self.oracle.keeps_edits_waiting(layer):
            return NotImplemented
        formula = "price + {} " if layer is self.oracle.silver else "price * {} "
        self.workspace.edit(f"{_folder(layer.unit)}/items.sql", formula.format(layer.setting), formula.format(new))
        layer.setting, layer.edit_count = new, layer.edit_count + 1
        return self.run()

    def move_layer(self):
        layer = self.rng.choice(self.oracle.layers)
        if self.oracle.keeps_edits_waiting(layer):
            return NotImplemented
        old, layer.unit = layer.unit, self._renamed(layer.unit)
        (self.workspace.root / _folder(layer.unit)).parent.mkdir(exist_ok=True)
        self.workspace.move(_folder(old), _folder(layer.unit))
        return self.run()

    def rename_source(self):
        source = self.rng.choice(self.oracle.sources)
        old, source.unit = source.unit, self._renamed(source.unit)
        self.workspace.move(*(f"include/sources/{each.removeprefix('ingest_')}.yaml" for each in (old, source.unit)))
        self.workspace.move(f"data/stage/{old}", f"data/stage/{source.unit}")
        self.run()

    def rename_collection(self):
        if not self.oracle.tags.exists or self.oracle.keeps_edits_waiting():
            return NotImplemented
        self.oracle.tags.collection = self._renamed(self.oracle.tags.collection)
        self._write_tags()
        return self.run()

    def delete_or_add_publication(self):
        tags = self.oracle.tags
        if self.oracle.keeps_edits_waiting():
            return NotImplemented
        tags.exists = not tags.exists
        self._write_tags() if tags.exists else self.workspace.remove("include/publications/tags.yaml")
        return self.run()

    def _write_tags(self):
        self.workspace.write("include/publications/tags.yaml", TAGS.format(collection=self.oracle.tags.collection))

    def _renamed(self, name):
        """To one of three names, so that it often comes back to one that it had."""
        parts = name.split("_")
        at = min(1, len(parts) - 1)
        stem = parts[at].rstrip("23")
        parts[at] = self.rng.choice([each for each in (stem, f"{stem}2", f"{stem}3") if each != parts[at]])
        return "_".join(parts)

    # Operators

    def roll_back(self):
        part = self.rng.choice(self.oracle.parts)
        kept = self.workspace.rows(f"select release from ledger.releases where unit = '{part.unit}' and is_kept")
        known = sorted(number for (number,) in kept if (part.unit, number) in self.releases)
        if not known:
            return NotImplemented
        number = self.rng.choice(known[-6:])
        if part is self.oracle.silver and all(
            map(operator.ne, self.releases[part.unit, number].edit_counts, self._edits())
        ):
            return NotImplemented  # gold's edit may count on silver's, so gold would wait
        try:
            self.workspace.attempt(part.unit, intent=Rollback(number), is_dry_run=True)
        except ActionError as error:
            if isinstance(part, Publication) and "was deleted after grace_hours" in str(error):
                return NotImplemented
            raise
        part.roll_back(self.releases[part.unit, number])
        return self.run(part.unit, intent=Rollback(number))

    def resume(self):
        held = [each for each in self.oracle.parts if each.hold and not self.oracle.waits(each)]
        held = [each for each in held if not self.oracle.keeps_edits_waiting(each)]
        if not held:
            return NotImplemented
        part = self.rng.choice(held)
        part.hold = None
        return self.run(part.unit, intent=Resume())

    def accept_a_row(self):
        if not self.oracle.gold.is_readable or not (listed := sorted(self.oracle.gold.state)):
            return NotImplemented
        self.oracle.accepted.add(item := self.rng.choice(listed))
        return self.run("ingest_taste", intent=Accept(doubt=item, by="the walk"))

    def replay(self):
        part = self.rng.choice(self.oracle.parts)
        return NotImplemented if part.hold else self.run(part.unit, intent=Replay(self.rng.choice([None, 1])))

    def rerun_a_model(self):
        """Whichever model is selected, every table is as after any other run."""
        word = self.rng.choice(["silver.items", "gold.ranks", "+gold.ranks", "silver.items+"])
        selection = select(self.workspace.project, [word])
        return self.run(*selection.dags, intent=Build(models=(word,)))

    def let_days_pass(self):
        """The next release of each unit then prunes. The clock may go back too."""
        self.ahead += timedelta(days=self.rng.choice([1, 3, 3, -2]))
        self.deliver()

    # Accidents

    def delete_a_copy(self):
        if self.rng.random() < 0.5:
            self.workspace.remove("data/analytics.duckdb")
        else:
            self.lose_documents()
            for publication in self.oracle.publications:
                publication.collections.clear()
        self.run()

    def back_up(self):
        if self.backup:
            self.backups.discard(self.backup.copy)
        self.backup = Backup(self.backups.take(), list(map(copy.copy, self.oracle.layers)), dict(self.releases))
        self.deliver()

    def restore(self):
        if not self.backup or self.oracle.keeps_edits_waiting():
            return NotImplemented
        self.backups.restore(self.backup.copy)
        return self._go_on_from(self.backup)

    def lose_warehouse(self):
        self.backups.lose()
        self._go_on_from(Backup(None, Oracle().layers, {}))

    def _go_on_from(self, backup):
        """A held layer whose rows the warehouse now lacks can only be resumed. Until then, the documents stay."""
        self.releases = dict(backup.releases)
        for layer, saved in zip(self.oracle.layers, backup.layers, strict=True):
            layer.go_back_to(saved, backup.releases.values())
        lacking = [layer for layer in self.oracle.layers if layer.hold and not layer.is_readable]
        if lacking:
            served = self.served()
            self._carry_out()
            assert self.served() == served
        for layer in lacking:
            layer.hold = None
            self._carry_out(layer.unit, intent=Resume())
        self.oracle.run()
        self._carry_out()

    # Running and checking

    def run(self, *dags, intent=None):
        self.oracle.run()
        self._carry_out(*dags, intent=intent, whole_states=(self.last_seen, self.expected()))

    def _carry_out(self, *dags, intent=None, whole_states=None):
        intent, name = intent or Build(), self.move.__name__ if self.made else "start"
        is_killed = False
        while self.rng.random() < self.kill_share:
            seconds = self.rng.random() * self.usual_seconds.get(name, 0.5)
            took = kill_after(seconds, self.workspace, "run", *dags, intent=intent, ahead=self.ahead)
            is_killed = True
            if took is not None:
                self.usual_seconds[name] = took
                break
            self.kills += 1
            self.usual_seconds[name] = self.usual_seconds.get(name, 0.5) * 1.1
            if whole_states and name not in ("start", "delete_a_copy"):
                seen = self.seen()
                assert all(seen[part] in [each[part] for each in whole_states] for part in seen)
            if not isinstance(intent, Build | Replay):
                break
        if is_killed and isinstance(intent, Rollback) and not self._is_kept(dags[0], intent.to_release):
            intent = Build()  # it was committed, and its own pruning took the release that it went back to
        if is_killed and isinstance(intent, Resume):
            self.workspace.run()
            if self.workspace.status(dags[0]).state != "held":
                return
        self.workspace.run(*dags, intent=intent)

    def _is_kept(self, unit, number):
        sql = f"select count(*) from ledger.releases where unit = '{unit}' and release = {number} and is_kept"
        return bool(self.workspace.rows(sql)[0][0])

    def expected(self):
        gold = {"gold": self.oracle.gold.state or {}, "stock": sorted(self.oracle.stock.rows)}
        gold |= {"ranks": places_in_shops(gold["gold"]), "accepted": set(self.oracle.accepted)}
        return gold | {
            name: publication.collections.get(name, {})
            for publication, names in zip(self.oracle.publications, COLLECTIONS, strict=True)
            for name in names
        }

    def seen(self):
        gold = {item: (shop, worth) for item, shop, worth in self.workspace.rows("select * from gold.items")}
        stock = self.workspace.rows("select id, site, tags from bronze.stock order by id")
        ranks = dict(self.workspace.rows("select item, place from gold.ranks"))
        accepted = {item for (item,) in self.workspace.rows("select item from bronze.tasted")}
        return {"gold": gold, "ranks": ranks, "stock": stock, "accepted": accepted} | self.served()

    def served(self):
        store = self.workspace.store
        shops = {
            shop: {
                item: each["worth"]
                for item, each in store.collection(f"shops/{shop}/snapshots/{root['snapshot']}/items").items()
            }
            for shop, root in store.collection("shops").items()
        }
        return {"shops": shops} | {
            name: {item: each["worth"] for item, each in store.collection(name).items()} for name in COLLECTIONS[1]
        }

    def check(self):
        self.last_seen = self.seen()
        assert self.last_seen == self.expected(), self.workspace.statuses()
        statuses = {each.unit: each for each in self.workspace.statuses()}
        for part in self.oracle.parts:
            status = statuses[part.unit]
            waits = self.oracle.waits(part) or self.oracle.is_behind_a_hold(part)
            has_leftovers = "leftover" in status.findings
            assert not has_leftovers or self.made["rename_collection"]
            usual = "damaged" if has_leftovers else "waiting" if waits else "fresh"
            if part is self.oracle.items and part.has_rejected_update:
                usual = "doubted"
            assert status.state == ("held" if part.hold else usual), status
            if not part.hold and not self.oracle.waits(part):
                self.releases.setdefault((part.unit, status.release), Release(part.unit, part.state, self._edits()))

    def _edits(self):
        return tuple(each.edit_count for each in self.oracle.layers)


def _folder(unit):
    _, domain, layer = unit.split("_")
    return f"include/sql/{domain}/{layer}"
