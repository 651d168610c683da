"""A project of 100 sources and 1,000 models: its first build, an idle run, and a change that reaches ten models."""

import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from statistics import median

from benchmarks.timing import timed
from headwater.files import write_whole

ROOT = Path(__file__).parents[1]
SOURCES, DOMAINS, MODELS_A_LAYER = 100, 10, 5
VERSION_0_2 = "43e78b2"

_SOURCE = """\
type: files
description: Readings.
schedule: "0 * * * *"
tables:
  {name}: {{folder: {name}, key: [id], columns: {{id: integer, amount: double}}}}
"""


@dataclass(frozen=True)
class Figures:
    """Seconds."""

    first_build: float
    idle: float
    small_change: float


def measure(project: Path) -> Figures:
    write_project(project)

    def change(amount: int) -> float:
        write_whole(project / "data/inbox/s0/correction.csv", f"id,amount\n1,{amount}\n".encode())
        return _run(project)

    return Figures(_run(project), median(_run(project) for _ in range(3)), median(map(change, (1001, 1002, 1003))))


def idle_under_0_2(project: Path) -> float:
    """It needs a checkout with that version's commit."""
    write_project(project)
    code = str(_checkout(project / "code", VERSION_0_2))
    _run(project, PYTHONPATH=code)
    return median(_run(project, PYTHONPATH=code) for _ in range(3))


def _run(project: Path, **environment: str) -> float:
    return timed(project, sys.executable, "-m", "headwater", "run", **environment).seconds


def write_project(project: Path) -> None:
    """Each source feeds a chain of five silver and five gold models."""
    project.mkdir(parents=True)
    for name in ("headwater.yaml", "airflow_settings.yaml"):
        shutil.copyfile(ROOT / name, project / name)
    rows = "id,amount\n" + "".join(f"{number},{number}\n" for number in range(100))
    for number in range(SOURCES):
        source, table = f"s{number}", f"bronze.s{number}"
        write_whole(project / f"include/sources/{source}.yaml", _SOURCE.format(name=source).encode())
        write_whole(project / f"data/inbox/{source}/first.csv", rows.encode())
        for layer in ("silver", "gold"):
            for model in (f"{source}_m{at}" for at in range(MODELS_A_LAYER)):
                sql = f"/* key: [id] */\nselect id, amount + 1 as amount from {table}\n"
                write_whole(project / f"include/sql/d{number % DOMAINS}/{layer}/{model}.sql", sql.encode())
                table = f"{layer}.{model}"


def _checkout(folder: Path, version: str) -> Path:
    with tarfile.open(fileobj=BytesIO(subprocess.check_output(["git", "archive", version, "src"], cwd=ROOT))) as files:
        files.extractall(folder, filter="data")
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "src"], check=True)
    return folder / "src"
