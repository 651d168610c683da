"""`personal: true`"""

import json
from pathlib import Path

import pytest

from headwater import privacy
from tests.customers import GOLD_MODEL, PUBLICATION, SOURCE, become_customers, deliver
from tests.standins.web import Reply
from tests.workspace import GOLD, INGEST, SERVE

pytestmark = pytest.mark.long

SECRET = "zq7xk"
SILVER_MODEL = "include/sql/shop/silver/customers.sql"


@pytest.fixture
def crm(shop, webhook):
    become_customers(shop).edit(GOLD_MODEL, "select id, email,", "select id, email, upper(email) as shouted,")
    deliver(shop, f"a,{SECRET}@x.org,Oslo,1", "b,b@x.org,Rome,2")
    shop.run()
    return shop


def report(shop):
    shop.command("report", "page.html")
    return (shop.root / "page.html").read_text()


def mark(shop, is_personal):
    shop.edit(SOURCE, f"personal: {str(not is_personal).lower()}", f"personal: {str(is_personal).lower()}")


def all_that_is_shown(shop, webhook):
    said = [shop.command(*each) for each in (["preview"], ["preview", "--format", "json"], ["run"], ["status"])]
    events = repr(shop.attempt(force=True))
    stored = repr([shop.rows(f"select * from metrics.{view}") for view in ("loads", "failures")])
    shown = "\n".join([*(each.stdout + each.stderr for each in said), events, stored, report(shop), *webhook.texts])
    leaked_at = shown.lower().find(SECRET)
    assert leaked_at < 0, shown[max(leaked_at - 200, 0) : leaked_at + 50]
    assert "Oslo" in shown
    return shown


def test_lineage_carries_it_to_what_is_worked_out_from_it(crm):
    done = crm.command("preview", "--sql", "select * from gold.customers where id = 'a'", "--format", "csv")
    assert done.stdout.split() == ["id,email,shouted,city,spent", "a,(personal),(personal),Oslo,1.0"]


@pytest.mark.parametrize(
    ("path", "old", "new", "told"),
    [
        (GOLD_MODEL, "key: [id]", "{key: [id], checks: [{expect: shouted = 'X'}]}", "(personal)"),
        (GOLD_MODEL, "upper(email) as", "upper(email) || '!' as", "Oslo"),
        (GOLD_MODEL, "upper(email) as", "email.lower() as", "Oslo"),
        (GOLD_MODEL, "upper(email) as", "cast(email as integer) as", "--show-personal"),
        (SOURCE, "personal: true", "personal: true, pattern: 'b@.*'", "pattern"),
        (SOURCE, "email: {type: text,", "email: {type: integer,", "email"),
    ],
)
def test_an_edit_shows_none(crm, webhook, path, old, new, told):
    crm.edit(path, old, new)
    assert told in all_that_is_shown(crm, webhook)


def test_a_header_that_may_be_a_value_is_not_named(crm, webhook):
    crm.drop("customers/odd.csv", f"id,email,city,spent,born_on,{SECRET}@x.org\nc,c@x.org,Bern,3,,")
    assert "born_on" in all_that_is_shown(crm, webhook)


def test_a_key_that_is_personal_is_not_named(crm, webhook):
    crm.edit(SILVER_MODEL, "key: [id]", "key: [email]")
    deliver(crm, f"c,{SECRET}@x.org,Bern,3", file="twice.csv")
    assert "(personal)" in all_that_is_shown(crm, webhook)


@pytest.mark.parametrize("snapshots", ["true", "false"])
def test_ids_that_are_personal_are_not_named(crm, webhook, snapshots):
    crm.edit(GOLD_MODEL, "key: [id]", "key: [email]")
    crm.edit(PUBLICATION, "id: id\nsnapshots: false", f"id: email\nsnapshots: {snapshots}")
    all_that_is_shown(crm, webhook)
    assert f"{SECRET}@x.org" in crm.store.collection("customers")


@pytest.mark.parametrize(
    "content",
    [
        f"a,{SECRET}@x.org,Oslo,1\nb,b@x.org,Rome,2",
        f"id,email,city,spent\nc,Jr.,{SECRET}@x.org,Oslo,1\nd,d@x.org,Bern,1",
        f"id,email,city,spent\nc,,Oslo,{SECRET}@x.org\nd,d@x.org,Bern,1",
        f"id,email,city,spent\nc,{SECRET}@x.org,Oslo,1\nc,{SECRET}2@x.org,Oslo,1",
    ],
    ids=["no header", "too wide", "shifted", "twice"],
)
def test_a_bad_file_shows_none(crm, webhook, content):
    crm.drop("customers/bad.csv", content)
    assert "bad.csv" in all_that_is_shown(crm, webhook)


