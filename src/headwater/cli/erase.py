"""`headwater erase`: says what would go, asks, and says what is left."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

import typer

from headwater.cli.output.printing import note, print_report, say
from headwater.cli.runs import die_on_interrupt_if_needed
from headwater.dashboard.report import delete_usual_report
from headwater.erasure import branches, elsewhere, recording
from headwater.erasure.erasing import Eraser, Mentions
from headwater.erasure.requests import Request, read_requests
from headwater.erasure.staged_rows import StagedRows
from headwater.errors import DataError, count, first_few
from headwater.ingest.personal.mentions import Found
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.running.ledger_access import open_current_ledger
from headwater.stores.profile import Services
from headwater.temporary import delete_abandoned_folders

Choice = Literal["ask", "keep", "remove"] | None
"""What to do with the mentions that may be someone else's. None leaves them waiting."""
_TO_DECIDE = "To decide one by one, run `headwater erase --finish`. To decide all, add `--mentions keep` or `remove`."


def erase(
    project: Project,
    services: Services,
    table: str,
    asked: Sequence[str],
    *,
    is_dry_run: bool,
    is_sure: bool,
    choice: Choice,
) -> None:
    eraser, requests = _eraser(project, services), read_requests(project, table, asked)
    with open_current_ledger(project, services) as db:
        units = eraser.units_to_purge(db.ledger, [each.as_erasure(b"") for each in requests])
    found = [recording.find(project, services, each) for each in requests]
    with open_current_ledger(project, services) as db:
        stored = [elsewhere.rows_in_bronze(db, each) for each in requests]
        has_several = len(asked) > 1 and any(stored)  # otherwise the count of rows says it all
        unknown = _places_of_unknown_values(db, requests) if has_several else []
        failed = [name for name in units if db.ledger.failures.unresolved(name)]
        others = [place for each in requests for place in elsewhere.other_columns(db, project, each)]
        is_repeated = any(recording.was_erased_by_0_3(db.ledger, services, each) for each in requests)
    has_rows = any(stored) or any(each.lines for each in found) or is_repeated
    # No stage tells whether an earlier release of a mirrored table, or its quarantine, had the value.
    has_rows |= any(each.unit.source.type == "table" for each in requests)
    for request, staged, rows in zip(requests, found, stored, strict=True):
        _say_what_goes(request, staged, rows)
    if unknown:
        places = first_few(list(map(str, unknown)), 20)
        note(f"No row of bronze has {len(unknown)} of the values. Check the spelling of number {places}.", "yellow")
    if has_rows or any(each.mentions for each in found):
        say(f"These DAGs are built again, and lose their earlier releases, snapshots and exports: {', '.join(units)}.")
    own = tuple(f"{each.place}," for each in requests if requests[1:])
    _say_list(
        "The value is also here, and stays unless you erase it there too:",
        [each for each in others if not each.startswith(own)],
    )
    if emptied := [each.name for each in branches.within_reach(project, services)]:
        say(f"These branches are to be emptied, and their next run builds them again: {', '.join(emptied)}.")
    beyond = [line for each in found for line in elsewhere.beyond_reach(project, services, each, units)]
    _say_list("Out of reach:", [*beyond, *branches.beyond_reach(project, services)])
    if failed:
        why = "The erasure cannot finish until that is mended, and nothing can be rolled back meanwhile"
        note(f"The last run of {', '.join(failed)} failed. {why}. If that takes a rollback, make it first.", "yellow")
    if is_dry_run:
        return
    if not is_sure and not typer.confirm("This cannot be undone. Erase?", err=True):
        raise DataError("Nothing was erased.")

    for request, staged in zip(requests, found, strict=True):
        recording.record(project, services, request, staged, has_rows=has_rows)
    left = _carry_out(eraser, [each.unit.name for each in requests], choice)
    _require_gone(project, services, requests)
    _require_none_left(left)
    texts = [value for each in requests for value in each.values if isinstance(value, str)]  # a number is anywhere
    if texts and (paths := sorted(set(elsewhere.staged_mentions(project, services, texts)))):
        note(f"The stage still mentions it, outside the erased rows, in {first_few(paths, 10)}.", "yellow")
    if has_rows:
        say("Erased. No delivery, replay or rollback brings back a row with that value.")
    elif any(each.mentions for each in found):
        say("No row had exactly that value, and its mentions are dealt with. A later row that has it will be dropped.")
    else:
        note("No row had exactly that value. Check its spelling. A later row that has it will be dropped.", "yellow")


