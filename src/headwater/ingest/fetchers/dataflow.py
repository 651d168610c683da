"""The output of a Dataflow job. Airflow starts the job, and notes in the stage where a finished one wrote."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import uuid4

from headwater import clock
from headwater.ingest.fetchers.fetch import Fetch
from headwater.ledger.deliveries import Delivery
from headwater.ledger.intent import Interval
from headwater.ledger.records.releases import run_key
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.declarations.remote import Template
from headwater.sql.types import decimal_size
from headwater.stores.folders import Folder

_FIELD_TYPES = {"text": "STRING", "double": "FLOAT"}


def new_output() -> str:
    """Each job writes to a folder of its own, so that what a failed job left is never read."""
    return f"{clock.now():%Y%m%dT%H%M%S%f}-{uuid4().hex[:6]}"


def parameters(template: Template, table: SourceTable, folder: str, output: str, interval: Interval) -> dict[str, str]:
    """A template takes only strings."""
    own: dict[str, Any] = {template.output_parameter: f"{folder.rstrip('/')}/{table.folder}/{output}/part"}
    if template.schema_parameter:
        own[template.schema_parameter] = {"fields": [_field(table, name) for name in table.columns]}
    own |= {name: each.isoformat() for name, each in zip(template.interval_parameters or (), interval, strict=False)}
    given = own | template.parameters
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}


def _field(table: SourceTable, name: str) -> dict[str, str]:
    """Returns the field in BigQuery's form. No field is required: a row that lacks one must reach the quarantine."""
    column = table.columns[name]
    kind = _FIELD_TYPES.get(column.kind, column.kind.upper())
    if column.kind == "decimal":
        precision, scale = decimal_size(column.type)
        kind = "NUMERIC" if scale <= 9 and precision - scale <= 29 else "BIGNUMERIC"
    return {"name": name, "type": kind, "mode": "NULLABLE"}


def job_name(unit: str, output: str) -> str:
    return f"{unit}-{output}".replace("_", "-").lower()


def note_launch(stage: Folder, unit: str, run_id: str, output: str) -> None:
    """Call it before the job is started, so that the run's next try finds the job if this one dies."""
    stage.write(_launch_path(unit, run_id), output.encode())


def last_launch(stage: Folder, unit: str, run_id: str) -> str | None:
    """Returns the output of the job that this run last asked for."""
    try:
        return stage.read(_launch_path(unit, run_id)).decode()
    except FileNotFoundError:
        return None


def _launch_path(unit: str, run_id: str) -> str:
    return f"{unit}/launches/{run_key(run_id)}"


def note_finished(stage: Folder, unit: str, output: str, job_id: str) -> None:
    stage.write(f"{unit}/jobs/{output}.json", json.dumps({"job_id": job_id}).encode())


def deliveries(fetch: Fetch) -> Iterator[Delivery]:
    """A job's shards are one delivery. They are joined unread, so that a bad one is refused as any file is."""
    [(name, table)] = fetch.source.tables.items()
    assert fetch.source.template is not None
    with fetch.reader.log() as log:
        loaded = log.every_cursor()
    for entry in fetch.stage.folder.entries(f"{fetch.stage.unit.name}/jobs"):
        if (output := PurePosixPath(entry.name).stem) not in loaded:
            joined = fetch.scratch / f"{output}.{fetch.source.template.format}"
            _join(fetch.reader.folder, f"{table.folder}/{output}", joined)
            file = joined if joined.stat().st_size else fetch.write_rows(name, list(table.columns), [])
            yield fetch.delivery(name, file, output)


def _join(folder: Folder, output: str, target: Path) -> None:
    """Beam writes a CSV header at the top of every shard."""
    header = None
    with target.open("wb") as joined:
        for shard in filter(lambda each: each.size, folder.entries(output)):
            with folder.local(shard.name) as file, file.open("rb") as lines:
                first = lines.readline()
                if target.suffix != ".csv" or first != header:
                    joined.write(first)
                header = header or first
                shutil.copyfileobj(lines, joined)
                lines.seek(-1, os.SEEK_END)
                joined.write(b"" if lines.read() == b"\n" else b"\n")