def test_a_preview_shows_them_when_asked(crm):
    crm.edit(GOLD_MODEL, "upper(email) as", "upper(email) || '!' as")
    assert SECRET in json.dumps(crm.command("preview", "--show-personal").stdout).lower()


@pytest.mark.parametrize("slip", ["personal:true", "personl: true", "personal: true, {"])
def test_a_mistake_in_the_source_hides_all_its_values(crm, slip):
    crm.edit(SOURCE, "personal: true", slip)
    text = report(crm)
    assert ("(personal)" in text, SECRET in text.lower()) == (True, False)


@pytest.mark.parametrize("snapshots", ["true", "false"])
def test_a_column_that_is_taken_out_stays_hidden_in_the_preview_the_catalog_and_after_a_rollback(
    crm, webhook, snapshots
):
    crm.edit(PUBLICATION, "snapshots: false", f"snapshots: {snapshots}")
    crm.run()
    release = crm.status(SERVE).release
    crm.edit(SOURCE, "      email: {type: text, personal: true}\n", "")
    crm.edit(SILVER_MODEL, "lower(email) as email", "city as email")
    all_that_is_shown(crm, webhook)
    crm.act(SERVE, "rollback", to_release=release)
    assert SECRET in repr(crm.store.collection("customers"))
    assert SECRET not in report(crm).lower()


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (GOLD_MODEL, "key: [id]", "{key: [id], checks: [{expect: spent < 0}]}"),
        (GOLD_MODEL, "key: [id]", "{key: [id], checks: [{expect: spent < 0, severity: warning}]}"),
        (GOLD_MODEL, "upper(email) as", "cast(email as integer) as"),
        ("data/inbox/customers/customers.csv", "id,email,city,spent\n", ""),
    ],
    ids=["failed check", "warning", "error of the database", "refused file"],
)
def test_marking_a_column_masks_the_messages_that_are_stored_and_the_alerts_yet_to_be_sent(
    crm, webhook, path, old, new
):
    mark(crm, False)
    crm.act(INGEST, "replay")
    crm.run(force=True)
    crm.edit(path, old, new)
    webhook.answer = lambda request: Reply(status=400)
    crm.attempt()
    assert SECRET in repr(crm.statuses())
    mark(crm, True)
    webhook.answer = lambda request: Reply()
    webhook.requests.clear()
    crm.watch()
    assert webhook.texts
    assert SECRET not in f"{crm.statuses()}{report(crm)}{webhook.texts}".lower()
    crm.attempt(INGEST)
    assert SECRET not in repr([crm.rows(f"select * from metrics.{view}") for view in ("loads", "failures")])


def test_marking_a_column_hides_what_an_old_release_made_of_it_under_a_name_that_is_harmless_today(crm):
    mark(crm, False)
    crm.act(INGEST, "replay")
    crm.run(force=True)
    assert SECRET in report(crm)
    crm.edit(GOLD_MODEL, "select id, email, upper(email) as", "select id, city as email, city as")
    crm.run(GOLD)
    mark(crm, True)
    assert SECRET not in report(crm).lower()


@pytest.mark.parametrize(
    "query",
    [
        "select b.shouted as x, a.city as x from gold.customers as a join before.gold.customers as b using (id)",
        "with c as (select * from bronze.customers) select to_json(c) from c",
        "select cast(email as integer) from silver.customers",
        "pivot gold.customers on email using sum(spent)",
        "select * from pending.gold_customers",
    ],
)
def test_a_query_of_a_preview_shows_them_only_when_asked(crm, query):
    crm.edit(GOLD_MODEL, "key: [id]", "{key: [id], checks: [{expect: spent <> 2}]}")
    unasked, asked = (
        crm.command("preview", "--sql", query, "--format", "csv", *more) for more in ([], ["--show-personal"])
    )
    assert SECRET not in (unasked.stdout + unasked.stderr).lower()
    assert SECRET in (asked.stdout + asked.stderr).lower() or "pivot" in query or "cast" in query


def test_only_the_mask_makes_the_rows_that_outputs_take():
    source = Path(privacy.__file__).parents[1]
    assert [each.name for each in source.rglob("*.py") if "MaskedRow(" in each.read_text()] == ["masks.py"]
