"""A table that another tool keeps loading into the warehouse, which a source of `type: table` mirrors."""

import json
from copy import deepcopy
from datetime import datetime, timedelta

from tests.faults.killing import kill_after
from tests.faults.source_oracle import Copy
from tests.raw_tables import RawTables

DAG, GOLD = "ingest_app", "transform_app_gold"


class TableWalk:
    """`whole` is compared by its key in every run, and `recent` follows a cursor."""

    def __init__(self, shop, rng):
        self.shop, self.rng, self.raw = shop, rng, RawTables(shop)
        self.truth, self.clock = {}, datetime(2024, 1, 1)  # noqa: DTZ001 - as the warehouse has it
        self.touched, self.erased = set(), set()
        """The keys that have had a new time since the last run, and those of the erased people."""
        self.copies = {"whole": Copy(), "recent": Copy()}
        self.copies_in, self.most = {}, 100

    def start(self):
        self.shop.remove("include")
        self.shop.write("include/sql/app/gold/sums.sql", "/* key: [id] */ select id, total from bronze.recent")
        self.raw.execute("create table raw.orders (id int, total int, is_gone boolean, changed_at timestamp)")
        self._declare()
        self.write()
        self.run_by_hand()

    def step(self):
        moves = {
            self.write: 30,
            self.mark_as_deleted: 8,
            self.delete: 5,
            self.run_by_hand: 8,
            self.run_on_schedule: 16,
            self.kill_a_run: 4,
            self.refresh: 2,
            self.roll_back_and_resume: 3,
            self.edit_a_rule: 3,
            self.erase: 2,
        }
        [move] = self.rng.choices(list(moves), list(moves.values()))
        print(move.__name__)  # pytest shows the moves of a walk that fails
        move()

    def write(self, is_gone=False):
        key, total = self.rng.randrange(8), self.rng.choice([-1, 1, 2, 3, 4])
        self.clock += timedelta(hours=2)
        self.raw.execute(f"delete from raw.orders where id = {key}")
        self.raw.execute(f"insert into raw.orders values ({key}, {total}, {is_gone}, timestamp '{self.clock}')")
        self.truth[key] = None if is_gone else total
        self.touched.add(key)

    def mark_as_deleted(self):
        self.write(is_gone=True)

    def delete(self):
        key = self.rng.randrange(8)
        self.raw.execute(f"delete from raw.orders where id = {key}")
        self.truth.pop(key, None)
        self.touched.discard(key)

    def run_by_hand(self):
        self.shop.run()
        self._compared()

    def run_on_schedule(self):
        """The cursor finds each row that has a new time, and no row that has been deleted for good."""
        self.shop.on_schedule(DAG)
        self.shop.run(GOLD)
        self.copies["whole"].replace(self._live())
        self.copies["recent"].update({key: total for key, total in self._live().items() if key in self.touched})
        self.copies["recent"].remove(key for key in self.touched if self.truth[key] is None)
        self._check()

    def kill_a_run(self):
        kill_after(self.rng.random() * 0.5, self.shop, "attempt", DAG)
        self.run_by_hand()

    def refresh(self):
        self.shop.act(DAG, "replay", is_full_refresh=True)
        self._compared(from_nothing=True)

    def roll_back_and_resume(self):
        number = self.rng.choice(sorted(self.copies_in)[-3:])
        self.shop.act(DAG, "rollback", to_release=number)
        self.shop.run()
        assert dict(self.shop.rows("select id, total from gold.sums")) == self.copies_in[number]["recent"].rows
        self.shop.act(DAG, "resume")
        self.copies = deepcopy(self.copies_in[number])
        self._compared()

    def edit_a_rule(self):
        self.most += 1
        self.copies_in.clear()  # a resume after a rollback to before it would start from nothing too
        self._declare()
        self.shop.run()
        self._compared(from_nothing=True)

    def erase(self):
        key = self.rng.randrange(8)
        for table in self.copies:
            done = self.shop.command("erase", f"bronze.{table}", f"id={key}", "--yes")
            assert done.returncode == 0, done.stderr
        self.erased.add(key)
        self.copies_in.clear()
        self._compared()

    def _declare(self):
        total = {"type": "integer", "min": 0, "max": self.most}
        columns = {"id": "integer", "total": total, "is_gone": "boolean", "changed_at": "timestamp"}
        whole = {"table": f"{self.raw.schema}.orders", "key": ["id"], "deleted_when": "is_gone", "columns": columns}
        tables = {"whole": whole, "recent": whole | {"cursor": {"column": "changed_at"}}}
        source = {"type": "table", "description": "Orders.", "schedule": "@hourly", "tables": tables}
        self.shop.write("include/sources/app.yaml", json.dumps(source))

    def _live(self):
        return {key: total for key, total in self.truth.items() if total is not None and key not in self.erased}

    def _compared(self, from_nothing=False):
        for name, copy in self.copies.items():
            self.copies[name] = Copy() if from_nothing else copy
            self.copies[name].replace(self._live())
        self._check()

    def _check(self):
        self.touched.clear()
        for table, copy in self.copies.items():
            rejected = sorted(int(key) for (key,) in self.shop.rows(f"select row_key from quarantine.{table}"))
            rows = dict(self.shop.rows(f"select id, total from bronze.{table}"))
            assert (rows, rejected) == (copy.rows, sorted(copy.rejected)), table
        assert dict(self.shop.rows("select id, total from gold.sums")) == self.copies["recent"].rows
        status = self.shop.status(DAG)
        assert status.state == ("doubted" if any(each.is_outdated for each in self.copies.values()) else "fresh")
        self.copies_in.setdefault(status.release, deepcopy(self.copies))
