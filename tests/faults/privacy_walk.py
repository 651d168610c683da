"""A random walk through marks, edits, bad files, erasures and restores. After each move, the oracle is asked."""

import json
import random
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import asdict
from io import StringIO

from headwater.cli import erase
from headwater.dashboard import report
from headwater.dashboard.page import read_data
from headwater.errors import ActionError, DataError
from headwater.preview import querying
from headwater.preview.summary import summarize
from headwater.preview.trial import try_run
from headwater.stores.profile import services_for
from tests import stores
from tests.faults.privacy_oracle import PLANTED, People, email_of, note_of
from tests.traces import files_with

INGEST, GOLD, SERVE = "ingest_crm", "transform_crm_gold", "serve_crm"
SOURCE = "include/sources/crm.yaml"
STRAYS = 1000
"""The keys from here on are those of rows that came under the wrong header."""
MOVES = {
    "deliver": 5,
    "deliver_for_the_erased": 2,
    "break_a_file": 2,
    "mark_or_unmark": 4,
    "drop_or_declare": 2,
    "take_out_of_models": 2,
    "rename": 1,
    "break_the_source": 1,
    "fail_and_mark": 1,
    "roll_back": 1,
    "erase": 1,
    "finish": 1,
    "back_up": 2,
    "restore": 3,
    "lose": 1,
}


