"""What a real Airflow sends to OpenLineage and to StatsD."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import pytest
from referencing import Registry, Resource

from tests.orchestration.scheduled import NEVER, Scheduled
from tests.workspace import GOLD, INGEST, SILVER

pytestmark = pytest.mark.cloud


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """The events and the metrics of one good chain of runs, a failed check and the watch."""
    scene = Scheduled(tmp_path_factory.mktemp("telemetry")).become_shop()
    scene.edit("include/sources/shop.yaml", "0 * * * *", NEVER)
    scene.edit("include/sources/shop.yaml", "schedule:", "freshness: 1 day\nschedule:")
    for cron in ("0 * * * *", "*/15 * * * *"):
        scene.edit("headwater.yaml", cron, NEVER)
    file = scene.root / "events.jsonl"
    with socket.socket(type=socket.SOCK_DGRAM) as statsd, ThreadPoolExecutor() as listener:
        statsd.bind(("127.0.0.1", 0))
        packets = listener.submit(list, iter(lambda: statsd.recv(65_536).decode(), ""))
        settings = {
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps({"type": "file", "log_file_path": str(file), "append": True}),
            "AIRFLOW__METRICS__STATSD_ON": "True",
            "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
            "AIRFLOW__METRICS__STATSD_PORT": str(statsd.getsockname()[1]),
        }
        try:
            with scene.under_airflow(settings=settings):
                scene.stock("apple,north,1", "pear,north,2", "fig,north,x")
                scene.trigger(INGEST)
                scene.stock("gem,north,5000", file="gems.csv")
                scene.trigger(INGEST)
                scene.trigger("watch_freshness")
        finally:
            statsd.sendto(b"", statsd.getsockname())
    return [json.loads(line) for line in file.read_text().splitlines()], "\n".join(packets.result()).splitlines()


def ended(events, job):
    return [each for each in events if each["job"]["name"] == job and each["eventType"] in ("COMPLETE", "FAIL")]


def test_a_release_has_its_schema_column_lineage_and_row_counts(sent):
    [event] = ended(sent[0], f"{GOLD}.release")
    assert sorted(each["name"] for each in event["inputs"]) == ["silver.items", "silver.shops"]
    shops = next(each for each in event["outputs"] if each["name"] == "gold.shops")
    facets = shops["facets"]
    assert [each["name"] for each in facets["schema"]["fields"]] == ["shop", "item_count", "total", "is_held"]
    [source] = facets["columnLineage"]["fields"]["total"]["inputFields"]
    assert (source["name"], source["field"]) == ("silver.items", "price")
    assert (shops["outputFacets"]["outputStatistics"]["rowCount"], facets["version"]["datasetVersion"][:2]) == (1, "1-")


def test_checks_are_reported_whether_they_pass_or_fail(sent):
    outcomes = [
        (event["eventType"], each["success"])
        for event in ended(sent[0], f"{SILVER}.items")
        for each in event["inputs"][0]["inputFacets"]["dataQualityAssertions"]["assertions"]
        if each["assertion"] == "price < 1000"
    ]
    assert outcomes == [("COMPLETE", True), ("FAIL", False)]


def test_rows_rejects_and_lag_are_metrics(sent):
    ours = {each.removeprefix("airflow.headwater.") for each in sent[1] if each.startswith("airflow.headwater.")}
    assert ours >= {
        "rows.gold.items:2|g",
        "rows_added.gold.items:2|c",
        f"rejected_rows.{INGEST}:1|c",
        "needs_attention:1|g",
    }
    assert any(each.startswith(f"lag_seconds.{INGEST}:") for each in ours)


def test_every_event_and_facet_is_valid_by_the_spec(sent):
    if not (folder := os.environ.get("HEADWATER_TEST_OPENLINEAGE_SPEC")):
        pytest.skip("HEADWATER_TEST_OPENLINEAGE_SPEC names no copy of OpenLineage's folder spec/")
    files = [Path(folder, "OpenLineage.json"), *Path(folder).glob("facets/*.json")]
    schemas = {each.name: Resource.from_contents(json.loads(each.read_text())) for each in files}
    registry = Registry(retrieve=lambda address: schemas[address.rpartition("/")[2]])  # whichever version the copy has
    datasets = [each for event in sent[0] for each in (*event.get("inputs", ()), *event.get("outputs", ()))]
    facets = [
        facet
        for each in datasets
        for kind in ("facets", "inputFacets", "outputFacets")
        for facet in each.get(kind, {}).values()
    ]
    assert len(facets) > 40
    for each in (*sent[0], *facets):
        schema = {"$ref": each.get("schemaURL") or each["_schemaURL"]}
        jsonschema.validate(each, schema, registry=registry, format_checker=jsonschema.FormatChecker())
