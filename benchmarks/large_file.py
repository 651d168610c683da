"""Loads ever larger sales files, and prints the time and the peak memory of each load.

python benchmarks/large_file.py [ROWS...]
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from headwater.project.scaffold import write_project


def write_sales(file: Path, rows: int, *, is_corrected: bool) -> None:
    """One row in a hundred breaks a rule, and the correction mends those."""
    with file.open("w", encoding="utf-8") as text:
        text.write("product,price,quantity\n")
        for row in range(rows):
            quantity = 0 if row % 100 == 0 and not is_corrected else 1 + row % 97
            text.write(f"Halal product {row % 1000},{10 + row % 9973}.{row % 100:02},{quantity}\n")


def ingest(project: Path, run: str) -> tuple[float, float]:
    """Seconds for all the tasks, and the megabytes of the one that took most."""
    started, peak = time.perf_counter(), 0.0
    for task in ("fetch", "load", "validate", "release"):
        command = [sys.executable, "-m", "headwater", "step", "ingest_sales", task, "--run-id", run]
        with subprocess.Popen(command, cwd=project, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{task} failed")
        peak = max(peak, usage.ru_maxrss / 1024)
    return time.perf_counter() - started, peak


def main(sizes: list[int]) -> None:
    print("| Rows | File, MB | First load, s | Peak, MB | Corrected file, s | Peak, MB |\n|---|---|---|---|---|---|")
    for rows in sizes:
        with TemporaryDirectory() as folder:
            write_project(project := Path(folder))
            file = project / "data/inbox/sales/sales.csv"
            file.parent.mkdir(parents=True)
            figures: list[float] = []
            for run in ("first", "corrected"):
                write_sales(file, rows, is_corrected=run == "corrected")
                figures += ingest(project, run)
            print(f"| {rows:,} | {' | '.join(f'{each:.0f}' for each in (file.stat().st_size / 2**20, *figures))} |")


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [1_000_000, 2_500_000, 5_000_000, 10_000_000])
