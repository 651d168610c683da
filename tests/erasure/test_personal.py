"""`personal: true`"""

import json
import re

import pytest

from headwater.warehouse.personal import personal_in
from tests.customers import GOLD_MODEL, PUBLICATION, SOURCE, become_customers, deliver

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
    assert shop.command("report", "page.html").returncode == 0
    text = (shop.root / "page.html").read_text()
    assert "Oslo" in text
    return text


def all_that_is_shown(shop, webhook):
    said = [shop.command(*each) for each in (["preview"], ["preview", "--format", "json"], ["run"], ["status"])]
    events = repr(shop.attempt(force=True))
    stored = repr([shop.rows(f"select * from ledger.{table}") for table in ("alerts", "failures")])
    shown = "\n".join([*(each.stdout + each.stderr for each in said), events, stored, report(shop), *webhook.texts])
    assert not re.findall(f".{{0,200}}{SECRET}.{{0,50}}", shown, re.IGNORECASE)
    return shown


def test_lineage_carries_it_to_what_is_worked_out_from_it(crm):
    personal = personal_in(crm.project)
    hidden = [name for name in ("id", "email", "shouted", "city", "spent") if personal.hides("gold.customers", name)]
    assert hidden == ["email", "shouted"]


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
