"""Each line that should be reported says so in its comment."""

import json
import re
import textwrap
from pathlib import Path

import pytest

from headwater.inventory.report import take_inventory
from tests.workspace import Workspace

FILES = {
    "common/settings.py": """
        from datetime import datetime
        from airflow.sensors.external_task import ExternalTaskSensor

        DEFAULTS = {"owner": "data", "retries": 2, "start_date": datetime(2024, 1, 1)}

        class Wait(ExternalTaskSensor):
            def __init__(self, upstream, **kwargs):
                super().__init__(task_id=f"wait_{upstream}", external_dag_id=upstream, mode="reschedule", **kwargs)
    """,
    "classic.py": """
        from datetime import datetime, timedelta
        from airflow import DAG, Dataset
        from airflow.operators.bash import BashOperator
        from airflow.operators.trigger_dagrun import TriggerDagRunOperator as Start
        from airflow.sensors import external_task
        from common.settings import DEFAULTS

        raise SystemExit(open("ran.txt", "w"))

        with DAG("extract", schedule_interval="@daily", default_args=DEFAULTS) as extract:  # accidental_catchup
            BashOperator(task_id="pull", bash_command="true")

        args = {"start_date": datetime.now() - timedelta(days=1)}
        dag = DAG(dag_id="clean", default_args=args, catchup=False)  # moving_start_date no_owner no_retries
        wait = external_task.ExternalTaskSensor(  # poke_mode sensor
            task_id="wait", external_dag_id=extract.dag_id, external_task_id="pull", dag=dag
        )
        done = BashOperator(task_id="done", outlets=[Dataset("s3://lake/clean")], dag=dag)
        wait >> done >> Start(task_id="tell", trigger_dag_id="mail", dag=dag)
        Start(task_id="gone", trigger_dag_id="retired", wait_for_completion=True, dag=dag)  # missing_dag poke_mode
    """,
    "team/decorated.py": """
        import pendulum
        from airflow.sdk import Asset, AssetOrTimeSchedule, asset, dag, task, task_group
        from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
        from airflow.timetables.trigger import CronTriggerTimetable
        from common import settings

        CLEAN, SCORES = Asset(uri="s3://lake/clean/"), Asset("scores")

        @dag(schedule=[CLEAN], default_args=settings.DEFAULTS)
        def score():
            @task(outlets=[SCORES])
            def compute(): ...

            @task.sensor(poke_interval=5)  # poke_mode
            def is_ready(): ...

            @task_group
            def waits():
                ExternalTaskSensor(task_id="typo", external_dag_id="extrct", deferrable=True)  # missing_dag

            is_ready() >> waits() >> compute()

        score()

        @asset(schedule="@daily")  # no_owner no_retries
        def rates(): ...

        either = AssetOrTimeSchedule(assets=SCORES | rates, timetable=CronTriggerTimetable("0 0 * * *"))

        @dag("mail", schedule=either, start_date=pendulum.today().add(days=-1))  # moving_start_date
        def send(): ...

        send()
    """,
    "factory.py": """
        import yaml
        from airflow.models import DAG, Variable
        from airflow.operators.python import PythonOperator
        from airflow.operators.trigger_dagrun import TriggerDagRunOperator
        from company.platform import build_dag
        from common.settings import DEFAULTS, Wait

        REGIONS = {"eu": {"after": ["mail"]}, "us": {"after": ["report_eu"]}, "old": {"is_off": True}}

        def make(name, after=(), **others):
            dag = DAG("report_%s" % name, schedule=None, default_args={**DEFAULTS, "retries": 1})
            with dag:
                for upstream in after:
                    Wait(upstream)  # sensor
            return dag

        for region, options in REGIONS.items():
            if options.get("is_off"):
                continue
            globals()["report_{}".format(region)] = make(region, **options)

        for client in yaml.safe_load(open("clients.yaml")):
            globals()[client] = DAG(f"client_{client}", schedule=None)  # unresolved

        def start_later(**context):
            TriggerDagRunOperator(task_id="later", trigger_dag_id="mail").execute(context)  # unresolved

        if Variable.get("stage") == "live":
            chosen = "mail"
        else:
            chosen = "score"

        with DAG("loop", schedule=None, default_args=DEFAULTS):
            Wait(chosen)  # unresolved
            PythonOperator(task_id="call", python_callable=start_later)
            TriggerDagRunOperator(task_id="ping", trigger_dag_id="pong")  # circle
        with DAG("pong", schedule=None, default_args=DEFAULTS):
            TriggerDagRunOperator(task_id="back", trigger_dag_id="loop")

        build_dag("elsewhere")  # unresolved
    """,
    "objects.py": """
        import os
        from dataclasses import dataclass, field
        from enum import Enum
        from functools import partial
        from airflow import DAG
        from airflow.sensors.base import BaseSensorOperator
        from airflow.sensors.external_task import ExternalTaskSensor
        from airflow.utils.task_group import TaskGroup
        from company import make_pipeline, wait_for

        team = partial(DAG, schedule=None)

        class Shop(Enum):
            NORTH = "north"

        class Ready(BaseSensorOperator): ...

        class Patient(Ready):
            def __init__(self, **kwargs):
                super().__init__(**kwargs)
                self.mode = "reschedule"

        @dataclass
        class Load:
            name: str
            after: str | None = None
            others: list = field(default_factory=list)

            @classmethod
            def of(cls, shop):
                return cls(shop.value, "rates")

            @property
            def dag_id(self):
                return "load_" + self.name

            def build(self):
                with team(self.dag_id), TaskGroup("all", default_args={"owner": "shops", "retries": 1}):
                    if self.after is not None:
                        wait_for(task_id="wait", external_dag_id=self.after)  # sensor
                    Patient(task_id="patient")
                    Ready(task_id="ready")  # poke_mode

        loads = [Load.of(each) for each in Shop]
        loads.insert(0, Load("alone"))
        for load in loads:
            load.build()

        UP = {"id": "rates"}
        if os.getenv("LIVE"):
            UP["id"] = "mail"
        with team("either", default_args={"owner": "shops", "retries": 1, "mode": "reschedule"}):
            ExternalTaskSensor(task_id="wait", external_dag_id=UP["id"])  # unresolved
        globals()["other"] = make_pipeline("other")  # unresolved
    """,
    "broken.py": "print 'two'  # unresolved",
    "retired/old.py": "from airflow import DAG\nDAG('retired')",
    ".airflowignore": "retired/  # no longer run",
}


