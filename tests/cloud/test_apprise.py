"""Alerts through the real Apprise: to a mail server on loopback, and to Teams and PagerDuty as far as the request."""

import email.policy
import json
import socketserver
import threading

import pytest
import requests

from headwater.running import alerts
from tests.standins.web import Reply

pytestmark = pytest.mark.cloud

MESSAGE = "<at>all</at> [click](https://x.example) <b>now</b>"


@pytest.fixture
def send_to(shop, monkeypatch):
    def send_to(*addresses, message=MESSAGE):
        monkeypatch.setenv("AIRFLOW_CONN_PAGER", json.dumps({"password": " ".join(addresses)}))
        return alerts.announce(shop.services, "serve_shop", "failure", message)

    shop.use(alerts={"connection": "pager", "via": "apprise"})
    return send_to


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper() == b"DATA\r\n":
                self.wfile.write(b"354 go on\r\n")
                self.server.mail = b"".join(iter(self.rfile.readline, b".\r\n"))
            self.wfile.write(b"250 ok\r\n")


def test_a_mail_has_the_message_as_text(send_to):
    with socketserver.TCPServer(("127.0.0.1", 0), Smtp) as server:
        serving = threading.Thread(target=server.handle_request, daemon=True)
        serving.start()
        assert send_to(f"mailto://127.0.0.1:{server.server_address[1]}?from=a@example.org&to=b@example.org") is None
        serving.join()
    mail = email.message_from_bytes(server.mail, policy=email.policy.default)
    assert (mail["Subject"], mail.get_content_type()) == ("Headwater: serve_shop", "text/plain")
    assert "[click](https://x.example) <b>now</b>" in mail.get_content()


@pytest.fixture
def site(site, monkeypatch):
    """It gets every request, whatever its address."""
    send = requests.Session.send

    def to_loopback(session, request, **options):
        request.url = site.url
        return send(session, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.Session, "send", to_loopback)
    site.answer = lambda request: Reply(status=202)
    return site


def test_an_incident_in_pagerduty_is_resolved_once_when_its_cause_has_ended(send_to, stocked, site, monkeypatch):
    def events():
        found, site.requests[:] = [json.loads(each.body) for each in site.requests], []
        return [(each.get("event_action"), each.get("dedup_key")) for each in found]

    monkeypatch.setenv("AIRFLOW_CONN_PAGER", json.dumps({"password": "pagerduty://routing@key json://other.invalid"}))
    stocked.stock("gold bar,north,5000", file="more.csv")
    stocked.attempt()
    [key] = (key for action, key in events() if action == "trigger")
    stocked.watch()
    assert (key.endswith("transform_shop_silver.failure"), events()) == (True, [])
    stocked.stock("gold bar,north,5", file="more.csv")
    stocked.run()
    stocked.watch()
    stocked.watch()
    assert events() == [("resolve", key)]


def test_teams_gets_no_mention_or_link_and_pagerduty_no_more_than_it_takes(send_to, site):
    assert send_to("workflows://teams.invalid/flow/signature") is None
    card = json.loads(site.requests.pop().body)["attachments"][0]["content"]
    assert "entities" not in card["msteams"]
    assert r"\[click\]" in card["body"][-1]["text"]
    assert send_to("pagerduty://routing@key", message=MESSAGE * 100) is None
    [event] = (json.loads(each.body) for each in site.requests)
    assert (event["routing_key"], len(event["payload"]["summary"]) <= 1024) == ("routing", True)


def test_a_refusal_or_a_wrong_address_is_told_without_the_address(send_to, site, caplog):
    site.answer = lambda request: Reply(status=500)
    assert "did not take it" in send_to(f"json{site.url.removeprefix('http')}/secret")
    assert "should be Apprise URLs" in send_to("nothing://secret")
    assert "secret" not in caplog.text
