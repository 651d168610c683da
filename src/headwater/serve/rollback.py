"""A serving DAG's tasks in a rollback. They write no snapshot, and point the roots at earlier ones."""

from dataclasses import asdict

from headwater import orders
from headwater.errors import DataError, OrderError, count
from headwater.orders import Order
from headwater.project.units import ServingUnit
from headwater.releasing import rollback_target
from headwater.serve.control import control_of
from headwater.serve.documents import Draft, held_roots, new_publish_id
from headwater.serve.snapshots import open_snapshots
from headwater.serve.store import Document
from headwater.step import Outcome, Step
from headwater.warehouse import ledger
from headwater.warehouse.engine import Transaction
from headwater.warehouse.ledger import Release


def describe(step: Step[ServingUnit], db: Transaction, order: Order, served: Document | None) -> list[str]:
    """Refuses before a release is opened, which every later run would try to finish."""
    target = orders.target(db, step.unit.name, order.to_release)
    if not (control := control_of(db, target)):
        raise OrderError(f"nothing was served at release {target.release} of {target.unit}.")
    snapshots = open_snapshots(step)
    if gone := [root for root, snapshot in control["snapshots"].items() if not snapshots.head(root, snapshot)]:
        inputs = " and ".join(f"{unit} --to {number}" for unit, number in ledger.pins(db, target).items())
        raise OrderError(
            f"the snapshot of '{gone[0]}' in release {target.release} was deleted after grace_hours. "
            f"To build it again, roll back {inputs}."
        )
    changed = _changed(control["snapshots"], (served or {}).get("snapshots", {}))
    return [f"switches {', '.join(changed) or 'no root'} to the snapshots of {control['publish_id']}"]


def _changed(wanted: dict[str, str], served: dict[str, str]) -> list[str]:
    return sorted(root for root in wanted.keys() | served.keys() if wanted.get(root) != served.get(root))


def _target(db: Transaction, release: Release) -> tuple[Release, Document]:
    target = rollback_target(db, release)
    assert target is not None
    return target, control_of(db, target) or {}


def write_documents(step: Step[ServingUnit]) -> Outcome:
    with step.writing() as (db, release):
        (target, control), base = _target(db, release), ledger.results(db, release)["plan"]
        served = base["control"]["snapshots"] if base["live_publish_id"] else {}
        changed = _changed(control["snapshots"], served)
        draft = Draft(new_publish_id(base["sequence"]), control["snapshots"], changed, held_roots(db, target))
        ledger.finish(db, release, step.task, asdict(draft))
    return Outcome(f"the snapshots of {control['publish_id']} are written already")


def validate_serving(step: Step[ServingUnit]) -> Outcome:
    snapshots = open_snapshots(step)
    with step.writing() as (db, release):
        target, control = _target(db, release)
        counts = ledger.results(db, target)["validate_serving"]
        for root in Draft(**ledger.results(db, release)["write_documents"]).changed:
            if root in control["snapshots"] and not snapshots.is_whole(root, control["snapshots"][root], list(counts)):
                raise DataError(
                    f"the snapshot of '{root}' has lost documents. Roll back to another release, or resume."
                )
        ledger.finish(db, release, step.task, counts)
    return Outcome(f"checked {count(len(control['snapshots']), 'snapshot', 'snapshots')}")
