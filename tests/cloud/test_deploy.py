"""The deploy command against a gcloud that hands Airflow commands to a real Airflow, and the files in deploy/."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import hcl2
import pytest

from headwater.engines.interface import TABLE_SCHEMAS
from headwater.project.loading import load_project
from headwater.running.job_code import DEPLOYED, archive_of
from headwater.stores.profile import variables_of

pytestmark = pytest.mark.cloud

ROOT = Path(__file__).parents[2]
GCLOUD = """
import json, os, re, shutil, subprocess, sys
from pathlib import Path

home, arguments = Path(os.environ["AIRFLOW_HOME"]), sys.argv[1:]
state = home / "software.json"
software = json.loads(state.read_text()) if state.exists() else {"pypiPackages": {}, "envVariables": {}}


def airflow(*command):
    subprocess.run([sys.executable, "-m", "airflow", *command], check=True)


match arguments[:3]:
    case ["version", *_]:
        print(json.dumps({"Google Cloud SDK": os.environ.get("GCLOUD_VERSION", "582.0.0")}))
    case ["composer", "environments", "describe"]:
        print(json.dumps({"config": {"dagGcsPrefix": str(home / "dags"), "softwareConfig": software}}))
    case ["composer", "environments", "update"]:
        for flag, _, value in (each.partition("=") for each in arguments):
            if flag == "--update-pypi-package":
                software["pypiPackages"].update([re.fullmatch(r"([a-z0-9._-]+)(.*)", value).groups()])
            elif flag == "--update-env-variables":
                software["envVariables"].update(each.split("=") for each in value.split(","))
        state.write_text(json.dumps(software))
    case ["composer", "environments", "run"]:
        airflow(*arguments[5:7], *arguments[arguments.index("--") + 1 :])
    case ["storage", "cp", source]:
        assert arguments[3] == "gs://acme-headwater/stage/projects/deployed.zip"
        shutil.copy(source, home / "deployed.zip")
    case ["storage", "rsync", source]:
        shutil.copytree(source, arguments[3], dirs_exist_ok=True)
        if source.endswith("project"):
            airflow("dags", "reserialize")
"""


def test_a_deploy_leaves_airflow_ready_and_a_second_changes_only_files(shop, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("composer")
    (home / "dags").mkdir()
    shop.write("bin/gcloud", f"#!{sys.executable}\n{GCLOUD}").chmod(0o755)
    for name, value in {
        "PATH": f"{shop.root / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "HEADWATER_GCP_PROJECT": "acme",
        "HEADWATER_GCP_REGION": "europe-west1",
        "HEADWATER_BUCKET": "acme-headwater",
    }.items():
        monkeypatch.setenv(name, value)

    def airflow(*command):
        return subprocess.check_output([sys.executable, "-m", "airflow", *command], text=True)

    def listed(what):
        return json.loads(airflow(what, "list", "--output=json").splitlines()[-1])

    old = shop.command("deploy", "main", GCLOUD_VERSION="581.0.0")
    assert ("Update it to 582" in old.stderr, (home / "software.json").exists()) == (True, False)

    airflow("db", "migrate")
    first = shop.command("deploy", "main")
    assert first.returncode == 0, first.stderr
    assert {each["dag_id"]: each["is_paused"] for each in listed("dags")} == dict.fromkeys(
        [*shop.project.units, "watch_freshness"], "False"
    )
    assert {unit.pool for unit in shop.project.units.values()} < {each["pool"] for each in listed("pools")}
    assert archive_of(home / "dags/headwater_project") == archive_of(shop.root) == (home / "deployed.zip").read_bytes()
    software = json.loads((home / "software.json").read_text())
    assert software["envVariables"]["HEADWATER_PROFILE"] == "gcp"
    assert {"duckdb", "apache-airflow", "yfinance"} & software["pypiPackages"].keys() == {"duckdb"}

    airflow("dags", "pause", "serve_shop")
    second = shop.command("deploy", "main")
    assert (" update " in second.stdout, " unpause " in second.stdout) == (False, False)
    assert "Left paused: serve_shop" in second.stderr


def test_terraform_parses_and_makes_what_the_gcp_profile_names():
    files = sorted(ROOT.glob("deploy/terraform/*.tf"))
    assert all(hcl2.loads(each.read_text()) for each in files)
    text = "".join(each.read_text() for each in files)
    profile = load_project(ROOT).profile("gcp")
    connection = profile.ledger.connection
    for wanted in (
        f'"{profile.cloud_run.job}"',
        f'"{profile.schema_prefix}${{each.key}}"',
        f'"{profile.file_events.subscription}"',
        f'{profile.stage.rpartition("/")[2]}/{DEPLOYED}"',
        f'local.is_all_in_bigquery ? "{connection}"',
        *(f'"{schema}"' for schema in TABLE_SCHEMAS),
    ):
        assert wanted in text
    declared = set(re.findall(r'^(?:resource|data) "(\w+)" "(\w+)"', text, re.MULTILINE))
    used = set(re.findall(r"(google_\w+)\.(\w+)", re.sub(r"(?m)^ +from = .*", "", text)))
    assert used <= declared
    job = (ROOT / "deploy/terraform/steps.tf").read_text()
    assert sorted(re.findall(r"^ +(HEADWATER_\w+) +=", job, re.MULTILINE)) == variables_of(profile)
    assert not re.search(r"roles/(owner|editor)|allUsers|service_account_key", text)
