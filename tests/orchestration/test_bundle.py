import re
import subprocess
import sys
import tomllib
from pathlib import Path

from headwater.running.job_code import archive_of, package_version

ROOT = Path(__file__).parents[2]


def test_a_bundle_runs_without_airflow_has_the_same_code_and_holds_no_data(stocked):
    assert stocked.command("bundle").returncode == 0
    bundle = stocked.root / "build/bundle"
    assert sorted(each.name for each in (bundle / "headwater_project").iterdir()) == [
        "checkout.json",
        "dags",
        "headwater.yaml",
        "include",
    ]
    code = (
        "import sys; sys.modules['airflow'] = None\n"
        "from headwater.running import job_code, jobs\n"
        "from headwater.cli import main\n"
        "print(job_code.PACKAGE, job_code.package_version())"
    )
    said = subprocess.check_output([sys.executable, "-c", code], cwd=bundle, text=True).split()
    assert said == [str(bundle / "headwater"), package_version()]
    assert (bundle / "project.zip").read_bytes() == archive_of(bundle / "headwater_project")
    stocked.edit("include/sql/shop/gold/items.sql", "select", "select distinct")
    assert archive_of(stocked.root) != (bundle / "project.zip").read_bytes()


def test_a_dry_run_prints_each_command_in_order_and_needs_no_gcloud(shop, monkeypatch):
    assert "HEADWATER_BUCKET, HEADWATER_GCP_PROJECT" in shop.command("deploy", "main", "--dry-run").stderr
    for name in ("PATH", "HEADWATER_GCP_PROJECT", "HEADWATER_GCP_REGION", "HEADWATER_BUCKET"):
        monkeypatch.setenv(name, "x")
    printed = shop.command("deploy", "main", "--dry-run", "--image", "step:1").stdout
    steps = ["pypi-package", "env-variables", "pools set", "--image=step:1", "rsync", "dags unpause"]
    assert list(dict.fromkeys(re.findall("|".join(steps), printed))) == steps
    assert printed.count("dags unpause") == 5


def test_what_a_deployed_copy_would_lack_is_refused_or_named(shop, monkeypatch):
    for name in ("HEADWATER_GCP_PROJECT", "HEADWATER_GCP_REGION", "HEADWATER_BUCKET"):
        monkeypatch.setenv(name, "x")
    shop.edit("include/publications/shop.yaml", "id: shop", "id: shop\ncontrol: {collection: news}")
    said = shop.command("deploy", "main", "--dry-run").stderr
    assert re.findall(r"stands, (.*)\. Edit", said) == [
        "apps may not read the collection shops",
        "apps may not read the collection news",
        "the receiver is not called for the control documents in news",
    ]

    shop.write("outside/rates.py", "def double(x):\n    return 2 * x\n")
    header = '"""{key: [n], types: {n: integer}}"""\nfrom outside.rates import double\n'
    shop.write("include/sql/shop/gold/twice.py", f"{header}def model():\n    return double(1)\n")
    (shop.root / "include/sql/more").symlink_to(shop.root / "outside")
    done = shop.command("bundle")
    assert (done.returncode, "it needs outside/rates.py" in done.stderr) == (2, True), done.stderr
    assert "include/sql/more: this is a link to a folder" in done.stderr
    checked = shop.command("check")
    assert "include/sql/more is a link to a folder" in checked.stdout + checked.stderr

    shop.write("include/rules.py", "from outside import limits\n\ndef screen(rows, context):\n    return {}\n")
    shop.write("outside/limits.py", "MOST = 3\n")
    shop.edit("include/sources/shop.yaml", "folder: items", "folder: items\n    screen: include.rules:screen")
    assert "include/rules.py: it needs outside/limits.py" in shop.command("bundle").stderr

    shop.edit("include/publications/shop.yaml", "roots:", "exports: {bi: {tables: [gold.items]}}\nroots:")
    shop.edit("headwater.yaml", "gs://${HEADWATER_BUCKET}/exports", "include/out")
    assert "what a job exports to include/out would be lost" in shop.command("bundle").stderr

    shop.edit("headwater.yaml", "include/out", "include/../data/exports")
    assert "does not have the folder include/../data/exports" in shop.command("check").stderr


def test_composer_gets_the_sqlglot_of_the_image(shop, monkeypatch):
    for name in ("HEADWATER_GCP_PROJECT", "HEADWATER_GCP_REGION", "HEADWATER_BUCKET"):
        monkeypatch.setenv(name, "x")
    shop.write("deploy/requirements.txt", "duckdb==2.0.1\nsqlglot==30.99.1\n")
    printed = shop.command("deploy", "main", "--dry-run").stdout
    assert re.findall(r"package=(sqlglot[^ ']*)", printed) == ["sqlglot==30.99.1"]


def test_the_image_installs_the_tested_versions_and_no_airflow():
    def pins(path):
        return dict(re.findall(r"^([\w.-]+)==(\S+)", (ROOT / path).read_text(), re.MULTILINE))

    image, project = pins("deploy/requirements.txt"), tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert image.items() <= pins("constraints.txt").items()
    extras = (project["optional-dependencies"][each] for each in ("gcp", "mssql", "postgres", "receiver"))
    needed = {
        re.match(r"[\w.-]+", each)[0].replace(".", "-")
        for group in (project["dependencies"], *extras)
        for each in group
    }
    on_airflow_only = {name for name in needed if name.startswith("apache-airflow")} | {"pendulum", "plotly"}
    assert needed - image.keys() == on_airflow_only
