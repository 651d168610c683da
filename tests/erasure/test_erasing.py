import io
import json
import sqlite3
from contextlib import closing
from unittest.mock import MagicMock

import openpyxl
import pytest

from headwater.erasure import compacting, erasing, messages, recording
from headwater.erasure.requests import read_requests
from headwater.errors import HeadwaterError
from headwater.ingest import fetch_task
from headwater.ingest.stage import staged
from headwater.stores.profile import services_for
from tests import stores
from tests.backends import on
from tests.customers import GOLD_MODEL, HEADER, PUBLICATION, SOURCE, become_customers, deliver, in_gold, served
from tests.ingest.inboxes import bronze, declare
from tests.ingest.inboxes import deliver as deliver_files
from tests.traces import files_with
from tests.workspace import GOLD, INGEST, SERVE

EMAIL, CITY = "zq7xk@gone.org", "Wvjh9ville"
"""Hers alone, as is her city: all of a row must go, and not only the value that names it."""
FIRST = [("a", "a@x.org", "Oslo", 1), ("z", EMAIL, CITY, 7), ("b", "b@x.org", "Rome", 2)]
SECOND = [("z", EMAIL, CITY, 8), ("a", "a@x.org", "Oslo", 10), ("y", EMAIL, CITY, -1), ("bad", "x@x.org", "Graz", -1)]
OTHERS = (
    "select id, email, city, spent from bronze.customers where id <> 'z'",
    "select id, spent, _valid_from, _valid_to from bronze.customers_history where id <> 'z'",
    "select line, reason, row_values from quarantine.customers where row_values like '%Graz%'",
)


def traces(shop, *texts):
    return files_with(shop.root, texts or (EMAIL, CITY))


def erase_here(shop, found=None):
    """Erases her in this process, so that a test can make it die."""
    [request] = read_requests(shop.project, "bronze.customers", [f"email={EMAIL}"])
    recording.record(shop.project, shop.services, request, found or find(shop), has_rows=True)
    eraser = erasing.Eraser(shop.project, services_for(shop.project, "local"), lambda report: None)
    eraser.purge_stages()
    eraser.purge_the_rest()


def find(shop):
    [request] = read_requests(shop.project, "bronze.customers", [f"email={EMAIL}"])
    return recording.find(shop.project, shop.services, request)


def says_so(shop):
    return "headwater erase --finish" in str(shop.statuses())


def finish(shop, *more):
    done = shop.command("erase", "--finish", *more)
    assert done.returncode == 0, done.stdout + done.stderr


def others(shop):
    return [sorted(shop.rows(sql), key=repr) for sql in OTHERS]


def erase(shop, *more):
    done = shop.command("erase", "bronze.customers", f"email={EMAIL}", *(more or ["--yes"]))
    assert done.returncode == 0, done.stdout + done.stderr
    assert EMAIL not in done.stdout + done.stderr
    return done.stdout


def as_csv(shop, name, rows):
    deliver(shop, *(",".join(map(str, row)) for row in rows), file=f"{name}.csv")