@pytest.fixture
def estate(tmp_path):
    workspace = Workspace(tmp_path)
    for path, text in FILES.items():
        workspace.write(f"estate/{path}", text)
    return workspace


def test_every_planted_edge_and_fault_is_found_and_nothing_else(estate):
    report = json.loads(estate.command("inventory", "estate", "--format", "json").stdout)
    assert {(each["upstream"], each["downstream"], each["kind"]) for each in report["edges"]} == {
        ("extract", "clean", "sensor"),
        ("clean", "mail", "trigger"),
        ("clean", "retired", "trigger"),
        ("clean", "score", "asset"),
        ("extrct", "score", "sensor"),
        ("score", "mail", "asset"),
        ("rates", "mail", "asset"),
        ("mail", "report_eu", "sensor"),
        ("report_eu", "report_us", "sensor"),
        ("rates", "load_north", "sensor"),
        ("loop", "pong", "trigger"),
        ("pong", "loop", "trigger"),
    }
    assert report["longest_chain"] == ["extract", "clean", "score", "mail", "report_eu", "report_us"]
    planted = {
        (path, number, kind)
        for path in FILES
        if path.endswith(".py")
        for number, line in enumerate((estate.root / "estate" / path).read_text().splitlines(), 1)
        for kind in line.partition("  # ")[2].split()
    }
    found = [*report["findings"], *report["unresolved"]]
    assert {(each["file"], each["line"], each.get("kind", "unresolved")) for each in found} == planted
    assert not list(estate.root.rglob("ran.txt"))


def test_it_proposes_assets_draws_the_graph_and_fails_only_when_asked(estate):
    plain, strict = estate.command("inventory", "estate"), estate.command("inventory", "estate", "--strict")
    assert (plain.returncode, strict.returncode) == (0, 1)
    assert 'give pull (classic.py:11) outlets=[Dataset("extract.pull")], and schedule this DAG on' in plain.stdout
    assert "waits for extrct, which does not exist, unless it is one of the unresolved. Did you mean" in plain.stdout
    drawn = estate.command("inventory", "estate", "--format", "mermaid").stdout
    ids = {name: node for node, name in re.findall(r'(d\d+)\["(.*)"\]', drawn)}
    assert f'{ids["extrct (missing)"]} -.->|"sensor: typo"| {ids["score"]}' in drawn
    assert estate.command("inventory", "nowhere").returncode == 2


