"""A project on the simulated market, whose last days are kept back and delivered one at a time."""

import shutil
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from headwater.market.simulation import Size, write_market
from headwater.project.scaffold import write_project

SIZES = {"default": Size(), "tenfold": Size(indices=30), "largest": Size(indices=100, members=49, years=16)}
NEW_DAYS = [date(2026, 11, 9) + timedelta(days) for days in range(12) if days % 7 < 5]
"""Every exchange is open. Each day brings prices and rates, and the last brings fundamentals too."""


def write_history(project: Path, size: Size) -> None:
    write_project(project)
    for path in [project / "include/indices", *project.glob("include/*/sales*")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    inbox = project / "data/inbox"
    write_market(inbox, project / "include/indices", replace(size, last_day=NEW_DAYS[-1]))
    for file in sorted(inbox.glob("*/*.csv")):
        _keep_back(project, file)


def _keep_back(project: Path, file: Path) -> None:
    header, *lines = file.read_text("utf-8").splitlines(keepends=True)
    at = header.lower().split(",").index("date")
    by_day: dict[str, list[str]] = {str(day): [] for day in NEW_DAYS}
    history = [header]
    for line in lines:
        by_day.get(line.split(",", at + 1)[at], history).append(line)
    file.write_text("".join(history), "utf-8")
    for day, rows in by_day.items():
        if rows:
            kept = project / "days" / day / file.parent.name / f"{day}.csv"
            kept.parent.mkdir(parents=True, exist_ok=True)
            with kept.open("a", encoding="utf-8") as text:
                text.writelines(rows if text.tell() else [header, *rows])


def deliver(project: Path, day: date) -> None:
    shutil.copytree(project / "days" / str(day), project / "data/inbox", dirs_exist_ok=True, copy_function=shutil.copy)
