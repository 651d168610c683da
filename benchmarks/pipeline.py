"""One size of the market without Airflow: its first build, new days and idle runs, and the same by other means."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import baselines
from benchmarks.incremental_dbt import IncrementalDbt
from benchmarks.market import NEW_DAYS, deliver
from benchmarks.timing import headwater, timed
from headwater.engines.duckdb.engine import connect
from headwater.ingest.stage.manifests import checksum
from headwater.project.loading import load_project

FILES, SILVER = "ingest_stoxx_files", "transform_stoxx_silver"
_STEPS_OF_LAST_RUN = (
    "ledger.steps join ledger.releases using (unit, release) "
    "where run_id = (select arg_max(run_id, opened_at) from ledger.releases)"
)


@dataclass(frozen=True)
class Figures:
    """Times are seconds."""

    bars: int
    first_run: float
    peak_megabytes: float
    first_build: float
    first_checks: float
    bare_build: float
    day: float
    preview: float
    day_with_fundamentals: float
    day_of_layers: float
    idle: float
    is_idle_silent: bool
    dbt_build: float
    incremental_dbt_day: float | None
    document_writes: int
    plain_documents: int
    slowest_tasks: dict[str, float]
    """Of the last day without fundamentals."""


def measure(project: Path, dbt: Path, repeats: int, *, has_incremental_rival: bool) -> Figures:
    first = headwater(project, "run")
    layers = "release = 1 and unit like 'transform%'"
    [(built,)] = _ask(project, f"select sum(epoch(committed_at - opened_at)) from ledger.releases where {layers}")
    results = _ask(project, f"select result from ledger.steps where {layers}")
    checks = sum(json.loads(result).get("check_seconds", 0) for (result,) in results)

    no_serving = _without_serving(project)
    rival = IncrementalDbt(load_project(project), dbt) if has_incremental_rival else None
    layer_days, rival_days = [], []
    for day in NEW_DAYS[:3]:
        deliver(project, day)
        for task in ("fetch", "load", "validate", "release"):
            headwater(project, "step", FILES, task, "--run-id", str(day))
        layer_days.append(headwater(no_serving, "run", SILVER).seconds)
        if rival:
            rival_days.append(rival.build_day())
    if rival and (tables := rival.tables_that_differ()):
        sys.exit(f"dbt's incremental models give other rows in {', '.join(tables)}.")
    headwater(project, "run")

    days = []
    for day in NEW_DAYS[3:-1]:
        deliver(project, day)
        _count_writes(project)
        days.append(headwater(project, "run").seconds)
    writes, slowest = _count_writes(project), _slowest_tasks(project)
    deliver(project, NEW_DAYS[-1])
    with_fundamentals = headwater(project, "run").seconds

    before = _stored(project)
    idle = median(headwater(project, "run").seconds for _ in range(3))
    is_idle_silent = _stored(project) == before

    preview = _preview_an_edit(project)

    plain, loaded = project / "plain.duckdb", load_project(project)
    baselines.copy_bronze(loaded, plain)
    bare = baselines.create_tables(loaded, plain)
    plain.unlink()
    baselines.copy_bronze(loaded, plain)
    baselines.write_files(project / "dbt", baselines.dbt_files(loaded, plain))
    timed(project / "dbt", dbt, "parse")
    dbt_build = min(timed(project / "dbt", dbt, "build").seconds for _ in range(repeats))

    marts = ("index_factsheet", "constituent_screener", "sector_heatmap", "index_history")
    return Figures(
        bars=_ask(project, "select count(*) from bronze.file_prices")[0][0],
        first_run=first.seconds,
        peak_megabytes=first.peak_megabytes,
        first_build=built - checks,
        first_checks=checks,
        bare_build=bare,
        day=median(days),
        preview=preview,
        day_with_fundamentals=with_fundamentals,
        day_of_layers=median(layer_days),
        idle=idle,
        is_idle_silent=is_idle_silent,
        dbt_build=dbt_build,
        incremental_dbt_day=median(rival_days) if rival else None,
        document_writes=writes,
        plain_documents=sum(_ask(project, f"select count(*) from marts.{each}")[0][0] for each in marts),
        slowest_tasks=slowest,
    )


def _ask(project: Path, sql: str) -> list[tuple[Any, ...]]:
    with connect(str(project / "data/warehouse.duckdb"), read_only=True) as db:
        return db.sql(sql).fetchall()


def _preview_an_edit(project: Path) -> float:
    """Of one part of a score, which changes every score and rank after it, and documents of every index."""
    model = project / "include/sql/stoxx/gold/score_parts.sql"
    text = model.read_text("utf-8")
    model.write_text(text.replace("then d.target_upside", "then d.target_upside * d.target_upside"), "utf-8")
    assert model.read_text("utf-8") != text
    seconds = median(headwater(project, "preview").seconds for _ in range(3))
    model.write_text(text, "utf-8")
    return seconds


def _without_serving(project: Path) -> Path:
    """The same data, in a project that stops early."""
    other = project / "without_serving"
    shutil.copytree(project / "include", other / "include", ignore=shutil.ignore_patterns("publications", "marts"))
    for name in ("data", "headwater.yaml", "airflow_settings.yaml"):
        (other / name).symlink_to(project / name)
    return other


def _count_writes(project: Path) -> int:
    """Since the last call, as the store itself saw them."""
    with closing(sqlite3.connect(project / "data/documents.sqlite", isolation_level=None)) as db:
        db.execute("create table if not exists writes (one)")
        db.execute("create trigger if not exists t after insert on documents begin insert into writes values (1); end")
        return db.execute("delete from writes where one").rowcount


def _stored(project: Path) -> dict[str, str]:
    return {file.name: checksum(file) for file in (project / "data").iterdir() if file.is_file()}


def _slowest_tasks(project: Path) -> dict[str, float]:
    seconds = "select unit || '.' || task, epoch(finished_at - started_at)"
    return dict(_ask(project, f"{seconds} from {_STEPS_OF_LAST_RUN} order by 2 desc limit 12"))
