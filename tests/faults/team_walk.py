"""The project of tests/team.py under a scheduler that runs one DAG at a time, in any order, and only when it is woken.

No order of runs may serve values of two moments, call anything fresh while something waits, or lose a wake-up.
"""

from collections import Counter
from datetime import timedelta

from headwater.errors import ActionError, DamagedFile, HeadwaterError, UnreleasableCode
from headwater.ledger.intent import Backfill, Build, Replay, Resume, Rollback
from headwater.project.forks import waking_tables
from headwater.releases.code.released_code import with_newest_code
from headwater.reports.watch import units_to_wake
from tests.faults.killing import kill_after
from tests.faults.team_oracle import Oracle
from tests.team import COST, CRM, FEES, FINANCE, GROSS, ORDERS, SALES, SERVE_BOARD, SERVE_CRM, TOO_MUCH

SETTINGS = {"bonus": (GROSS, "sum(amount) + {} "), "factor": (COST, "10 * {} ")}
MARKETING = "include/sql/marketing/gold/leads.sql"
SPOILED_ORDER = 99


class TeamWalk:
    def __init__(self, team, backups, rng, kill_share):
        self.team, self.backups, self.rng, self.kill_share = team, backups, rng, kill_share
        self.oracle, self.backup, self.ahead = Oracle(), None, timedelta()
        self.sources = {ORDERS: self.oracle.orders, FEES: self.oracle.fees}
        self.woken, self.paused, self.held = set(), set(), set()
        self.loaded_in = {}
        """The files that each release of a source has, by the release's id."""
        self.made, self.kills = Counter(), 0

    def start(self):
        self._order((1, 1, 100), (2, 2, 57))
        self.change_fee()
        self._read_project()
        for dag in self.project.units:
            self._run(dag)
        self.laptop = self.team.colleague()
        self.check()

    def step(self):
        """A move that cannot be made now returns NotImplemented."""
        moves = {
            self.run_some_woken_dags: 40,
            self.run_by_hand: 3,
            self.deliver: 16,
            self.change_fee: 3,
            self.fail_a_check: 2,
            self.mend_the_check: 6,
            self.pause: 6,
            self.unpause: 6,
            self.edit_model: 3,
            self.add_or_delete_layer: 2,
            self.pull: 1,
            self.work_from_laptop: 6,
            self.roll_back: 5,
            self.resume: 7,
            self.back_up: 2,
            self.restore: 2,
            self.let_days_pass: 2,
            self.settle: 3,
        }
        while True:
            [move] = self.rng.choices(list(moves), list(moves.values()))
            if move() is not NotImplemented:
                break
        self.made[move.__name__] += 1
        print(move.__name__)  # pytest shows the moves of a walk that fails
        self.check()

    # The scheduler

    def run_some_woken_dags(self):
        if not self.woken:
            return NotImplemented
        for _ in range(self.rng.randint(1, 5)):
            if self.woken:
                self._run(self.rng.choice(sorted(self.woken)))
        return None

    def run_by_hand(self):
        self._run(self.rng.choice(list(self.project.units)), Build(is_forced=True))

    def pause(self):
        self.paused.add(dag := self.rng.choice(list(self.project.units)))
        self.woken.discard(dag)
        print("  paused", dag)

    def unpause(self):
        if not self.paused:
            return NotImplemented
        self.paused.remove(dag := self.rng.choice(sorted(self.paused)))
        return self._wake(each.unit for each in self.team.statuses() if each.unit == dag and each.has_work)

    def settle(self):
        """With nothing paused, failing or held, the events alone bring every DAG up to date."""
        self.mend_the_check()
        while self.paused:
            self.unpause()
        for dag in self.project.units:
            if dag in self.held:
                self._resume(dag)
            self._drain()
        assert {each.state for each in self.team.statuses()} == {"fresh"}

    def _drain(self):
        while self.woken:
            self._run(next(dag for dag in self.project.units if dag in self.woken))

    def _wake(self, dags):
        self.woken |= set(dags) & self.project.units.keys() - self.paused

    def _sweep(self):
        self._wake(self.project.units)

    def _run(self, dag, intent=None):
        self.woken.discard(dag)
        if intent is None and self.rng.random() < self.kill_share:
            self._kill_a_run_of(dag)
        result = self.team.run_only(dag, intent=intent)[dag]
        print("  ran", dag, intent or "", "->", str(getattr(result, "message", result))[:120])
        if isinstance(result, HeadwaterError):
            assert dag == FINANCE, result
            assert "check 'cost <" in str(result)
        elif not result.is_skipped:
            self._wake(name for name, tables in self.waking.items() if tables & result.events.keys())
        if dag in self.sources and dag not in self.held:
            self.sources[dag].fetch()
        self._note_loaded(dag)
        return result

    def _kill_a_run_of(self, dag):
        """Airflow's next try would send the events of a release that the killed one had committed."""
        self.kills += kill_after(self.rng.random() * 0.4, self.team, "run_only", dag, ahead=self.ahead) is None
        self._wake(name for name, tables in self.waking.items() if tables & set(self.project.units[dag].tables))
        try:
            self.team.statuses()
        except DamagedFile:  # the kill has torn one of DuckDB's own writes
            self._start_anew()

    def _start_anew(self):
        self.backups.lose()
        (self.team.shared / "analytics.duckdb").unlink(missing_ok=True)
        self._sweep()

    def _note_loaded(self, dag):
        if dag in self.sources:
            for release_id in self._releases(dag).values():
                self.loaded_in.setdefault(release_id, self.sources[dag].loaded)

    def _releases(self, dag):
        kept = f"unit = '{dag}' and is_kept and committed_at is not null"
        return dict(self.team.rows(f"select release, release_id from ledger.releases where {kept}"))

    # Files

    def deliver(self):
        """A small change of an amount often leaves the rows of finance as they are."""
        key = self.rng.randint(1, 6)
        customer, amount = self.oracle.orders.newest.get(key, (self.rng.randint(1, 3), 50))
        self._order((key, customer, max(amount + self.rng.choice([1, 1, 2, -1, 30, -20]), 0)))

    def change_fee(self):
        fee = self.rng.randint(1, 4)
        self.team.charge(fee)
        self.oracle.fees.files.append([(1, fee)])
        self.woken |= {FEES} - self.paused

    def fail_a_check(self):
        self._order((SPOILED_ORDER, 1, TOO_MUCH))

    def mend_the_check(self):
        if self.oracle.orders.newest.get(SPOILED_ORDER) != (1, TOO_MUCH):
            return NotImplemented
        return self._order((SPOILED_ORDER, 1, self.rng.randint(0, 9)))

    def _order(self, *rows):
        self.team.order(*rows)
        self.oracle.orders.files.append(rows)
        self.woken |= {ORDERS} - self.paused

    # Checkouts

    def edit_model(self):
        name, new = self.rng.choice(list(SETTINGS)), self.rng.randint(1, 3)
        path, formula = SETTINGS[name]
        self.team.edit(path, formula.format(self.oracle.code[name][-1]), formula.format(new))
        self.oracle.code[name].append(new)
        self._watch()

    def add_or_delete_layer(self):
        if "transform_marketing_gold" in self.held:
            return NotImplemented
        if (self.team.root / MARKETING).exists():
            self.team.remove(MARKETING)
        else:
            self.team.write(MARKETING, "/* key: [customer] */ select customer from gold.customers")
        self._read_project()
        self.woken &= self.project.units.keys()
        self.paused &= self.project.units.keys()
        self._run(FEES)  # the next run of any DAG retires what has left
        return self._watch()

    def _watch(self):
        self._wake(units_to_wake(self.team.statuses()))

    def _read_project(self):
        self.project = self.team.project
        self.waking = {name: set(waking_tables(self.project, unit)) for name, unit in self.project.units.items()}

    def pull(self):
        self.laptop = self.team.colleague()

    def work_from_laptop(self):
        """Whatever a colleague runs, the released code and the views stay as they are.

        Only a restored warehouse may change, by getting back the newest code that was released to it.
        """
        before = self._released_code()
        if not before:
            return NotImplemented  # a new warehouse is anybody's
        self.laptop.watch()
        dag = self.rng.choice([SALES, FINANCE, CRM, FEES])
        intent = self.rng.choice([Build(), Backfill("2020-01-01", "2020-01-02") if dag == FEES else Replay()])
        if dag == FEES and self.oracle.fees.fetched < len(self.oracle.fees.files):
            dag, intent = SALES, Build()
        try:
            self.laptop.attempt(dag, intent=intent)
        except (UnreleasableCode, ActionError) as error:
            print("  refused:", str(error)[:100])
        else:
            self._sweep()  # a command tells Airflow
        self._note_loaded(FEES)
        after = self._released_code()
        assert after.keys() == before.keys()
        for name, (in_warehouse, newest) in before.items():
            assert after[name] in ((in_warehouse, newest), (newest, newest)), name
        return None

    def _released_code(self):
        """Returns for each unit the code that the warehouse has, and the newest that it has ever had."""
        stage = self.team.services.stage
        with self.team.transaction() as db:
            releases = {name: db.ledger.releases.newest(name) for name in db.ledger.units.active()}
        return {
            name: (last.code_hash, with_newest_code(stage, last).code_hash) for name, last in releases.items() if last
        }

    # Operators

    def roll_back(self):
        dag = self.rng.choice(list(self.project.units))
        if not (releases := self._releases(dag)):
            return NotImplemented
        number = self.rng.choice(sorted(releases)[-4:])
        was_held = dag in self.held
        self.held.add(dag)
        if dag in self.sources:
            self.sources[dag].roll_back(self.loaded_in[releases[number]])
        try:
            self._run(dag, Rollback(number))
        except ActionError as error:
            if "was deleted after grace_hours" not in str(error):
                raise
            self.held -= set() if was_held else {dag}
        return None

    def resume(self):
        return self._resume(self.rng.choice(sorted(self.held))) if self.held else NotImplemented

    def _resume(self, dag):
        """A resume that has to wait for another DAG leaves the hold in place."""
        self.held.remove(dag)
        result = self._run(dag, Resume())
        if getattr(result, "message", "").startswith("waiting for"):
            self.held.add(dag)
        if dag == ORDERS:
            self.mend_the_check()

    def let_days_pass(self):
        """The next release of each unit then prunes."""
        self.ahead += timedelta(days=3)
        self.deliver()

    def back_up(self):
        if self.backup:
            self.backups.discard(self.backup)
        self.backup = self.backups.take()

    def restore(self):
        if not self.backup:
            return NotImplemented
        self.backups.restore(self.backup)
        self._run(FEES)
        return self._sweep()

    # The rules

    def check(self):
        statuses = {each.unit: each for each in self.team.statuses() if each.unit in self.project.units}
        seen, newest = self._seen(statuses), self.oracle.newest()
        for dag, values in seen.items():
            assert self.oracle.is_of_one_moment(dag, values), (dag, values)
            assert statuses[dag].state != "fresh" or values == newest[dag], (dag, values, newest[dag])
        for dag, status in statuses.items():
            upstream = self.project.ancestors(self.project.units[dag])
            assert status.state != "fresh" or all(statuses[each].state == "fresh" for each in upstream)
            assert status.state != "fresh" or dag not in self.held
            is_forgotten = status.state == "stale" and dag not in self.paused and not self.woken
            assert not is_forgotten, (dag, status.reasons)

    def _seen(self, statuses):
        tables = {SALES: "gold.gross", FINANCE: "gold.cost", CRM: "gold.customers"}
        exports = {name: self.team.exported(name) for name in ("gold.customers", "gold.cost")}
        with self.team.warehouse.transaction() as db:
            rows = {dag: db.rows(f"select * from {name}") for dag, name in tables.items() if statuses[dag].release}
        return {
            **{dag: {key: tuple(rest) for key, *rest in each} for dag, each in rows.items()},
            SERVE_CRM: {"documents": self.team.customers(), **exports},
            SERVE_BOARD: self.team.margins(),
        }
