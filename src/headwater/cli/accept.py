"""`headwater accept`: records that something which was held back is right after all."""

import getpass
import shlex
from collections.abc import Sequence

from headwater.cli.runs import run_and_print
from headwater.errors import UsageError, first_few
from headwater.ingest.accepted_rows import name_of, waiting_rows
from headwater.ledger.intent import Accept
from headwater.project.loading import Project
from headwater.running import doubted
from headwater.running.ledger_access import open_current_ledger
from headwater.stores.profile import Services

_MOST_LISTED = 20


def accept_doubted(project: Project, services: Services, words: Sequence[str], *, is_dry_run: bool) -> None:
    """The words are a file's path, DAG/NUMBER of a delivery, the table or the doubt of a build, or a row's key."""
    name, user = " ".join(words), getpass.getuser()
    with open_current_ledger(project, services) as db:
        waiting, updates = (
            doubted.waiting(db.ledger, project, services, user),
            doubted.rejected_updates(db, project, user),
        )
        rows = [(unit.name, each) for unit in project.sources for each in waiting_rows(db, project, unit)]
    of_rows = [
        doubted.Doubted(unit, name, f"{each.model} {name}", (), Accept(by=user, doubt=shlex.join(words)))
        for unit, each in rows
        if each.named_by(words)
    ]
    named = _named(waiting, name) or _named(updates, name) or of_rows
    if len(named) > 1:
        raise UsageError(f"several tables doubt {name}. Give one of: {', '.join(each.full_name for each in named)}.")
    if not named:
        names = [
            *(each.name for each in (*waiting, *updates)),
            *(name_of(key) for _, each in rows for key in each.keys),
        ]
        choices = f"These are: {first_few(names, _MOST_LISTED)}." if names else "None is."
        raise UsageError(f"{name} is not waiting to be accepted. {choices}")
    run_and_print(project, services, [named[0].unit], named[0].intent, is_dry_run=is_dry_run)


def _named(waiting: list[doubted.Doubted], name: str) -> list[doubted.Doubted]:
    return [each for each in waiting if {name, name.rstrip(".")} & {each.name, each.full_name, *each.other_names}]
