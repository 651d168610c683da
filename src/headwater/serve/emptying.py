"""Decides whether a release may empty what is served. An empty table is far more often a fault than a wish."""

from headwater.ledger.intent import Build, Rollback
from headwater.ledger.ledger import Ledger
from headwater.ledger.records.releases import Release
from headwater.project.units import ServingUnit, is_source
from headwater.releases.personal import erasures
from headwater.releases.plans import extents
from headwater.releases.step import Step
from headwater.serve import purging


def is_due_to_erasure(ledger: Ledger, step: Step[ServingUnit], release: Release) -> bool:
    """Returns whether an erasure is all that can have taken rows away, or else a person has said that it has."""
    if not _is_erasing(ledger, step):
        return False
    return step.run.allows_empty or _has_nothing_new(ledger, release)


def is_due_to_rollback(ledger: Ledger, release: Release) -> bool:
    """Returns whether a rollback upstream is all that can have taken rows away."""
    return release.follows_rollback and _has_nothing_new(ledger, release)


def ending_of_refusal(ledger: Ledger, step: Step[ServingUnit], release: Release) -> str:
    if _is_erasing(ledger, step):
        advice = "If an erasure is the reason for all of that, run: headwater erase --finish --allow-empty"
    elif release.follows_rollback:
        advice = f"To take wrong documents back meanwhile, run: headwater rollback {step.unit.name} --to RELEASE"
    else:
        return "Nothing was published."
    return f"Nothing was published. {advice}"


def _is_erasing(ledger: Ledger, step: Step[ServingUnit]) -> bool:
    reached = erasures.units_reached(ledger, step.project, step.services.stage, ledger.erasures.not_purged())
    return step.unit.name in reached or bool(purging.stores_behind(ledger, step.project, step.services, step.unit))


def _has_nothing_new(ledger: Ledger, release: Release) -> bool:
    """Returns whether it rests on the same code and the same day as the last publication, and on no later delivery."""
    pairs, seen = [(ledger.releases.newest(release.unit), release)], set[tuple[str, int, int]]()
    for before, now in pairs:
        if isinstance(now.intent, Rollback):
            # A rollback to a later release than the published one brings what was new in that release.
            if before is None or (now.intent.to_release or now.release) > before.release:
                return False
            continue
        if before is None or (before.code_hash, before.day) != (now.code_hash, now.day):
            return False
        if is_source(now.unit) and not _has_loaded_nothing_new(ledger, before, now):
            return False
        pins_before, pins_now = ledger.pins.of_two(now.unit, before.release, now.release)
        for unit, number in pins_now.items():
            move = (unit, pins_before.get(unit, 0), number)
            if move[1] == number or move in seen:
                continue
            seen.add(move)
            if not (pinned := ledger.releases.numbered(unit, number)):
                return False
            pairs.append((ledger.releases.numbered(unit, move[1]), pinned))
    return True


def _has_loaded_nothing_new(ledger: Ledger, before: Release, now: Release) -> bool:
    between = (ledger.releases.numbered(now.unit, each) for each in range(before.release + 1, now.release + 1))
    if any(each is None or isinstance(each.intent, Build) for each in between):  # a mirrored table has no deliveries
        return False
    had, has = (ledger.tasks.result_if_any(each, "fetch", extents.Extent) for each in (before, now))
    if had is None or has is None:
        return False
    return has.withdrawn_numbers.issuperset([*had.withdrawn_numbers, *range(had.through + 1, has.through + 1)])
