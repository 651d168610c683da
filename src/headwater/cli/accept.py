"""`headwater accept`: records that something which was held back is right after all."""

from datetime import date

from headwater.cli.printing import say
from headwater.errors import UsageError
from headwater.ingest import delivery_log
from headwater.market.index_source import ACCEPTED_JUMPS, accepted_jumps
from headwater.project.accepted import ACCEPTED_FILES, accepted_checksums, append_entries
from headwater.project.files import read_text
from headwater.project.loading import Project
from headwater.releases import states
from headwater.running.opening import open_ledger
from headwater.services.profile import Services

_JUMPS = "silver.suspect_jumps"
_NEXT = "The next run takes it up. Commit that file."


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
    say(f"Accepted in {path}. {_NEXT}")


def accept_file(project: Project, services: Services, path: str) -> None:
    doubted: dict[str, str] = {}
    with open_ledger(project, services) as db:
        for unit in project.sources:
            doubted |= {each.path: each.checksum or "" for each in delivery_log.as_released(db, unit.name).doubted()}
    name = path.removeprefix(f"{services.profile.folders['inbox']}/")
    if name not in doubted:
        choices = f"These are: {', '.join(doubted)}." if doubted else "None is."
        raise UsageError(f"{name} is not a file that waits to be accepted. {choices} For a jump, give SYMBOL DATE.")
    if doubted[name] not in accepted_checksums(project.root):
        append_entries(project.root, ACCEPTED_FILES, "files", [{"path": name, "checksum": doubted[name]}])
    say(f"Accepted in {ACCEPTED_FILES}. {_NEXT}")
