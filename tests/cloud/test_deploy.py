"""The deploy command against a gcloud that hands Airflow commands to a real Airflow, and what it uploads."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest

from headwater.orchestration.gcp.bundle import FOR_DAGS_FOLDER, FOR_PLUGINS_FOLDER, write_bundle
from headwater.orchestration.gcp.composer import NOT_FOR_COMPOSER
from headwater.running.job_code import archive_of
from tests.cloud.test_cloud_run import AIRFLOWS_OWN
from tests.standins.servers import HOST, free_port, serving
from tests.team import FINANCE

pytestmark = pytest.mark.cloud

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
    assert (home / "plugins/headwater_plugin/headwater_plugin.py").exists()
    software = json.loads((home / "software.json").read_text())
    assert software["envVariables"]["HEADWATER_PROFILE"] == "gcp"
    assert {"duckdb", "apache-airflow", "yfinance"} & software["pypiPackages"].keys() == {"duckdb"}

    airflow("dags", "pause", "serve_shop")
    second = shop.command("deploy", "main")
    assert (" update " in second.stdout, " unpause " in second.stdout) == (False, False)
    assert "Left paused: serve_shop" in second.stderr


def python_of_composer(folder):
    """Returns a Python that has this one's packages, less Headwater and those which `deploy` does not install."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    left_out = ("headwater", *(each.replace("-", "_") for each in NOT_FOR_COMPOSER - AIRFLOWS_OWN))
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(
            name in each.name.lower() if name == "headwater" else each.name.lower().startswith(name)
            for name in left_out
        ):
            (packages / each.name).symlink_to(each)
    assert subprocess.run(
        [folder / "bin/python", "-c", "import headwater"], capture_output=True, check=False
    ).returncode
    return folder / "bin/python"


def test_the_uploaded_folders_alone_give_airflow_the_dags_and_its_web_server_the_dashboard(team, tmp_path):
    home, port = tmp_path / "composer", free_port()
    python, bundle = python_of_composer(tmp_path / "python"), write_bundle(team.project)
    for part, folder in (dict.fromkeys(FOR_DAGS_FOLDER, "dags") | {FOR_PLUGINS_FOLDER: "plugins"}).items():
        shutil.copytree(bundle / part, home / folder / part)
    variables = {
        "PATH": os.environ["PATH"],
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
    }

    def airflow(*command):
        return subprocess.check_output([python, "-m", "airflow", *command], text=True, env=variables, cwd=home)

    airflow("db", "migrate")
    airflow("pools", "import", bundle / "pools.json")
    airflow("dags", "reserialize")
    shutil.rmtree(home / "dags")  # which the web server does not have
    server = [python, "-m", "airflow", "api-server", f"--host={HOST}", f"--port={port}"]
    with (
        serving(server, port, env=variables, cwd=home),
        httpx.Client(base_url=f"http://{HOST}:{port}", timeout=60) as web,
    ):
        web.headers["Authorization"] = f"Bearer {web.get('/auth/token').json()['access_token']}"
        assert web.get("/api/v2/importErrors").json()["import_errors"] == []
        assert {each["dag_id"] for each in web.get("/api/v2/dags").json()["dags"]} == {
            *team.project.units,
            "watch_freshness",
        }
        assert {each.pool for each in team.project.units.values()} < {
            each["name"] for each in web.get("/api/v2/pools").json()["pools"]
        }
        page = web.get("/headwater/").text
        assert ('"state": "fresh"' in page, '"error":' in page) == (True, False)
        assert web.get("/headwater/contents?kind=table&name=gold.cost").json()["sample"]["rows"] == [["1", "11"]]
        assert web.get("/headwater/plotly.js").status_code == 200
        form = {"logical_date": None, "conf": {"action": "rollback"}}
        refused = web.post(f"/api/v2/dags/{FINANCE}/dagRuns", json=form, headers={"Origin": "browser"})
        assert "a rollback needs 'To release'" in refused.text