def finish(project: Project, services: Services, choice: Choice, *, allows_empty: bool = False) -> None:
    eraser = replace(_eraser(project, services), allows_empty=allows_empty)
    with open_current_ledger(project, services) as db:
        is_any_recorded = bool(db.ledger.erasures.every_one())
    _require_none_left(_carry_out(eraser, [each.name for each in project.sources], choice))
    if is_any_recorded:
        say("Every erasure is finished.")
    else:
        say("No erasure is recorded. If `erase` was stopped early, run it again with the value.")


def _carry_out(eraser: Eraser, sources: Collection[str], choice: Choice) -> list[Found]:
    """Returns the mentions that nobody has decided."""
    delete_usual_report(eraser.project, eraser.services.profile_name)
    delete_abandoned_folders()
    branches.empty_all(eraser.project, eraser.services)
    mentions = eraser.purge_stages(sources)
    if decided := _decide(eraser, mentions, choice):
        mentions = [each for each in mentions if each[0].name not in decided] + eraser.purge_stages(decided)
    eraser.purge_the_rest()
    return [each for _, _, found in mentions for each in found]


def _decide(eraser: Eraser, mentions: Mentions, choice: Choice) -> set[str]:
    """Records the answers, and returns the sources that have had some."""
    decided = set()
    for unit, table, found in mentions:
        answers = [(each, _answer(each, choice)) for each in found]
        removed, kept = ([each for each, answer in answers if answer == wanted] for wanted in ("remove", "keep"))
        if removed or kept:
            recording.record_decisions(eraser.project, eraser.services, unit, table, removed, kept)
            decided.add(unit.name)
    return decided


def _answer(found: Found, choice: Choice) -> Choice:
    if choice != "ask":
        if choice:
            say(f"{'Removing' if choice == 'remove' else 'Keeping'} {_describe(found)}.")
        return choice
    say("\n    ".join([f"An erased value is in {_describe(found)}.", *found.examples]))
    what = "these rows" if found.mention.lines else "the whole file from the stage"
    try:
        return (
            "remove" if typer.confirm(f"It may be someone else's. Remove {what}?", default=None, err=True) else "keep"
        )
    except typer.Abort:
        return None


def _describe(found: Found) -> str:
    """Says where a mention is. It gives the delivery's number, since several deliveries may have one name."""
    parts = [found.delivery.path, found.where]
    if lines := sorted(found.mention.lines):
        noun = "line" if len(lines) == 1 else "lines"
        parts.insert(1, f"{noun} {first_few(list(map(str, lines)), 10)}")
    return f"{', '.join(parts)} (delivery {found.delivery.delivery})"


def _eraser(project: Project, services: Services) -> Eraser:
    die_on_interrupt_if_needed(services)
    return Eraser(
        project, services, lambda each: print_report(each, is_last=each.task == project.units[each.dag].last_task)
    )


def _places_of_unknown_values(db: WarehouseTransaction, requests: Sequence[Request]) -> list[int]:
    """Counts the values from 1, as they were given. The values themselves stay out of the output and its logs."""
    stored = {value for each in requests for value in elsewhere.values_in_bronze(db, each)}
    return [place for place, value in enumerate(requests[0].values, 1) if value not in stored]


def _say_what_goes(request: Request, staged: StagedRows, rows: int) -> None:
    deliveries = count(len(staged.lines), "delivery", "deliveries")
    in_bronze = count(rows, "row", "rows")
    say(f"{request.place}: {in_bronze} in bronze, and {staged.row_count:,} in {deliveries} in the stage.")
    _say_list(
        "These have the value too, may be someone else's, and go only if you say so:",
        list(map(_describe, staged.mentions)),
    )


def _say_list(title: str, lines: Sequence[str]) -> None:
    if lines:
        say("\n    ".join([title, *dict.fromkeys(lines)]))


def _require_none_left(left: Sequence[Found]) -> None:
    if left:
        title = "Any rows with exactly that value are erased. These mention it too, and may be someone else's:"
        raise DataError("\n    ".join([title, *map(_describe, left)]) + f"\n{_TO_DECIDE}")


def _require_gone(project: Project, services: Services, requests: Sequence[Request]) -> None:
    with open_current_ledger(project, services) as db:
        for request in (each for each in requests if elsewhere.rows_in_bronze(db, each)):
            why = "No delivery has that value, since `correct` has changed it. Erase the value as it was delivered."
            raise DataError(f"{request.place} still has the value. {why}")
