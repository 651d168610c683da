"""A small pipeline that has made a release every ten minutes for a long time: a one-row run, and an idle one.

Two runs are real. The rest of the history is copies of the second, in the ledger, the stored tables and the stage.
"""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from benchmarks.timing import headwater
from headwater.engines.duckdb.engine import connect
from headwater.engines.interface import Transaction
from headwater.files import write_whole
from headwater.ingest.delivery_log import as_released
from headwater.ingest.stage import log_sync
from headwater.ingest.stage.manifests import checksum, open_stage
from headwater.project.loading import load_project
from headwater.running.ledger_access import open_ledger
from headwater.stores.profile import services_for

ROOT = Path(__file__).parents[1]
_FILES = {
    "include/sources/meters.yaml": """\
type: files
description: Meter readings.
schedule: "*/10 * * * *"
tables:
  readings: {folder: readings, key: [meter], columns: {meter: text, reading: integer}}
""",
    "include/sql/meters/silver/readings.sql": "/* key: [meter] */ select meter, reading from bronze.readings",
    "include/sql/meters/gold/meters.sql": "/* key: [meter] */ select meter, reading from silver.readings",
    "include/publications/meters.yaml": """\
description: Meters.
collection: meters
id: meter
document: {table: gold.meters}
""",
}
_MINUTES_AGO = "now()::timestamp - to_minutes(10 * ({last} - n))"
_COPIES = {
    "releases": f"n as release, n as sequence, md5(unit || n) as release_id, md5('run' || n) as run_key, "
    f"'run' || n as run_id, {_MINUTES_AGO} as opened_at, {_MINUTES_AGO} as committed_at",
    "pins": "n as release, n as input_release",
    "steps": """n as release, replace(result, '"through":2', '"through":' || n) as result""",
    "tables": "n as release, if(changed_in = 2, n, changed_in) as changed_in",
    "checks": "n as release",
    "loads": "n as release, n as delivery",
    "publications": "n as release",
}


@dataclass(frozen=True)
class Figures:
    """Seconds."""

    one_row: float
    idle: float


def measure(project: Path, releases: int, *, keeps_files: bool) -> Figures:
    """With `keeps_files`, every file that was ever delivered still lies in the inbox."""
    write_history(project, releases, keeps_files=keeps_files)
    times = []
    for number in range(releases + 1, releases + 8):
        _deliver(project, number, keeps_files=keeps_files)
        kept = _age_oldest_release(project)
        times.append(headwater(project, "run").seconds)
        assert _age_oldest_release(project, days=0) > kept, "retention was not at work"
    return Figures(median(times[2:]), median(headwater(project, "run").seconds for _ in range(5)))


def write_history(project: Path, releases: int, *, keeps_files: bool) -> None:
    for path, text in _FILES.items():
        write_whole(project / path, text.encode())
    for name in ("headwater.yaml", "airflow_settings.yaml"):
        shutil.copyfile(ROOT / name, project / name)
    for number in (1, 2):
        _deliver(project, number, keeps_files=keeps_files)
        headwater(project, "run")
    loaded = load_project(project)
    with open_ledger(loaded, services := services_for(loaded, "local")) as db:
        stage = open_stage(services, loaded.sources[0])
        [second] = as_released(db.ledger, stage.unit.name).history(since=2).received
        deliveries = []
        for number in range(3, releases + 1):
            file = _deliver(project, number, keeps_files=keeps_files)
            found = checksum(file)
            deliveries.append(replace(second, path=f"readings/{file.name}", checksum=found, file_checksum=found))
        log_sync.append(db.ledger, stage, log_sync.catch_up(db.ledger, stage), deliveries)
        _copy_second_release(db.engine, releases)


def _deliver(project: Path, number: int, *, keeps_files: bool) -> Path:
    file = project / f"data/inbox/readings/{number if keeps_files else 'latest'}.csv"
    write_whole(file, f"meter,reading\nm1,{number}\n".encode())
    return file


def _copy_second_release(db: Transaction, last: int) -> None:
    numbers = f"(select range as n from range(3, {last + 1}))"
    for table, changes in _COPIES.items():
        copies = (
            f"select t.* replace ({changes.format(last=last)}) from ledger.{table} as t, {numbers} where release = 2"
        )
        db.execute(f"insert into ledger.{table} {copies} order by n")
    for (stored,) in db.rows("select stored_as from ledger.tables where release = 2 and changed_in = 2"):
        db.execute(f"update {stored} set _closed = 3 where _added = 2")
        versions = f"n as reading, n as _added, nullif(n + 1, {last + 1}) as _closed"
        db.execute(
            f"insert into {stored} select t.* replace ({versions}) from {stored} as t, {numbers} where _added = 2"
        )
    db.execute("update ledger.releases set committed_at = committed_at - to_minutes(10 * ?) where release <= 2", last)
    db.execute("update ledger.deliveries set state = 'loaded', valid_count = 1, invalid_count = 0")
    db.execute("update ledger.units set newest = ?, sequence = ?", last, last)


def _age_oldest_release(project: Path, days: int = 100) -> int:
    """Makes the next run prune one, as ten minutes would. Returns the sum of the units' oldest kept releases."""
    with connect(str(project / "data/warehouse.duckdb")) as db:
        oldest = "select unit, min(release) as oldest from ledger.releases where is_kept group by unit"
        db.execute(
            f"update ledger.releases as r set committed_at = committed_at - to_days({days}) from ({oldest}) as o "
            "where r.unit = o.unit and r.release between o.oldest and o.oldest + 1"
        )
        [(total,)] = db.sql(f"select sum(oldest) from ({oldest})").fetchall()
        return int(total)
