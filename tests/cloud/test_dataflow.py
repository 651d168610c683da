"""The provider's operator and Google's client library, against a stand-in for the Dataflow API."""

import json
from unittest.mock import MagicMock

import httplib2
import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.providers.google.cloud.hooks.dataflow import DataflowHook
from googleapiclient.discovery import build

from headwater.orchestration.rendering.dag_files import write_dags
from tests.standins.web import Reply
from tests.workspace import INGEST

pytestmark = pytest.mark.cloud

TEMPLATE = """type: dataflow
template:
  path: gs://templates/export
  location: ${REGION}
  format: FORMAT
  parameters: {query: "select '{{ ds }}', '100%'", tags: [NO, 0700]}
  impersonate: [runner@test.iam.gserviceaccount.com]"""


@pytest.fixture
def start_job(shop, site, bucket, monkeypatch):
    """Runs the task. The job writes the given shards, and ends in the given state."""
    shop.use(folders={"inbox": bucket})
    shop.is_offline = False
    monkeypatch.setenv("REGION", "europe-west1")
    monkeypatch.setenv("AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT", "google-cloud-platform://")
    chains = []

    def connect(hook):
        chains.append(hook.impersonation_chain)
        return build("dataflow", "v1b3", http=httplib2.Http(proxy_info=None), client_options={"api_endpoint": site.url})

    monkeypatch.setattr(DataflowHook, "get_conn", connect)

    jobs = {}

    def start_job(*shards, state="DONE", dies=False):
        """`dies` is the worker, while the job runs on."""

        def answer(request):
            if request.path.endswith("/jobs"):
                return Reply({"jobs": list(jobs.values())})
            if not request.path.endswith(":launch"):
                job = jobs[request.path.rpartition("/")[2]]
                return Reply(status=403) if dies else Reply(job.update(currentState=f"JOB_STATE_{state}") or job)
            launch, number = json.loads(request.body), f"job-{len(jobs)}"
            prefix = launch["parameters"]["output"].removeprefix(f"{bucket}/")
            for at, shard in enumerate(shards):
                shop.services.folder(bucket).write(f"{prefix}-{at:05}-of-{len(shards):05}", shard.encode())
            running = {"type": "JOB_TYPE_BATCH", "currentState": "JOB_STATE_RUNNING"}
            jobs[number] = {"id": number, "name": launch["jobName"], **running}
            return Reply({"job": jobs[number]})

        site.answer = answer
        write_dags(shop.project)
        dag = DagBag(shop.root / "dags").dags[INGEST]
        assert dag.get_task("fetch").upstream_task_ids == {"start_job"}
        task, instance = dag.get_task("start_job"), MagicMock()
        run = MagicMock(run_type="manual", run_id="by_hand", conf={})
        task.execute({"task": task, "dag_run": run, "ti": instance, "task_instance": instance})
        assert chains[-1] == ["runner@test.iam.gserviceaccount.com"]
        return len(jobs)

    return start_job


def declare(shop, kind):
    shop.edit("include/sources/shop.yaml", "type: files", TEMPLATE.replace("FORMAT", kind))
    shop.edit("include/sources/shop.yaml", "key: [item]", "key: [item]\n    apply: replace")


def test_the_template_gets_strings_and_all_its_shards_load_as_one_delivery(shop, site, start_job):
    declare(shop, "jsonl")
    start_job('{"item": "apple", "shop": "north", "price": 1}', "", '{"item": "plum", "shop": "south", "price": 3}\n')
    launch = site.requests[0]
    assert launch.path == "/v1b3/projects/test/locations/europe-west1/templates:launch"
    assert launch.query["gcsPath"] == "gs://templates/export"
    parameters = json.loads(launch.body)["parameters"]
    assert (parameters["query"], parameters["tags"]) == ("select '{{ ds }}', '100%'", '["NO", "0700"]')
    assert json.loads(parameters["schema"])["fields"][2] == {"name": "price", "type": "FLOAT", "mode": "NULLABLE"}
    shop.run()
    assert shop.served_shops() == {"north": {"apple": 1}, "south": {"plum": 3}}
    assert shop.run()[INGEST, "fetch"].is_skipped


def test_what_a_failed_job_wrote_is_never_loaded(shop, start_job):
    declare(shop, "csv")
    start_job("item,shop,price\napple,north,1\n", "item,shop,price\npear,north,2\n")
    shop.run()
    with pytest.raises(Exception, match="JOB_STATE_FAILED"):
        start_job("item,shop,price\nhalf,north,9\n", state="FAILED")
    assert shop.run()[INGEST, "fetch"].is_skipped
    assert shop.served_shops() == {"north": {"apple": 1, "pear": 2}}
    assert start_job("item,shop,price\napple,north,3\n") == 3
    shop.run()
    assert shop.served_shops() == {"north": {"apple": 3}}


def test_a_retry_waits_for_the_job_that_the_try_before_started(shop, start_job):
    declare(shop, "csv")
    with pytest.raises(Exception, match="403"):
        start_job("item,shop,price\napple,north,1\n", dies=True)
    assert start_job("item,shop,price\nsecond,north,9\n") == 1
    shop.run()
    assert shop.served_shops() == {"north": {"apple": 1}}