def test_headwaters_own_dags_are_clean_chains():
    report = take_inventory(Path(__file__).parents[2] / "dags")
    assert (report.findings, report.unresolved, {each.kind for each in report.edges}) == ([], [], {"asset"})
    assert [name.partition("_")[0] for name in report.longest_chain] == ["ingest", "transform", "transform", "serve"]


@pytest.mark.parametrize(
    "text",
    [
        "def f(): f()\nf()",
        "for a in range(9999):\n  for b in range(9999): pass",
        "x = " + "(" * 500 + ")" * 500,
        "#" * 3 * 2**20,
    ],
    ids=["recursion", "loops", "nesting", "size"],
)
def test_a_file_beyond_the_limits_is_unresolved_and_the_rest_is_read(tmp_path, text):
    (tmp_path / "a.py").write_text(text)
    (tmp_path / "b.py").write_bytes("from airflow.sdk import DAG\r\nDAG('é')".encode("utf-8-sig"))
    report = take_inventory(tmp_path)
    assert ([place.file for place, _ in report.unresolved], list(report.dags)) == (["a.py"], ["é"])


def found_in(tmp_path, text, **others):
    start = "import os\nfrom airflow.sdk import DAG\nfrom airflow.all import *\nfrom airflow import all as a\n"
    for name, code in {"main": text, **others}.items():
        (tmp_path / f"{name}.py").write_text(start + textwrap.dedent(code))
    return take_inventory(tmp_path)


def messages(report, kind):
    return [each.message for each in report.findings if each.kind == kind]


def test_a_sensor_on_its_own_dag_is_not_told_to_use_an_asset(tmp_path):
    report = found_in(tmp_path, "with DAG('daily'): a.ExternalTaskSensor(task_id='wait', external_dag_id='daily')")
    assert (messages(report, "sensor"), len(messages(report, "own_sensor"))) == ([], 1)


@pytest.mark.parametrize(
    ("text", "is_duplicate"),
    [
        ("if os.getenv('A'): one.make()\nelse: two.make()", False),
        ("one.make() if os.getenv('A') else two.make()", False),
        ("def either():\n if os.getenv('A'): return one.make()\n return two.make()\neither()", False),
        ("if os.getenv('A'): one.make()\nif os.getenv('B'): two.make()", True),
        ("if os.getenv('A'): one.make()\nelse: two.make()\none.make()", True),
        ("for each in (one, two):\n if os.getenv(each.__name__): each.make()", True),
    ],
)
def test_dags_in_branches_that_exclude_each_other_are_no_duplicates(tmp_path, text, is_duplicate):
    factory = "def make(): return DAG('load')"
    report = found_in(tmp_path, f"import one, two\n{text}", one=factory, two=factory)
    assert bool(messages(report, "duplicate_dag")) == is_duplicate


@pytest.mark.parametrize(
    "loop",
    [
        "for name in os.listdir('.'): a.BashOperator(task_id=f'load_{name}')",
        "list(map(lambda name: a.BashOperator(task_id=f'load_{name}'), ['x', 'y']))",
        "for name in sorted({'x': a, 'y': a}): a.BashOperator(task_id=f'load_{name}')",
    ],
)
def test_a_task_that_is_made_in_a_loop_is_not_said_to_be_missing(tmp_path, loop):
    sensor = "a.ExternalTaskSensor(task_id='wait', external_dag_id='up', external_task_id='load_y')"
    [advice] = messages(found_in(tmp_path, f"with DAG('up'):\n {loop}\nwith DAG('down'): {sensor}"), "sensor")
    assert re.search(r"^wait waits for up\. In its place, give load_y \((perhaps )?main\.py:6\)", advice)


def test_a_marker_is_a_link_to_the_dag_that_it_names(tmp_path):
    markers = "[a.ExternalTaskMarker(task_id=each, external_dag_id=each) for each in ('down', 'gone')]"
    report = found_in(tmp_path, f"DAG('down')\nwith DAG('up'): {markers}")
    assert [(each.upstream, each.downstream, each.kind) for each in report.edges][:1] == [("up", "down", "marker")]
    assert messages(report, "missing_dag") == ["gone marks a task of gone, which does not exist."]
