import json
from datetime import timedelta

import pytest

from headwater import clock
from headwater.errors import TransientError
from tests.standins.web import Reply
from tests.workspace import GOLD, INGEST, SERVE, SILVER

pytestmark = pytest.mark.long

SOURCE = "include/sources/shop.yaml"


@pytest.mark.every_engine
def test_a_failure_is_one_alert_until_the_unit_has_been_well(shop, webhook, caplog):
    for price, alerts in ((5000, 1), (6000, 1), (1, 1), (7000, 2)):
        shop.stock(f"apple,north,{price}")
        shop.attempt()
        assert len(webhook.texts) == len([each for each in caplog.messages if each.startswith("Alert")]) == alerts
    assert webhook.texts[0].startswith(f"{SILVER}: items failed: include/sql/shop/silver/items.sql:4: check")
    assert webhook.requests[0].path == "/services/T0/secret-token"


@pytest.mark.every_engine
def test_rejects_refusals_and_new_columns_are_each_one_alert_even_after_a_replay(shop, webhook):
    shop.drop("items/a.csv", "item,shop,price,colour\napple,north,1,red\npear,north,-1,green")
    shop.drop("items/b.csv", "thing\nplum")
    shop.run()
    shop.edit(SOURCE, "min: 0", "min: 0.5")
    shop.run()
    assert sorted(each.splitlines()[0][:55] for each in webhook.texts) == [
        "ingest_shop: items/a.csv has a new column, 'colour'",
        "ingest_shop: items/a.csv: 1 row went to quarantine.item",
        "ingest_shop: refused items/b.csv: it has no column 'ite",
    ]


def test_held_data_is_one_alert_for_as_long_as_it_is_held(shop, webhook):
    for north, south, alerts in ((1, 1, 0), (0, 2, 1), (0, 3, 1), (1, 3, 1), (0, 3, 2)):
        shop.stock(f"apple,north,{north}", f"plum,south,{south}")
        shop.run()
        assert len(webhook.texts) == alerts
    assert webhook.texts[0].startswith(f"{SERVE}: north is held")


def test_a_source_that_never_ran_or_went_quiet_is_noticed_by_the_watch(shop, webhook, wait):
    shop.edit(SOURCE, "type: files", "type: files\nfreshness: 26 hours")
    assert shop.watch() == shop.watch() == {INGEST: "it has never run. Is its DAG paused?"}
    shop.stock("apple,north,1")
    shop.run()
    assert (shop.watch(), len(webhook.texts)) == ({}, 1)

    wait(hours=27)
    shop.stock("pear,north,x", file="rejects.csv")
    shop.run()
    shop.watch()
    shop.watch()
    assert webhook.texts[2:] == [f"{INGEST}: its last rows came 27 h ago, and its freshness limit is 26 h."]
    assert shop.status(INGEST).state == "late"


def test_the_watch_notices_a_dag_that_lags_and_a_broken_file(stocked, webhook, wait):
    stocked.stock("apple,north,9")
    for dag in (INGEST, SILVER):
        stocked.tasks(dag)
    assert stocked.watch() == {}
    wait(hours=7)
    stocked.write("include/sources/other.yaml", "[")
    assert list(stocked.watch()) == list(stocked.watch()) == [GOLD, "ingest_other"]
    assert sorted(each.partition(":")[0] for each in webhook.texts) == ["ingest_other", GOLD]


def test_a_warehouse_out_of_reach_is_one_alert(shop, webhook):
    blocker = shop.root / "data/warehouse.duckdb"
    for outage in (1, 2):
        blocker.mkdir(parents=True)
        for _ in range(2):
            with pytest.raises(TransientError):
                shop.watch()
        assert len(webhook.texts) == outage
        blocker.rmdir()
        shop.watch()
        blocker.unlink()


def test_a_webhook_that_is_down_fails_nothing_and_gets_the_alert_later(shop, webhook, caplog):
    caplog.set_level("INFO")
    webhook.script = [Reply(status=500)]
    shop.stock("apple,north,1", "pear,north,x")
    shop.run()
    assert "did not take it (500)" in caplog.text
    assert "secret-token" not in caplog.text
    shop.watch()
    shop.watch()
    assert len(webhook.texts) == 2
    assert len(set(webhook.texts)) == 1


def test_a_webhook_that_cannot_be_read_or_reached_shows_in_status(stocked, webhook, monkeypatch):
    def faults():
        stocked.watch()
        return [reason for each in stocked.statuses() if each.unit == "watch_freshness" for reason in each.reasons]

    with monkeypatch.context() as without:
        without.delenv("AIRFLOW_CONN_CHAT")
        assert ["no alert can be sent" in each and "'chat'" in each for each in faults()] == [True]
        assert stocked.command("watch", "--offline").returncode == 1
    assert (faults(), webhook.texts) == ([], [])

    webhook.script = [Reply(status=404)]
    stocked.write("include/sources/other.yaml", "[")
    assert faults() == ["no alert can be sent: the webhook of the connection 'chat' did not take it (404)."]
    assert faults() == []


def test_data_in_an_alert_is_no_mention_link_or_template(shop, webhook):
    shop.stock("<!channel> <http://x|y> {{ ds }} 100%s & *b*,north,5000")
    shop.attempt()
    [body] = [json.loads(each.body) for each in webhook.requests]
    assert "item=&lt;!channel&gt; &lt;http://x|y&gt; {{ ds }} 100%s &amp; *b*," in body["text"]
    assert (body["mrkdwn"], body["link_names"], body["unfurl_links"]) == (False, False, False)


@pytest.mark.every_engine
@pytest.mark.parametrize("kind", ["date", "timestamp"])
def test_a_source_that_keeps_delivering_old_rows_is_late(shop, kind):
    def deliver(item, days_ago):
        day = clock.now() - timedelta(days=days_ago)
        shop.drop(f"items/{item}.csv", f"item,shop,seen\n{item},north,{day.date() if kind == 'date' else day}")
        shop.run(INGEST)
        return shop.watch().get(INGEST, "")

    shop.edit(SOURCE, "type: files", "type: files\nfreshness: 26 hours")
    shop.edit(SOURCE, "    columns:", f"    time_column: seen\n    columns:\n      seen: {kind}")
    assert "no seen that is not in the future" in deliver("typo", -400)
    assert "the newest seen in bronze.items is" in deliver("old", 3)
    assert shop.status(INGEST).state == "late"
    shop.edit(SOURCE, f"seen: {kind}", f"seen: {{type: {kind}, personal: true}}")
    assert "is (personal)" in shop.watch()[INGEST]
    assert deliver("new", 1) == ""
