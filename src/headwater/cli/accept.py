"""`headwater accept`: records that something which was held back is right after all."""

import getpass
from datetime import date

from headwater.cli.printing import say
from headwater.cli.running import run_and_print
from headwater.errors import UsageError
from headwater.ingest import delivery_log, doubts
from headwater.ingest.deliveries import Delivery
from headwater.market.index_source import ACCEPTED_JUMPS, accepted_jumps
from headwater.project.accepted import append_entries
from headwater.project.files import read_text
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit
from headwater.releases import states
from headwater.releases.intent import Accept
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


def accept_delivery(project: Project, services: Services, name: str, *, is_dry_run: bool) -> None:
    """A file by its path, and any delivery as DAG/NUMBER."""
    with open_current_ledger(project, services) as db:
        doubted = [
            (unit, delivery)
            for unit in project.sources
            for delivery, _ in doubts.waiting(delivery_log.as_released(db, unit.name), unit)
        ]
    named = [(unit, delivery) for unit, delivery in doubted if name in _spellings(services, unit, delivery)]
    if len(named) > 1:
        raise UsageError(f"several tables doubt {name}. Give one of: {', '.join(_full_name(*each) for each in named)}.")
    if not named:
        choices = f"These are: {', '.join(doubts.name_of(*each) for each in doubted)}." if doubted else "None is."
        raise UsageError(f"{name} is not waiting to be accepted. {choices} For a jump, give SYMBOL DATE.")
    [(unit, delivery)] = named
    run_and_print(project, services, [unit.name], Accept(delivery.delivery, getpass.getuser()), is_dry_run=is_dry_run)


def _spellings(services: Services, unit: IngestionUnit, delivery: Delivery) -> tuple[str, ...]:
    from_project = f"{services.profile.folders.get(unit.source.folder)}/{delivery.path}"
    return doubts.name_of(unit, delivery), from_project, _full_name(unit, delivery)


def _full_name(unit: IngestionUnit, delivery: Delivery) -> str:
    return f"{unit.name}/{delivery.delivery}"