class PrivacyWalk:
    def __init__(self, shop, seed, caplog):
        self.shop, self.rng, self.caplog, self.people = shop, random.Random(seed), caplog, People()
        self.has_snapshots, self.names = seed % 2 == 0, {each: each for each in PLANTED}
        self.is_in_models, self.fault, self.file_count, self.last_person, self.moves = True, None, 0, 0, []
        shop.remove("include")
        self.write_project()
        self.deliver()
        self.backups = {store: stores.back_up(shop.root, store) for store in stores.PLACES}

    def walk(self, steps):
        for move in self.rng.choices(list(MOVES), list(MOVES.values()), k=steps):
            self.moves.append(move)
            getattr(self, move)()
            self.check()
        self.finish()
        self.check()

    def write_project(self):
        people, names = self.people, self.names
        columns = {"id": "integer", "city": "text", "spent": {"type": "integer", "min": 0}}
        for each in PLANTED.keys() - people.undeclared:
            aliases = [alias for alias in (each, f"{each}_2") if alias != names[each]]
            columns[names[each]] = {"type": "text", "personal": each in people.marked, "aliases": aliases}
        table = {"folder": "people", "key": ["id"], "columns": dict(sorted(columns.items()))}
        source = {"type": "files", "description": "People.", "schedule": "0 * * * *", "settle": "0 seconds"}
        self.shop.write(SOURCE, json.dumps(source | {"tables": {"people": table}}))

        has_note = self.is_in_models and "note" not in people.undeclared
        detail = f"lower({names['note']})" if has_note else "city"  # so one name is personal in some releases only
        extra = ", detail as extra" if has_note else ""
        checks = [{"expect": "spent < 0", "severity": "warning"}, *[{"expect": "spent < -1"}] * (self.fault == "check")]
        cast = ", cast(detail as integer) as number" if self.fault == "cast" else ""
        models = {
            "silver/people": ({}, f"{names['email']} as email, {detail} as detail from bronze.people"),
            "gold/people": ({"checks": checks}, f"email, detail{extra}{cast} from silver.people where id < {STRAYS}"),
            "marts/cards": ({}, "email, detail from gold.people"),
        }
        for path, (header, rest) in models.items():
            text = f"/* {json.dumps({'key': ['id'], **header})} */ select id, city, spent, {rest}"
            self.shop.write(f"include/sql/crm/{path}.sql", text)
        layout = {"id": "email"} if self.has_snapshots else {"id": "id", "snapshots": False}
        publication = {"description": "People.", "collection": "people", "document": {"table": "gold.people"}, **layout}
        exports = {"bi": {"tables": ["marts.cards"], "format": "csv"}}
        self.shop.write("include/publications/crm.yaml", json.dumps(publication | {"exports": exports}))

    def said(self, *outputs):
        shown = "\n".join([*map(str, outputs), self.caplog.text])
        self.caplog.clear()
        for planted in self.people.never_shown:
            at = shown.lower().find(planted)
            assert at < 0, (shown[max(at - 300, 0) : at + 50], self.moves)

    def run(self):
        assert not self.shop.project.problems
        results = self.shop.attempt()
        self.said(*(repr(each) for each in results.values()))
        failures = [each for each in results.values() if isinstance(each, Exception)]
        assert self.fault or not failures, (failures, self.moves)
        if not failures:
            self.require_others_intact()

    def require_others_intact(self):
        rows = dict(self.shop.rows(f"select id, spent from bronze.people where id < {STRAYS}"))
        served = {each["id"]: each["spent"] for each in self.shop.store.collection("people").values()}
        assert rows == served == self.people.rows, self.moves

    def check(self):
        """Looks at `status`, the dashboard and the catalog, and at every stored byte."""
        project = self.shop.project
        services = services_for(project, "local")
        data = read_data(lambda: (project, services), "local", is_offline=True)
        assert "error" not in data["operations"], (data["operations"], self.moves)
        self.said(data["operations"], dict(report._pieces(project, services, data)))
        says_so = "headwater erase --finish" in str(data["operations"]["units"]) or self.people.is_source_broken
        if self.people.erased and not says_so:
            assert files_with(self.shop.root, self.people.never_stored) == [], self.moves

    def edit(self):
        """Previews the edit, and then looks at what is still released before it runs."""
        self.write_project()
        project = self.shop.project
        with try_run(project, services_for(project, "local")) as trial:
            self.said(asdict(summarize(trial)), querying.ask(trial, "select * from before.gold.people"))
        self.check()
        self.run()

    def drop_file(self, rows, header="id,email,note,city,spent"):
        self.file_count += 1
        self.shop.drop(f"people/{self.file_count:04}.csv", "\n".join([header, *rows, ""]))
        self.run()

    def row_of(self, person, spent):
        self.people.deliver(person, spent)
        return f"{person},{email_of(person)},{note_of(person)},Oslo{self.file_count},{spent}"

    def anyone(self):
        return self.rng.randint(1, self.last_person)

    def deliver(self):
        self.last_person += 1
        others = {self.anyone() for _ in range(2)} - {self.last_person}
        self.drop_file([self.row_of(each, self.rng.randint(0, 99)) for each in (self.last_person, *others)])

    def deliver_for_the_erased(self):
        """Sends an update that leaves the erased column empty."""
        self.drop_file([f"{each},,{note_of(each)},Graz{self.file_count},1" for each in self.people.erased])

    def break_a_file(self):
        person, stray = self.anyone(), STRAYS + self.file_count
        email, note = email_of(person), note_of(person)
        rows, header = self.rng.choice(
            [
                ([f"{email};{note};{stray}"], f"{email};{note};town"),
                ([f"{stray},Jr.,{email},{note},Oslo,1"], "id,email,note,city,spent"),
                ([f"{stray},{email},Oslo,1"], "id,address,city,spent"),
                ([f"{stray},{email},{note},Oslo,-1"], "id,email,note,city,spent"),
            ]
        )
        self.drop_file(rows, header)

    def mark_or_unmark(self):
        self.people.marked ^= {self.rng.choice(list(PLANTED))}
        self.write_project()
        self.check()
        self.run()

    def drop_or_declare(self):
        """A column that was never marked can only be known as personal in a shifted row while it is declared."""
        if "note" not in self.people.undeclared | self.people.marked:
            self.people.marked.add("note")
            self.write_project()
            self.run()
        self.people.undeclared ^= {"note"}
        self.edit()

    def take_out_of_models(self):
        self.is_in_models = not self.is_in_models
        self.edit()

    def rename(self):
        column = self.rng.choice(list(PLANTED))
        self.names[column] = column if self.names[column] != column else f"{column}_2"
        self.edit()

    def break_the_source(self):
        self.shop.edit(SOURCE, '"personal": ', self.rng.choice(['"personl": ', '"personal" ']))
        self.people.is_source_broken = True
        self.check()
        self.people.is_source_broken = False
        self.write_project()

    def fail_and_mark(self):
        """Seeing a value in a message is the usual reason to mark its column."""
        self.fault = self.rng.choice(["check", "cast"])
        self.edit()
        self.people.marked |= set(PLANTED)
        self.write_project()
        self.check()
        self.fault = None
        self.write_project()
        self.run()

    def roll_back(self):
        dag = self.rng.choice([GOLD, SERVE])
        with suppress(ActionError):
            self.said(self.shop.act(dag, "rollback", to_release=self.rng.randint(1, self.shop.status(dag).release)))
            self.check()
            self.said(self.shop.act(dag, "resume"))

    def command(self, function, *arguments, **options):
        project = self.shop.project
        with redirect_stdout(printed := StringIO()), redirect_stderr(printed):
            try:
                function(project, services_for(project, "local"), *arguments, **options)
            except DataError as error:
                assert options["choice"] is None, (printed.getvalue(), error, self.moves)  # noqa: PT017
                assert "may be someone else's" in str(error), (printed.getvalue(), error, self.moves)  # noqa: PT017
        self.said(printed.getvalue())
        self.require_others_intact()

    def erase(self):
        self.people.erase(person := self.anyone())
        asked = [f"{self.names['email']}={email_of(person)}"]
        choice = self.rng.choice(["remove", None])
        self.command(erase.erase, "bronze.people", asked, is_dry_run=False, is_sure=True, choice=choice)

    def finish(self):
        self.command(erase.finish, choice="remove")
        assert "erase --finish" not in str(self.shop.statuses()), self.moves

    def back_up(self):
        self.backups |= {
            store: stores.back_up(self.shop.root, store) for store in self.rng.sample(list(stores.PLACES), 3)
        }

    def restore(self):
        store = self.rng.choice(list(stores.PLACES))
        self.moves[-1] += f" {store}"
        stores.restore(self.shop.root, store, self.backups[store], copies_over=self.rng.random() < 0.3)
        self.recover()

    def lose(self):
        store = self.rng.choice(["warehouse", "analytics", "documents", "exports"])
        self.moves[-1] += f" {store}"
        stores.lose(self.shop.root, store)
        if store == "warehouse" and self.rng.random() < 0.5 and self.people.rows:
            self.people.erase(person := self.rng.choice(list(self.people.rows)))
            asked = [f"{self.names['email']}={email_of(person)}"]
            self.command(erase.erase, "bronze.people", asked, is_dry_run=False, is_sure=True, choice="remove")
        self.recover()

    def recover(self):
        self.check()
        if not self.people.rows:  # outside an erasure, no run would remove every document
            self.deliver()
        self.run()
        if self.rng.random() < 0.5:
            self.check()
            self.finish()