def as_workbook(shop, name, rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (HEADER.split(","), *rows):
        book.active.append(row)
    book.save(content)
    shop.drop(f"customers/{name}.xlsx", content.getvalue())


def as_sql(shop, name, rows):
    with closing(sqlite3.connect(shop.root / "crm.db")) as db, db:
        db.execute("create table if not exists customers (id text primary key, email text, city text, spent real)")
        db.executemany("insert or replace into customers values (?, ?, ?, ?)", rows)


def as_http(shop, name, rows):
    shop.records |= {row[0]: dict(zip(HEADER.split(","), row, strict=True)) for row in rows}


@pytest.fixture
def send():
    return as_csv


@pytest.fixture
def crm(shop, send, site, monkeypatch):
    become_customers(shop.use_analytics()).edit(
        SOURCE, "key: [id]", "key: [id]\n    keep_history: true\n    max_rejected_share: 1"
    )
    shop.edit(PUBLICATION, "document:", "exports: {bi: {tables: [gold.customers]}}\ndocument:")
    if send in (as_sql, as_http):
        shop.records, shop.is_offline = {}, False
        site.answer = lambda request: list(shop.records.values())
        sqlite = json.dumps({"conn_type": "sqlite", "host": str(shop.root / "crm.db")})
        monkeypatch.setenv("AIRFLOW_CONN_CRM", sqlite if send is as_sql else site.url)
        shop.edit(SOURCE, "type: files", f"type: {send.__name__[3:]}\nconnection: crm")
        shop.edit(SOURCE, "folder: customers", f"{'table' if send is as_sql else 'path'}: customers")
    for name, rows in (("first", FIRST), ("second", SECOND)):
        send(shop, name, rows)
        shop.run()
    return shop


@pytest.mark.parametrize(
    "send", [as_csv, *(pytest.param(each, marks=pytest.mark.long) for each in (as_workbook, as_sql, as_http))]
)
def test_no_byte_is_left_and_no_other_row_changes(crm, send, backups):
    before = others(crm)
    assert all(before)
    assert {each.split("/")[1] for each in traces(crm)} >= {"stage", "exports", "warehouse.duckdb", "analytics.duckdb"}
    erase(crm)
    assert traces(crm) == []
    assert others(crm) == before
    assert [each["id"] for each in served(crm)] == ["a", "b"]

    backups.lose()
    crm.run()
    assert others(crm) == before

    send(crm, "third", [("z", EMAIL, CITY, 9), ("c", "c@x.org", "Linz", 3)])
    crm.run()
    assert [each["id"] for each in served(crm)] == ["a", "b", "c"]
    assert traces(crm) == []
    assert set(crm.states().values()) == {"fresh"}


@pytest.mark.parametrize("engine", on("postgres"))
def test_no_table_of_a_server_has_it(crm, firestore):
    def having_it():
        tables = "select table_schema || '.' || table_name from information_schema.tables"
        ours = crm.rows(f"{tables} where table_schema not in ('pg_catalog', 'information_schema')")
        has = f"strpos(t::text, '{EMAIL}') > 0 or strpos(t::text, '{CITY}') > 0"
        return [name for (name,) in [*ours, ("pg_stats",)] if crm.rows(f"select 1 from {name} as t where {has}")]

    before = others(crm)
    assert len(having_it()) > 5
    erase(crm)
    assert having_it() == traces(crm) == []
    assert EMAIL not in str(firestore.documents)
    assert others(crm) == before


@pytest.mark.long
def test_snapshots_and_marts_lose_it_too(crm):
    crm.write("include/sql/shop/marts/people.sql", "/* key: [email] */ select email, city, spent from gold.customers")
    crm.write(PUBLICATION, "{description: People., collection: people, id: email, document: {table: marts.people}}")
    crm.run()
    assert crm.command("unpublish", "customers", "exports/bi/").returncode == 0
    as_csv(crm, "third", [("z", EMAIL, CITY, 9)])
    crm.run()
    erase(crm)
    assert traces(crm) == []
    assert list(crm.store.collection("people")) == ["a@x.org", "b@x.org"]


def test_a_dry_run_and_a_refusal_change_nothing(crm):
    before = traces(crm)
    said = erase(crm, "--dry-run")
    assert "bronze.customers.email: 1 row in bronze, and 3 in 2 deliveries in the stage." in said
    assert "Files in the inbox: customers/first.csv, customers/second.csv" in said
    assert "Airflow's logs" in said
    assert crm.command("erase", "bronze.customers", f"email={EMAIL}").returncode == 1
    assert traces(crm) == before


@pytest.mark.long
def test_an_earlier_version_under_another_value_does_not_take_the_place_of_the_row(crm):
    as_csv(crm, "third", [("b", EMAIL, CITY, 3)])
    crm.run()
    erase(crm)
    assert [each["id"] for each in served(crm)] == ["a"]
    assert traces(crm, "b@x.org") == []


def test_no_rollback_or_replay_brings_it_back(crm):
    erase(crm)
    for dag in (INGEST, GOLD, SERVE):
        with pytest.raises(HeadwaterError):
            crm.act(dag, "rollback", to_release=1)
    crm.act(INGEST, "replay")
    assert traces(crm) == []


def test_a_restored_warehouse_serves_nothing_of_it_and_asks_to_finish(crm, backups):
    backup = backups.take()
    erase(crm)
    backups.restore(backup)
    crm.attempt(SERVE, force=True)
    assert EMAIL not in repr(served(crm))
    crm.run()
    assert "erase --finish" in crm.status(INGEST).reasons[0]
    assert crm.command("erase", "--finish").returncode == 0
    assert traces(crm) == []
    assert served(crm) == in_gold(crm)


@pytest.mark.long
@pytest.mark.parametrize(
    ("module", "name", "again"),
    [
        (staged, "cut_out", ["--finish"]),
        (erasing, "run_dags", ["bronze.customers", f"email={EMAIL}", "--yes"]),
        (messages, "forget_past_runs", ["--finish"]),
        (compacting, "compact", ["bronze.customers", f"email={EMAIL}", "--yes"]),
    ],
)
def test_one_that_died_is_not_green_and_can_be_run_again(crm, monkeypatch, module, name, again):
    before = others(crm)

    def die(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(module, name, die)
        with pytest.raises(KeyboardInterrupt):
            erase_here(crm)
    assert crm.states()[INGEST] != "fresh"
    assert crm.command("erase", *again).returncode == 0
    assert traces(crm) == []
    assert others(crm) == before
    assert set(crm.states().values()) == {"fresh"}


@pytest.mark.long
def test_rows_that_a_killed_command_left_in_the_temporary_folder_go_too(crm, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("temporary")
    (left := temporary / "headwater-temporary-killed").mkdir()
    (left / "rows").write_text(EMAIL)
    done = crm.command("erase", "bronze.customers", f"email={EMAIL}", "--yes", TMPDIR=str(temporary))
    assert (done.returncode, files_with(temporary, [EMAIL])) == (0, [])


@pytest.mark.long
def test_a_file_in_the_inbox_is_named_as_it_is_called_now(shop):
    deliver(become_customers(shop), f"z,{EMAIL},Oslo,1", file="hers.csv")
    deliver(shop, "a,a@x.org,Oslo,1", file="others.csv")
    shop.run()
    shop.move("data/inbox/customers/hers.csv", "data/inbox/customers/old.csv")
    assert "Files in the inbox: customers/old.csv." in erase(shop, "--dry-run")


STRAYS = {
    "odd.csv": f"mail;town\n{EMAIL};{CITY}\n",
    "shifted.csv": f"{HEADER}\nq,Jr.,{EMAIL},{CITY},1\nc,c@x.org,Linz,3\n",
    "renamed.csv": f"id,address,city,spent,note\nr,{EMAIL.upper()},{CITY},1,\n",
}


@pytest.mark.long
@pytest.mark.parametrize("comes_later", [False, True])
def test_what_may_be_someone_elses_stays_and_needs_attention_until_a_person_has_it_removed(crm, comes_later):
    if comes_later:
        erase(crm)
    for name, content in STRAYS.items():
        crm.drop(f"customers/{name}", content)
    crm.run()
    if not comes_later:
        done = crm.command("erase", "bronze.customers", f"email={EMAIL}", "--yes")
        assert (done.returncode, "shifted.csv, line 2, with the wrong number of cells" in done.stderr) == (1, True)
    assert "in 3 deliveries" in str(crm.status(INGEST).reasons)
    assert [each["id"] for each in served(crm)] == ["a", "b", "c", "r"]
    asked = crm.command("erase", "--finish", typed="y\ny\ny\n")
    assert (asked.returncode, f"line 2: r, {EMAIL.upper()}, {CITY}" in asked.stdout) == (0, True)
    assert (traces(crm), says_so(crm), [each["id"] for each in served(crm)]) == ([], False, ["a", "b", "c"])


@pytest.mark.long
def test_a_column_that_is_kept_is_not_asked_about_again(crm):
    erase(crm)
    for number in range(2):
        crm.drop(f"customers/{number}.csv", f"{HEADER},referrer\nc,c@x.org,Linz,{number},by {EMAIL}.\n")
        crm.run()
        assert says_so(crm) == (number == 0)
        finish(crm, "--mentions", "keep")
    assert [each["id"] for each in served(crm)] == ["a", "b", "c"]


def test_a_small_number_in_another_cell_takes_no_row_or_file_of_anyone_else(shop):
    declare(shop, "id:integer qty:integer note:text")
    deliver_files(shop, {"a.csv": "id,qty,note\n1,2,x\n2,5,x\n8,2\n2,7\n", "odd.csv": "code;qty\n7;2\n"})
    done = shop.command("erase", "bronze.t", "id=2", "--yes")
    assert (done.returncode, "t/odd.csv, in a version that cannot be read as rows" in done.stderr) == (1, True)
    finish(shop, "--mentions", "keep")
    deliver_files(shop, {"b.csv": "id,qty,note,more\n10,2,x,2\n11,2\n2,1,x,\n"})
    assert (bronze(shop, "id"), says_so(shop)) == ([(1,), (10,)], False)
    assert shop.rows("select row_key from quarantine.t order by 1") == [("11",), ("8",)]
    assert files_with(shop.root, ["code;qty\n7;2"])


@pytest.mark.long
def test_an_update_of_her_key_stays_out_unless_it_has_another_value_in_the_erased_column(crm):
    erase(crm)
    for name, rows, ids in [
        ("third", [("z", "", CITY, 9), ("n", EMAIL, CITY, 1)], "ab"),
        ("fourth", [("n", "", CITY, 2), ("z", "zoe@x.org", "Linz", 1)], "abz"),
        ("fifth", [("z", "", "Linz", 5)], "abz"),
    ]:
        as_csv(crm, name, rows)
        crm.run()
        assert ("".join(each["id"] for each in served(crm)), traces(crm)) == (ids, [])
    crm.act(INGEST, "replay")
    assert served(crm)[-1]["spent"] == 5


@pytest.mark.parametrize("snapshots", ["true", "false"])
def test_the_only_row_can_be_erased(shop, snapshots):
    become_customers(shop).edit(PUBLICATION, "snapshots: false", f"snapshots: {snapshots}")
    as_csv(shop, "first", [("z", EMAIL, CITY, 7)])
    shop.run()
    erase(shop)
    shop.run()
    assert (traces(shop), served(shop), set(shop.states().values())) == ([], [], {"fresh"})


@pytest.mark.long
def test_allow_short_rows_still_works_on_a_file_that_has_lost_a_row(crm):
    deliver(crm, f"z,{EMAIL},{CITY},1", "c,c@x.org,Linz", "d,d@x.org,Linz,1", file="short.csv")
    crm.run()
    erase(crm)
    settings = ["keep_history: true", "allow_short_rows: true"]
    for ids in ("abcd", "abd"):
        crm.edit(SOURCE, *settings)
        crm.run()
        assert "".join(each["id"] for each in served(crm)) == ids
        settings.reverse()


@pytest.mark.long
@pytest.mark.parametrize(
    ("store", "copies_over"), [*((each, False) for each in stores.PLACES), ("stage", True), ("exports", True)]
)
def test_a_store_that_is_restored_needs_attention_whatever_runs_until_the_erasure_is_finished(crm, store, copies_over):
    crm.edit(PUBLICATION, "snapshots: false", "snapshots: true")
    crm.run()
    before, backup = others(crm), stores.back_up(crm.root, store)
    erase(crm)
    stores.restore(crm.root, store, backup, copies_over=copies_over)
    assert traces(crm)
    assert says_so(crm)
    crm.run(force=True)
    assert (says_so(crm), crm.command("run").returncode) == (True, 1)
    finish(crm)
    assert (traces(crm), others(crm), set(crm.states().values())) == ([], before, {"fresh"})


@pytest.mark.long
@pytest.mark.parametrize("is_lost", [True, False])
def test_it_reaches_all_that_is_served_though_the_warehouse_is_lost_or_from_before_she_came(shop, backups, is_lost):
    become_customers(shop).edit(PUBLICATION, "snapshots: false", "exports: {bi: {tables: [gold.customers]}}")
    as_csv(shop, "first", FIRST[:1])
    shop.run()
    backup = backups.take()
    for name, city in (("second", CITY), ("third", "gone")):  # which leaves only a snapshot that no root leads to
        as_csv(shop, name, [("z", EMAIL, city, 1), ("b", "b@x.org", name, 2)])
        shop.run()
    backups.lose() if is_lost else backups.restore(backup)
    erase(shop)
    assert (traces(shop), list(shop.store.collection("customers"))) == ([], ["a", "b"])
    assert set(shop.states().values()) == {"fresh"}


@pytest.mark.long
def test_a_store_that_is_new_needs_no_attention_and_one_that_knows_of_a_forgotten_erasure_does(crm):
    backups = {store: stores.back_up(crm.root, store) for store in ("stage", "warehouse")}
    erase(crm)
    for store in ("analytics", "documents", "exports"):
        stores.lose(crm.root, store)
    crm.run()
    assert set(crm.states().values()) == {"fresh"}
    for store, backup in backups.items():
        stores.restore(crm.root, store, backup)
    assert "neither the stage nor the warehouse knows" in crm.status(SERVE).reasons[0]
    erase(crm)
    assert (traces(crm), set(crm.states().values())) == ([], {"fresh"})


@pytest.mark.long
def test_it_reaches_the_last_release_that_a_source_had_under_its_former_name(crm):
    crm.move(SOURCE, "include/sources/crm.yaml")
    crm.move(f"data/stage/{INGEST}", "data/stage/ingest_crm")
    crm.run()
    erase(crm)
    assert traces(crm) == []


@pytest.mark.long
def test_a_renamed_column_does_not_let_it_back_in(crm):
    erase(crm)
    crm.edit(SOURCE, "email: {type: text,", "mail: {type: text, aliases: [email],")
    crm.edit("include/sql/shop/silver/customers.sql", "lower(email)", "lower(mail)")
    as_csv(crm, "third", [("z", EMAIL, CITY, 9)])
    crm.run()
    assert traces(crm) == []


@pytest.mark.long
def test_a_model_that_cannot_be_rebuilt_leaves_the_erasure_unfinished(crm):
    crm.edit(GOLD_MODEL, "key: [id]", "{key: [id], checks: [{expect: spent < 0}]}")
    done = crm.command("erase", "bronze.customers", f"email={EMAIL}", "--yes")
    assert (done.returncode, "erase --finish" in done.stderr) == (1, True)
    crm.edit(GOLD_MODEL, "spent < 0", "spent > 0")
    assert crm.command("erase", "--finish").returncode == 0
    assert traces(crm) == []


@pytest.mark.long
def test_a_delivery_that_comes_while_it_asks_loses_only_her_row(crm):
    found = find(crm)
    as_csv(crm, "third", [("z", EMAIL, CITY, 9), ("c", "c@x.org", "Linz", 3)])
    crm.run()
    erase_here(crm, found)
    assert ([each["id"] for each in served(crm)], traces(crm)) == (["a", "b", "c"], [])


@pytest.mark.long
def test_a_fetch_that_an_erasure_overtakes_starts_over(crm, monkeypatch):
    gather = fetch_task._gather

    def gather_and_be_overtaken(fetching):
        monkeypatch.setattr(fetch_task, "_gather", gather)
        gathered = gather(fetching)
        with fetching.reader.left_free():
            erase(crm)
        return gathered

    monkeypatch.setattr(fetch_task, "_gather", gather_and_be_overtaken)
    as_csv(crm, "third", [("z", EMAIL, CITY, 9), ("c", "c@x.org", "Linz", 3)])
    crm.run()
    assert ([each["id"] for each in served(crm)], traces(crm)) == (["a", "b", "c"], [])


@pytest.mark.long
def test_a_run_between_a_kill_and_the_finish_changes_nothing(crm, monkeypatch):
    as_csv(crm, "third", [("b", EMAIL, CITY, 3), ("b", "eve@x.org", "Bern", 9)])
    crm.drop("customers/odd.csv", f"mail;town\n{EMAIL};{CITY}\n")
    crm.run()
    before = others(crm)
    with monkeypatch.context() as patch:
        patch.setattr(staged, "cut_out", MagicMock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            erase_here(crm)
    assert "erase --finish" in str(crm.attempt()[INGEST, "load"])
    finish(crm, "--mentions", "remove")
    assert (others(crm), traces(crm)) == (before, [])


@pytest.mark.long
def test_a_rename_that_has_not_run_is_refused_and_other_files_that_mention_it_are_named(crm):
    crm.move(SOURCE, "include/sources/crm.yaml")
    refused = crm.command("erase", "bronze.customers", f"email={EMAIL}", "--yes")
    assert (refused.returncode, "Run it, and then erase" in refused.stderr) == (2, True)
    crm.move("include/sources/crm.yaml", SOURCE)
    crm.edit(SOURCE, "tables:", "tables:\n  fees: {folder: fees, key: [id], columns: {id: text}}")
    crm.drop("fees/a.csv", f"id,email\nz,{EMAIL}")
    crm.run()
    assert "in fees/a.csv" in crm.command("erase", "bronze.customers", f"email={EMAIL}", "--yes").stderr


@pytest.mark.long
@pytest.mark.parametrize(
    "rows", [[("b", EMAIL, CITY, 3)], [("b", EMAIL, CITY, 3), ("b", "eve@x.org", "Bern", 9)]], ids=["unique", "key"]
)
def test_a_rejected_row_of_hers_does_not_take_the_row_whose_key_it_has(crm, rows):
    if len(rows) == 1:
        crm.edit(SOURCE, "personal: true", "personal: true, unique: true")
    as_csv(crm, "third", rows)
    crm.run()
    before = others(crm)
    erase(crm)
    assert (others(crm), traces(crm)) == (before, [])
    assert [each["email"] for each in served(crm)] == ["a@x.org", "b@x.org"]


@pytest.mark.long
@pytest.mark.parametrize("is_upper_first", [False, True])
def test_a_change_of_case_does_not_let_it_back_in(crm, is_upper_first):
    settings = ["personal: true}", "personal: true, upper_case: true}"]
    if is_upper_first:
        crm.edit(SOURCE, *settings)
        crm.run()
        settings.reverse()
    erase(crm)
    crm.edit(SOURCE, *settings)
    as_csv(crm, "third", [("z", EMAIL, CITY, 9)])
    crm.run()
    assert traces(crm, CITY) == []


@pytest.mark.long
@pytest.mark.parametrize(("answer", "ids"), [("clients", ["a", "b"]), ("null", ["a", "b", "z"])])
def test_a_new_table_waits_to_be_told_whether_it_is_the_one_that_left(crm, answer, ids):
    erase(crm)
    crm.edit(SOURCE, "  customers:\n", "  clients:\n")
    crm.edit("include/sql/shop/silver/customers.sql", "bronze.customers", "bronze.clients")
    done = crm.command("run")
    assert (done.returncode, "former_tables: {customers: clients}" in done.stdout + done.stderr) == (2, True)
    crm.edit(SOURCE, "tables:", f"former_tables: {{customers: {answer}}}\ntables:")
    as_csv(crm, "third", [("z", EMAIL, CITY, 9)])
    crm.run()
    assert [each["id"] for each in served(crm)] == ids


def erase_in_t(shop, *asked):
    done = shop.command("erase", "bronze.t", *asked, "--yes")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.long
def test_a_mistyped_value_is_not_reported_as_erased(shop):
    declare(shop, "id:integer email:text")
    deliver_files(shop, {"a.csv": f"id,email\n1,{EMAIL}\n2,b@x.org\n"})
    done = shop.command("erase", "bronze.t", "email=zq7xk@gnoe.org", "--yes")
    assert ("Erased." in done.stdout, "No row had exactly that value" in done.stderr) == (False, True)
    assert "an erasure was recorded" in str(shop.statuses())
    done = shop.command("erase", "bronze.t", f"email={EMAIL}", "email=b@y.org", "--yes")
    assert ("Erased." in done.stdout, "1 of the values. Check the spelling of number 2." in done.stderr) == (True, True)


@pytest.mark.long
def test_an_erased_key_stays_out_after_other_erasures_and_edits_or_else_needs_attention(shop):
    declare(shop, "id:integer email:text name:text")
    deliver_files(shop, {"a.csv": f"id,email,name\n1,{EMAIL},Ada\n2,b@x.org,Bo\n3,c@x.org,Cy\n"})
    erase_in_t(shop, f"email={EMAIL}")
    erase_in_t(shop, "id=3")
    deliver_files(shop, {"b.csv": f"id,email,name\n8,{EMAIL},Ada\n"})
    declare(shop, "id:text email:text name:text", {"former_tables": {"t": "u"}})
    shop.edit("include/sources/crm.yaml", '"tables": {"t"', '"tables": {"u"')
    assert not deliver_files(shop, {"c.csv": "id,email,name\n1,,Ada\n8,,Ada\n"})
    assert bronze(shop, "name", "u") == [("Bo",)]
    shop.edit("include/sources/crm.yaml", '"key": ["id"]', '"key": ["id", "name"]')
    assert "erase --finish" in deliver_files(shop, {"d.csv": "id,email,name\n1,,Ada\n"})
    finish(shop, "--mentions", "remove")
    assert bronze(shop, "name", "u") == [("Bo",)]


@pytest.mark.long
def test_her_versions_from_before_the_key_was_edited_go_too(shop):
    declare(shop, "id:integer region:text email:text")
    for at, row in enumerate(["1,north,old@x.org", f"1,south,{EMAIL}"]):
        deliver_files(shop, {f"{at}.csv": f"id,region,email\n{row}\n2,north,b@x.org\n"})
    declare(shop, "id:integer region:text email:text", key=["id", "region"])
    deliver_files(shop, {"2.csv": "id,region,email\n1,east,e@x.org\n"})
    erase_in_t(shop, f"email={EMAIL}")
    assert bronze(shop, "email") == [("b@x.org",), ("e@x.org",)]


@pytest.mark.long
def test_a_row_of_another_file_that_was_rejected_for_having_her_key_stays(shop):
    declare(shop, {"id": "integer", "email": "text"}, apply="replace_file")
    deliver_files(shop, {"a.csv": f"id,email\n1,{EMAIL}\n", "b.csv": "id,email\n1,eve@x.org\n2,b@x.org\n"})
    erase_in_t(shop, f"email={EMAIL}")
    assert bronze(shop) == [(1, "eve@x.org"), (2, "b@x.org")]


@pytest.mark.long
@pytest.mark.parametrize("forgotten_by", ["a failure", "pruning", "a lost warehouse", "unpublishing"])
def test_it_reaches_a_publication_that_no_pin_shows_to_have_read_her_any_more(shop, forgotten_by):
    mart, publication = "include/sql/town/marts/people.sql", "include/publications/town.yaml"
    become_customers(shop).remove(PUBLICATION)
    shop.use(retention={"days": 0, "releases": 1} if forgotten_by == "pruning" else None)
    shop.write("include/sql/town/gold/towns.sql", "/* key: [id] */ select 1 as id")
    listed = (
        "{description: T., collection: towns, id: id, document: {table: gold.towns}, exports: {bi: {tables: [%s]}}}"
    )
    check = "spent < 0" if forgotten_by == "a failure" else "spent > 0"
    shop.write(mart, f"/* {{key: [id], checks: [{{expect: {check}}}]}} */ select * from gold.customers")
    shop.write(publication, listed % "marts.people")
    as_csv(shop, "first", FIRST)
    shop.attempt()
    shop.remove(mart)
    shop.write(publication, listed % "gold.towns")
    shop.run()
    if forgotten_by == "a lost warehouse":
        stores.lose(shop.root, "warehouse")
    elif forgotten_by == "unpublishing":
        shop.remove(publication)
        assert shop.command("unpublish", "towns", "exports/bi/", "serving_control/current").returncode == 0
    shop.run()
    erase(shop)
    assert traces(shop) == []
