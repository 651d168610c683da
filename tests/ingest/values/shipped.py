"""Reads a file as the shipped source would."""

from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile

import pyarrow as pa

from headwater.ingest.formats.any_file import open_grid
from headwater.ingest.values.reader import read_rows
from headwater.ledger.deliveries import Delivery
from headwater.project.functions import import_function
from headwater.project.loading import load_project

ROOT = Path(__file__).parents[3]
TABLES = {name: table for unit in load_project(ROOT).sources for name, table in unit.source.tables.items()}
LIMIT_MEGABYTES = 2
SAVED = datetime.fromisoformat("2026-01-01")


def read(*arguments, **settings):
    return read_whole(*arguments, **settings)[0].to_pylist()


def read_whole(content, name="prices/SAP.DE.csv", table="file_prices", saved_at=SAVED, **settings):
    """Its rows as one Arrow table, and its layout."""
    table = (TABLES[table] if isinstance(table, str) else table).model_copy(update=settings)
    delivery = Delivery(1, "table", name, "", saved_at, max(saved_at, SAVED))
    screen = import_function(ROOT, table.screen) if table.screen else None
    with NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_grid(name, Path(file.name), table, lambda _: LIMIT_MEGABYTES) as (inner, grid):
            reading = read_rows(table, delivery, grid, screen, name=inner, source_type="files")
            batches = list(reading.batches)
    return pa.Table.from_batches(batches) if batches else pa.table({}), reading.layout
