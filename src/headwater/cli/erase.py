"""`headwater erase`: says what would go, asks, and says what is left."""

from collections.abc import Sequence

import typer

from headwater.cli.printing import note, print_report, say
from headwater.cli.running import die_on_interrupt_if_needed
from headwater.dashboard.report import delete_usual_report
from headwater.erasure import elsewhere
from headwater.erasure.erasing import Eraser
from headwater.erasure.requests import Request, read_requests
from headwater.erasure.staged_rows import StagedRows
from headwater.errors import DataError, count, first_few
from headwater.project.loading import Project
from headwater.running.opening import open_current_ledger
from headwater.services.profile import Services


def erase(
    project: Project, services: Services, table: str, asked: Sequence[str], *, is_dry_run: bool, is_sure: bool
) -> None:
    eraser = _eraser(project, services)
    requests = read_requests(project, table, asked)
    found = [eraser.find(each) for each in requests]
    with open_current_ledger(project, services) as db:
        units = eraser.units_reached(db, [each.unit.name for each in requests])
        stored = [elsewhere.rows_in_bronze(db, each) for each in requests]
        others = [place for each in requests for place in elsewhere.other_columns(db, project, each)]
    has_rows = any(stored) or any(each.lines or each.unreadable for each in found)
    for request, staged, rows in zip(requests, found, stored, strict=True):
        _say_what_goes(request, staged, rows)
    if has_rows:
        say(f"To be built again, and lose all earlier releases, snapshots and exports: {', '.join(units)}.")
    own = tuple(f"{each.place}," for each in requests[1:])
    _say_list(
        "The value is also here, and stays unless you erase it there too:",
        [each for each in others if not each.startswith(own)],
    )
    _say_list(
        "Out of reach:", [line for each in found for line in elsewhere.beyond_reach(project, services, each, units)]
    )
    if is_dry_run:
        return
    if not is_sure and not typer.confirm("This cannot be undone. Erase?", err=True):
        raise DataError("Nothing was erased.")

    delete_usual_report(project, services.profile_name)
    for request, staged in zip(requests, found, strict=True):
        eraser.begin(request, staged, has_rows=has_rows)
    eraser.finish()
    _require_gone(project, services, requests)
    texts = [value for each in requests for value in each.values if isinstance(value, str)]  # a number is anywhere
    if texts and (paths := sorted(set(elsewhere.staged_mentions(project, services, texts)))):
        note(f"The stage still mentions it, outside the erased rows, in {first_few(paths, 10)}.", "yellow")
    say("Erased. No delivery, replay or rollback brings those rows back.")


def finish(project: Project, services: Services) -> None:
    delete_usual_report(project, services.profile_name)
    if _eraser(project, services).finish():
        say("The erasure is finished.")
    else:
        say("No erasure is unfinished. One that was stopped before it was recorded must be run again, with its value.")


def _eraser(project: Project, services: Services) -> Eraser:
    die_on_interrupt_if_needed(services)
    return Eraser(
        project, services, lambda each: print_report(each, is_last=each.task == project.units[each.dag].last_task)
    )


def _say_what_goes(request: Request, staged: StagedRows, rows: int) -> None:
    deliveries = count(len(staged.lines), "delivery", "deliveries")
    in_bronze = count(rows, "row", "rows")
    say(f"{request.place}: {in_bronze} in bronze, and {staged.row_count:,} in {deliveries} in the stage.")
    if staged.unreadable:
        paths = first_few([each.path for each in staged.unreadable], 10)
        say(f"These were refused, mention it, and go from the stage whole: {paths}.")


def _say_list(title: str, lines: Sequence[str]) -> None:
    if lines:
        say("\n    ".join([title, *dict.fromkeys(lines)]))


def _require_gone(project: Project, services: Services, requests: Sequence[Request]) -> None:
    with open_current_ledger(project, services) as db:
        for request in (each for each in requests if elsewhere.rows_in_bronze(db, each)):
            why = "No delivery has it as it is stored, so `correct` makes it. Erase by the value that is delivered."
            raise DataError(f"{request.place} still has the value. {why}")
