"""Stores the rows of a build in part, in the place of the stored rows that they were built for."""

from collections.abc import Collection
from dataclasses import replace

from headwater.warehouse import tables
from headwater.warehouse.engine import Filled, Transaction, quote, quote_all, quote_table
from headwater.warehouse.tables import Condition, TableState, Target


def store_replacement(
    db: Transaction,
    target: Target,
    old: Filled,
    new: Filled,
    near: Condition,
    noisy: Collection[str],
    *,
    is_by_key: bool,
) -> TableState:
    """`old` is a copy of some stored rows, which are all `near`. No other stored row has a key that `new` has.

    The two scratch tables are compared with each other, so the stored table is read only to close rows. Unless that
    `is_by_key`, being near narrows it enough.
    """
    assert target.before is not None
    state = tables.unchanged(target.before, target)
    stored, olds, news = (
        quote_table(state.stored_as),
        f"{quote_table(old.table)} as o",
        f"{quote_table(new.table)} as n",
    )
    same_key = " and ".join(f"o.{quote(name)} = n.{quote(name)}" for name in target.key)
    differences = [
        tables.differs(f"o.{quote(name)}", f"n.{quote(name)}", is_noisy=kind == "double" and name in noisy)
        for name, kind in target.columns.items()
        if name not in target.key
    ]
    is_changed, first = " or ".join(differences) or "1 = 0", quote(target.key[0])
    paired, changed = 0, 0
    if old.rows and new.rows:
        counts = f"count(*), count(case when {is_changed} then 1 end)"
        [(paired, changed)] = db.rows(f"select {counts} from {olds} inner join {news} on {same_key}")
    added, removed = new.rows - paired, old.rows - paired

    if changed or removed:
        keys = ", ".join(f"o.{quote(name)}" for name in target.key)
        closing = f"select {keys} from {olds} left join {news} on {same_key} where n.{first} is null or {is_changed}"
        is_closing = " and ".join(f"{stored}.{quote(name)} = c.{quote(name)}" for name in target.key)
        with db.looking_up([old.table, new.table], state.rows if is_by_key else 0):
            db.execute(
                f"update {stored} set _closed = {target.release} from ({closing}) as c "
                f"where _closed is null and {near(stored)} and {is_closing}"
            )
    if added or changed:
        values = ", ".join(f"n.{quote(name)}" for name in target.columns)
        db.execute(
            f"insert into {stored} ({quote_all(target.columns)}, _added) select {values}, {target.release} "
            f"from {news} left join {olds} on {same_key} where o.{first} is null or {is_changed}"
        )
    return tables.after_change(db, replace(state, rows=state.rows + added - removed), added, changed, removed)
