"""300 rendered DAG files, and 300 with the same tasks and edges as empty operators, through Airflow's parser."""

import json
import re
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from benchmarks.timing import timed
from headwater.orchestration.rendering.dag_files import render, render_all
from headwater.project.loading import load_project
from headwater.project.scaffold import write_project
from headwater.project.units import Unit

COUNT = 300
_PARSE = """
import sys, time
from pathlib import Path
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization

started = time.perf_counter()
bag = DagBag(sys.argv[1])
assert len([DagSerialization.to_dict(dag) for dag in bag.dags.values()]) == int(sys.argv[2]), bag.import_errors
Path("seconds").write_text(str(time.perf_counter() - started))
"""


def measure(root: Path) -> dict[str, float]:
    """Seconds to load and serialize them in one process, at best of three, and for a pass of the DAG processor."""
    write_project(root)
    project = load_project(root)
    files = render_all(project)
    for number, unit in zip(range(COUNT), cycle(project.units.values())):
        described = json.loads(files[f"{unit.kind}/{unit.name}.json"])
        unit, domain = replace(unit, name=f"{unit.name}_{number}"), number // len(project.units)
        rendered = re.sub(r'(asset\("[^"]+)', rf"\1_{domain}", render(project, unit))
        for kind, text in (("rendered", rendered), ("empty", _empty(unit))):
            (root / kind).mkdir(exist_ok=True)
            (root / kind / f"{unit.name}.py").write_text(text, "utf-8")
        described["assets"] = {f"{name}_{domain}": extra for name, extra in described["assets"].items()}
        (root / "rendered" / f"{unit.name}.json").write_text(json.dumps(described), "utf-8")

    def seconds(kind: str) -> float:
        timed(root, sys.executable, "-c", _PARSE, root / kind, str(COUNT), AIRFLOW_HOME=str(root / "airflow"))
        return float((root / "seconds").read_text())

    kinds = ("rendered", "empty")
    loaded = {kind: min(seconds(kind) for _ in range(3)) for kind in kinds}
    return loaded | {f"processor_{kind}": _processor_pass(root, kind) for kind in kinds}


def _processor_pass(root: Path, kind: str) -> float:
    """The first, which also writes every DAG and Asset to Airflow's database."""
    home, airflow = root / f"airflow_{kind}", (sys.executable, "-m", "airflow")
    settings = {"AIRFLOW__CORE__DAGS_FOLDER": str(root / kind), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}
    timed(root, *airflow, "db", "migrate", AIRFLOW_HOME=str(home), **settings)
    seconds = timed(root, *airflow, "dag-processor", "--num-runs=1", AIRFLOW_HOME=str(home), **settings).seconds
    with closing(sqlite3.connect(home / "airflow.db")) as db:
        assert db.execute("select count(*) from serialized_dag").fetchall() == [(COUNT,)]
    return seconds


def _empty(unit: Unit) -> str:
    lines = [
        "from airflow.providers.standard.operators.empty import EmptyOperator",
        "from airflow.sdk import DAG",
        f"with DAG({unit.name!r}):",
        *(f"    t_{task} = EmptyOperator(task_id={task!r})" for task in unit.tasks),
        *(f"    t_{each} >> t_{task}" for task, before in unit.tasks.items() for each in before),
    ]
    return "\n".join(lines)
