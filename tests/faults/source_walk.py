"""An application's database, which Headwater mirrors, fetches whole, and gets as a stream of shuffled change events."""

import json
import sqlite3
from contextlib import closing
from copy import deepcopy
from datetime import datetime, timedelta

from headwater.errors import DamagedFile
from tests.faults.killing import kill_after
from tests.faults.source_oracle import Copy, newest_of

FETCHED, STREAM = "ingest_app", "ingest_stream"
BUSY_IDS, QUIET_IDS = range(8), range(100, 700)
"""Updates of the quiet rows leave their time alone."""


class SourceWalk:
    def __init__(self, shop, rng):
        self.shop, self.rng = shop, rng
        self.truth, self.clock = {}, datetime(2024, 1, 1)  # noqa: DTZ001 - as SQLite has it
        self.copies = {"mirror": Copy(), "whole": Copy()}
        self.copies_in = {}
        """What they were in each release."""
        self.events, self.sent = [], []
        self.name, self.rules, self.key, self.others = "total", {"min": 0}, ["id"], {}

    def start(self):
        self.shop.remove("include")
        self._execute("create table orders (id int primary key, total int, tenant text, note text, changed_at text)")
        rows = ", ".join(f"({key}, 1, 'a', 'note {key * 7919}', '2020-01-01')" for key in QUIET_IDS)
        self._execute(f"insert into orders values {rows}, (99, 1, 'a', '', '2021-01-01')")
        self.truth = dict.fromkeys([99, *QUIET_IDS], 1)
        self._declare()
        self.run_by_hand()

    def step(self):
        moves = {
            self.write: 30,
            self.delete: 8,
            self.update_silently: 5,
            self.run_by_hand: 12,
            self.run_on_schedule: 10,
            self.kill_a_run: 3,
            self.stream_some_events: 10,
            self.accept: 3,
            self.replay: 3,
            self.lose_the_warehouse: 2,
            self.roll_back_and_resume: 3,
            self.refresh: 2,
            self.edit: 4,
        }
        [move] = self.rng.choices(list(moves), list(moves.values()))
        print(move.__name__)  # pytest shows the moves of a walk that fails
        move()

    # The application

    def write(self):
        key, total = self.rng.choice(BUSY_IDS), self.rng.choice([-1, 1, 2, 3, 4])
        self.clock += timedelta(hours=1)
        self._execute(f"replace into orders values ({key}, {total}, 'a', '', '{self.clock}')")
        self.truth[key] = total
        self.events.append((len(self.events), key, abs(total)))

    def delete(self):
        key = self.rng.choice([self.rng.choice(BUSY_IDS), self.rng.choice(QUIET_IDS)])
        self._execute(f"delete from orders where id = {key}")
        self.truth.pop(key, None)
        self.events.append((len(self.events), key, None))

    def update_silently(self):
        key = self.rng.choice([each for each in QUIET_IDS if each in self.truth][:3])
        self.truth[key] = self.rng.choice([-1, 5, 6])
        self._execute(f"update orders set total = {self.truth[key]} where id = {key}")

    def stream_some_events(self):
        """In any order, and some of them again."""
        some = self.rng.sample(self.events, min(len(self.events), 6))
        self.sent += some
        records = (
            {
                "op": "u" if total else "d",
                "after" if total else "before": {"id": key, "total": total},
                "source": {"lsn": lsn},
            }
            for lsn, key, total in some
        )
        self.shop.drop(f"events/{len(self.sent)}.jsonl", "".join(json.dumps(each) + "\n" for each in records))
        self.shop.run(STREAM)
        self._check_stream()

    # Runs

    def run_by_hand(self):
        self.shop.run(FETCHED)
        self._compared()

    def run_on_schedule(self):
        """The mirror gets the rows with a new time, unless something has made a comparison due."""
        self.shop.on_schedule(FETCHED)
        self.copies["whole"].replace(self.truth)
        mirror, followed = self.copies["mirror"], deepcopy(self.copies["mirror"])
        followed.update({key: self.truth[key] for key in BUSY_IDS if key in self.truth})
        if self._rows("mirror") == followed.rows and self._rejected("mirror") == followed.rejected.keys():
            self.copies["mirror"] = followed
        else:
            mirror.replace(self.truth)
        self._check()

    def kill_a_run(self):
        kill_after(self.rng.random() * 0.8, self.shop, "attempt", FETCHED)
        try:
            self.run_by_hand()
        except DamagedFile:  # the kill has torn one of DuckDB's own writes
            self._remove_warehouse()
            self.run_by_hand()

    # Operators

    def accept(self):
        for table, copy in self.copies.items():
            if copy.is_outdated:
                [(number,)] = self.shop.rows(f"select max(delivery) from quarantine.{table} where is_update")
                self.shop.act(FETCHED, "accept", delivery=number)
                copy.accept()
        self._check()

    def replay(self):
        self.shop.act(FETCHED, "replay", days=self.rng.choice([None, 1]))
        self.shop.act(STREAM, "replay")
        self._check()
        self._check_stream()

    def lose_the_warehouse(self):
        self._remove_warehouse()
        self.replay()

    def roll_back_and_resume(self):
        number = self.rng.choice(sorted(self.copies_in)[-3:])
        self.shop.act(FETCHED, "rollback", to_release=number)
        self.copies = deepcopy(self.copies_in[number])
        self.shop.act(FETCHED, "resume")
        self._compared()

    def refresh(self):
        self.shop.act(FETCHED, "replay", is_full_refresh=True)
        self._compared()

    def edit(self):
        """None of these may change a version of the history."""
        match self.rng.choice(["rename", "rule", "column", "key"]):
            case "rename":
                self.name = "amount"
            case "rule":
                self.rules |= {"max": self.rng.randint(10, 99)}
            case "column":
                self.others |= {"tenant": "text"}
            case "key":
                self.others, self.key = self.others | {"tenant": "text"}, ["tenant", "id"]
        self._declare()
        self.run_by_hand()

    def _remove_warehouse(self):
        for each in (self.shop.root / "data").glob("warehouse.duckdb*"):
            self.shop.remove(f"data/{each.name}")
        self.copies_in.clear()

    def _execute(self, sql):
        with closing(sqlite3.connect(self.shop.root / "app.db")) as connection, connection:
            connection.execute(sql)

    def _declare(self):
        total = {"type": "integer", "aliases": ["total"], **self.rules}
        columns = {"id": "integer", self.name: total, "changed_at": "timestamp", **self.others}
        whole = {"table": "orders", "key": self.key, "apply": "replace", "keep_history": True, "columns": columns}
        tables = {"whole": whole, "mirror": whole | {"cursor": {"column": "changed_at", "overlap": "1 minute"}}}
        stream = {
            "folder": "events",
            "key": ["id"],
            "changes": "debezium",
            "columns": {"id": "integer", "total": "integer"},
        }
        source = {"description": "Orders.", "schedule": "0 * * * *"}
        self.shop.write(
            "include/sources/app.yaml", json.dumps(source | {"type": "sql", "connection": "app", "tables": tables})
        )
        self.shop.write(
            "include/sources/stream.yaml",
            json.dumps(source | {"type": "files", "settle": "0 seconds", "tables": {"stream": stream}}),
        )

    # The rules

    def _compared(self):
        for copy in self.copies.values():
            copy.replace(self.truth)
        self._check()

    def _check(self):
        for table, copy in self.copies.items():
            assert (self._rows(table), self._rejected(table)) == (copy.rows, copy.rejected.keys()), table
            versions = {}
            sql = f"select id, {self.name}, _valid_to is null from bronze.{table}_history order by _delivery"
            for key, total, is_current in self.shop.rows(sql):
                versions.setdefault(key, []).append(total)
                assert not is_current or copy.rows[key] == total
            assert {key: without_repeats(each) for key, each in versions.items()} == copy.versions, table
        status = self.shop.status(FETCHED)
        if any(each.is_outdated for each in self.copies.values()):
            assert status.state == "doubted", status
        elif not any(each.rejected.keys() & each.rows.keys() for each in self.copies.values()):
            assert status.state == "fresh", status  # one that was accepted is news again when it is fetched anew
        self.copies_in.setdefault(status.release, deepcopy(self.copies))

    def _check_stream(self):
        if self.sent:
            assert dict(self.shop.rows("select id, total from bronze.stream")) == newest_of(self.sent)

    def _rows(self, table):
        return dict(self.shop.rows(f"select id, {self.name} from bronze.{table}"))

    def _rejected(self, table):
        return {int(key.split()[-1]) for (key,) in self.shop.rows(f"select row_key from quarantine.{table}")}


def without_repeats(values):
    """A version also begins when only the row's time changes."""
    return [each for at, each in enumerate(values) if not at or each != values[at - 1]]
