"""`headwater accept`: records that something which was held back is right after all."""

import getpass
from datetime import date

from headwater.cli.printing import say
from headwater.cli.running import run_and_print
from headwater.errors import UsageError
from headwater.market.index_source import ACCEPTED_JUMPS, accepted_jumps
from headwater.project.accepted import append_entries
from headwater.project.files import read_text
from headwater.project.loading import Project
from headwater.releases import states
from headwater.running import doubted
from headwater.running.opening import open_current_ledger, open_ledger
from headwater.services.profile import Services

_JUMPS = "silver.suspect_jumps"


def accept_jumps(project: Project, services: Services, symbol: str, days: list[date]) -> None:
    """Only a jump that is held now, so that a slip of the finger cannot wave a later fault through."""
    folder, symbol = services.profile.folders["indices"], symbol.upper()
    with open_ledger(project, services) as db:
        state = states.newest(db, project.owners.get(_JUMPS, ""), _JUMPS)
        held = (
            {day for (day,) in db.rows(f"select date from ({state.select()}) as t where symbol = ?", symbol)}
            if state
            else set()
        )
    if unknown := sorted(set(days) - held):
        choices = f"It has one on {', '.join(map(str, sorted(held)))}." if held else "`headwater status` lists them."
        raise UsageError(f"{symbol} has no suspect jump on {unknown[0]}. {choices}")
    path = f"{folder}/{ACCEPTED_JUMPS}"
    known = accepted_jumps(read_text(project.root, path), path) if (project.root / path).exists() else []
    entries: list[dict[str, object]] = [
        {"symbol": symbol, "date": day} for day in sorted(set(days)) if (symbol, day) not in known
    ]
    append_entries(project.root, path, "jumps", entries)
    say(f"Accepted in {path}. The next run takes it up. Commit that file.")


def accept_doubted(project: Project, services: Services, name: str, *, is_dry_run: bool) -> None:
    """A file by its path, any delivery as DAG/NUMBER, and a build by its table or the name of its doubt."""
    with open_current_ledger(project, services) as db:
        waiting = doubted.waiting(db, project, services, getpass.getuser())
        updates = doubted.rejected_updates(db, project, getpass.getuser())
    named = _named(waiting, name) or _named(updates, name)
    waiting += updates
    if len(named) > 1:
        raise UsageError(f"several tables doubt {name}. Give one of: {', '.join(each.full_name for each in named)}.")
    if not named:
        choices = f"These are: {', '.join(each.name for each in waiting)}." if waiting else "None is."
        of_stocks = " For a jump, give SYMBOL DATE." if _JUMPS in project.owners else ""
        raise UsageError(f"{name} is not waiting to be accepted. {choices}{of_stocks}")
    run_and_print(project, services, [named[0].unit], named[0].intent, is_dry_run=is_dry_run)


def _named(waiting: list[doubted.Doubted], name: str) -> list[doubted.Doubted]:
    return [each for each in waiting if name in (each.name, each.full_name, *each.other_names)]
