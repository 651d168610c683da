"""Terraform itself validates and plans the files in deploy/terraform, with Google's provider and no Google."""

import json
from pathlib import Path

import pytest

from headwater.engines.interface import TABLE_SCHEMAS
from headwater.project.loading import load_project
from headwater.project.scaffold import write_project
from headwater.running.job_code import DEPLOYED
from headwater.stores.profile import variables_of
from tests.deploy.validators import TOOLS, command_for, provider_mirror, run
from tests.standins.web import web_site

pytestmark = pytest.mark.deploy

PROFILE = load_project(Path(__file__).parents[2]).profile("gcp")
VARIABLES = ["-var=project=acme", "-var=region=europe-west1"]
GITHUB = [
    '-var=github={repository="a/b",environment="dev",composer_bucket="c"}',
    '-var=previews={repository="a/b",state_bucket="s"}',
]


@pytest.fixture(scope="module")
def terraform(tmp_path_factory):
    write_project(root := tmp_path_factory.mktemp("project"))
    with web_site() as mock:

        def terraform(*arguments):
            command = [*command_for(TOOLS / "bin/terraform"), *arguments]
            done = run(command, root / "deploy/terraform", mock.url, GOOGLE_OAUTH_ACCESS_TOKEN="none")
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        terraform("init", "-backend=false", f"-plugin-dir={provider_mirror(root)}")
        yield terraform


def plan(terraform, *variables):
    """Returns what each resource would be, by its address."""
    terraform("plan", "-input=false", "-out=plan", *VARIABLES, *variables)
    return {
        each["address"]: each["change"]["after"]
        for each in json.loads(terraform("show", "-json", "plan"))["resource_changes"]
    }


def of_type(resources, kind):
    return [each for address, each in resources.items() if address.startswith(f"google_{kind}.")]


def test_the_files_are_valid(terraform):
    assert json.loads(terraform("validate", "-json"))["diagnostics"] == []
    terraform("fmt", "-check", "-diff")


def test_with_bigquery_it_plans_all_that_the_profile_gcp_names(terraform):
    resources = plan(terraform, "-var=warehouse=bigquery", *GITHUB)
    datasets = {each["dataset_id"] for each in of_type(resources, "bigquery_dataset")}
    assert datasets == {PROFILE.schema_prefix + each for each in (*TABLE_SCHEMAS, "metrics")}
    assert resources["google_pubsub_subscription.inbox"]["name"] == PROFILE.file_events.subscription

    job = resources["google_cloud_run_v2_job.step"]
    [container] = (task := job["template"][0]["template"][0])["containers"]
    variables = {each["name"]: each["value"] for each in container["env"]}
    own = {*variables_of(PROFILE), "HEADWATER_PROJECT_FILES", f"AIRFLOW_CONN_{PROFILE.ledger.connection.upper()}"}
    assert (job["name"], variables.keys()) == (PROFILE.cloud_run.job, own)
    assert variables["HEADWATER_PROJECT_FILES"] == f"gs://acme-headwater/stage/{DEPLOYED}"
    assert (container["volume_mounts"][0]["mount_path"], task["volumes"][0]["empty_dir"][0]["medium"]) == (
        "/tmp",
        "DISK",
    )

    roles = {each["role"].removeprefix("roles/"): each for each in of_type(resources, "project_iam_member")}
    assert not roles.keys() & {"owner", "editor"}
    assert 'startsWith("projects/_/buckets/europe-west1-")' in roles["composer.worker"]["condition"][0]["expression"]
    assert 'google_project_iam_member.previewer["serviceusage.serviceUsageConsumer"]' in resources
    assert "inbox" not in resources['google_storage_bucket_iam_member.writes["composer"]']["condition"][0]["expression"]
    assert "allUsers" not in json.dumps(resources)


def test_beside_a_server_it_plans_only_the_datasets_of_the_copies(terraform):
    resources = plan(terraform, "-var=warehouse=server", "-var=disk_gigabytes=0")
    datasets = {each["dataset_id"] for each in of_type(resources, "bigquery_dataset")}
    secrets = [each["secret_id"] for each in of_type(resources, "secret_manager_secret")]
    assert datasets == {"headwater_gold", "headwater_marts", "headwater_pending"}
    assert secrets == ["airflow-connections-headwater_warehouse"]
    assert resources["google_cloud_run_v2_job.step"]["template"][0]["template"][0]["volumes"] == []
