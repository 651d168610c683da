"""Loads ever larger sales files, for the time and the peak memory of each load."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import headwater
from headwater.project.scaffold import write_project

HEADER = ("Rows", "File, MB", "First load, s", "Peak, MB", "Corrected file, s", "Peak, MB")


def write_sales(file: Path, rows: int, *, is_corrected: bool) -> None:
    """One row in a hundred breaks a rule, and the correction mends those."""
    with file.open("w", encoding="utf-8") as text:
        text.write("product,price,quantity\n")
        for row in range(rows):
            quantity = 0 if row % 100 == 0 and not is_corrected else 1 + row % 97
            text.write(f"Halal product {row % 1000},{10 + row % 9973}.{row % 100:02},{quantity}\n")


def ingest(project: Path, run: str) -> tuple[float, float]:
    """Seconds for all the tasks, and the megabytes of the one that took most."""
    tasks = ("fetch", "load", "validate", "release")
    steps = [headwater(project, "step", "ingest_sales", task, "--run-id", run) for task in tasks]
    return sum(each.seconds for each in steps), max(each.peak_megabytes for each in steps)


def measure() -> Iterator[tuple[str, ...]]:
    for rows in (1_000_000, 2_500_000, 5_000_000, 10_000_000):
        with TemporaryDirectory() as folder:
            write_project(project := Path(folder))
            file = project / "data/inbox/sales/sales.csv"
            file.parent.mkdir(parents=True)
            figures: list[float] = []
            for run in ("first", "corrected"):
                write_sales(file, rows, is_corrected=run == "corrected")
                figures += ingest(project, run)
            yield f"{rows:,}", *(f"{each:.0f}" for each in (file.stat().st_size / 2**20, *figures))
