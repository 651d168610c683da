"""The shipped pipeline, with every role on its cloud client."""

import json

import pytest

from headwater.market.simulation import Size, write_market
from headwater.stores.folders import LocalFolder
from tests.backends import warehouse_on
from tests.market.market import Market

pytestmark = pytest.mark.cloud


def test_a_file_in_the_bucket_ends_as_a_decoded_event_at_the_receiver(
    tmp_path, request, monkeypatch, bucket, bigquery, firestore, receiver
):
    market = Market(tmp_path)
    write_market(tmp_path / "files", tmp_path / "include/indices", Size(indices=1, members=10, years=1))
    # Eventarc's part: the server's own record of each write to the control document.
    firestore.on_write = lambda name, body: "/serving_control/" in name and receiver.send(body)

    with warehouse_on("postgres", request, monkeypatch) as warehouse, receiver.running():
        folders = {"inbox": f"{bucket}/inbox", "indices": "include/indices"}
        market.use(
            folders=folders,
            stage=f"{bucket}/stage",
            warehouse=warehouse,
            analytics=bigquery,
            documents={"engine": "firestore"},
        )
        files, inbox = LocalFolder(tmp_path / "files"), market.services.folder(folders["inbox"])
        for entry in files.entries():
            inbox.write(entry.name, files.read(entry.name))
        run = market.command("run", "--offline")
        assert run.returncode == 0, run.stderr

        [event] = receiver.handled()
        assert event == market.control
        assert (event["changed"], event["constituent_doc_count"]) == (["sim_europe_10"], 10)
        assert market.store.get("stoxx_indices/sim_europe_10")["level"] == market.levels("sim_europe_10").iloc[-1]
        assert not (tmp_path / "data").exists()

        edit = ("include/sql/stoxx/gold/score_parts.sql", "then d.target_upside", "then -d.target_upside")
        market.edit(*edit)
        found = json.loads(market.command("preview", "--format", "json").stdout)
        assert found["tables"]["marts.constituent_screener"]["columns"]["sentiment_score"]["changed"] == 10
        assert found["documents"]["stoxx_indices"]["fields"]["constituents/sentiment_score"]["changed"] == 10
        assert (market.control, receiver.handled()) == (event, [event])
        market.edit(edit[0], edit[2], edit[1])

        monkeypatch.setattr(type(inbox), "local", lambda *_: pytest.fail("an idle run downloaded a file"))
        assert all(each.is_skipped for each in market.run().values())
