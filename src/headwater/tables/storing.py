"""Stores new rows in a row-versioned table. Only the rows that differ are closed or added."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from uuid import uuid4

from headwater.engines.interface import Filled, Transaction, quote, quote_all, quote_table
from headwater.sql.query import Relation, whole
from headwater.tables import reach, versions
from headwater.tables.pairing import CHANGE, NEW, Pairing, old, same_key
from headwater.tables.reach import Reach
from headwater.tables.versions import Condition, TableState, Target, every_row

_UNNOTICED_ROWS, _UNNOTICED_SHARE = 1000, 0.1
"""A change within either of these leaves the planner's statistics good enough."""


@dataclass(frozen=True)
class Replaced:
    """The stored rows whose place new rows take. No other stored row has the key of a new one."""

    select: str
    near: Condition = every_row
    """They all meet this condition, by which an engine can pass over most other rows."""
    is_scattered: bool = True
    """Being `near` does not narrow them down, so a server should look them up by their keys."""
    is_empty: bool = False
    """There are known to be none, as on a new day, so nothing needs comparing."""


def store_difference(
    db: Transaction,
    target: Target,
    new: Filled,
    replaced: Replaced | None = None,
    *,
    ignored: Collection[str] = (),
    noisy: Collection[str] = (),
    long_texts: Collection[str] = (),
) -> TableState:
    """Gives the open release the `new` rows, in the place of all stored rows or of the `replaced` ones.

    `long_texts` are compared by their hashes, so that no join has to hold them. Only DuckDB can do that.
    """
    if not target.before or target.is_new:
        return _store_anew(db, target, new)
    state = versions.unchanged(target.before, target)
    stored = Relation(target.columns, replaced.select if replaced else target.before.select())
    sides = (_with_hashes(each, long_texts) for each in (stored, whole(new.table, target.columns)))
    pairing = Pairing(next(sides), next(sides), target.key, noisy, ignored)
    if db.keeps_changes_apart:
        state = _keep_changes(db, state, target, pairing)
        state = _writable(db, state, target) if state.changes_in else state
    elif replaced and replaced.is_empty and new.rows:
        state = replace(_writable(db, state, target), changed_in=state.release, added=new.rows)
        db.execute(_insert(state, new.table))
    elif (changes := db.scratch_of(pairing.changed_keys())).rows:
        counts = dict(db.rows(f"select {CHANGE}, count(*) from {quote_table(changes.table)} group by {CHANGE}"))
        state = replace(_writable(db, state, target), changed_in=state.release, **counts)
        _close_rows(db, state, changes.table, replaced or Replaced(stored.select))
        _add_rows(db, state, changes, new)
    # Counting afresh, where that is possible, mends the count of a table that someone has tampered with.
    state = replace(state, rows=state.rows + state.added - state.removed if replaced else new.rows)
    if not state.changes_in:
        _update_statistics(db, state)
    return state


def _writable(db: Transaction, state: TableState, target: Target) -> TableState:
    """A branch copies a borrowed table once it has a row to change in it, and no sooner."""
    if state.stored_as not in db.borrowed_tables:
        return state
    new_name = versions.new_state(db, target).stored_as
    return replace(state, stored_as=db.writable_copy(state.stored_as, state.stored_columns, new_name))


def apply_changes(db: Transaction, state: TableState) -> None:
    """Closes and adds the rows that a build has left in a table of changes."""
    assert state.changes_in is not None

    def is_near(table: str) -> str:
        return " and ".join(state.changed_after(state.release - 1, table)) or every_row(table)

    if not db.commits_several_tables:
        db.send_later(_repeatable_merge(state, is_near))
        return
    _close_rows(db, state, state.changes_in, Replaced("", is_near))
    if state.added or state.changed:
        db.send_later(f"{_insert(state, state.changes_in)} where {CHANGE} <> 'removed'")
    _update_statistics(db, state)


def _repeatable_merge(state: TableState, is_near: Condition) -> str:
    """Returns one statement that closes and adds the rows, and that finds nothing to do when it is run again."""
    changes, number = quote_table(state.changes_in or ""), state.release
    steps = {"close": ("added", state.changed + state.removed), "add": ("removed", state.changed + state.added)}
    source = " union all ".join(
        f"select *, '{step}' as _hw_step from {changes} where {CHANGE} <> '{other}'"
        for step, (other, row_count) in steps.items()
        if row_count
    )
    # Each row of the source meets at most one stored row: the one that it closes, or the one that it has added before.
    meets = f"case when t._added = {number} then 'add' when t._closed is null then 'close' end = c._hw_step"
    stored = f"{is_near('t')} and t._added <= {number}" if state.changed + state.removed else f"t._added = {number}"
    values = ", ".join(f"c.{quote(name)}" for name in state.columns)
    return (
        f"merge into {quote_table(state.stored_as)} as t using ({source}) as c "
        f"on {same_key(state.key, 't', 'c')} and {stored} and {meets} "
        f"when matched and c._hw_step = 'close' then update set _closed = {number} "
        f"when not matched and c._hw_step = 'add' then insert values ({values}, {number}, null)"
    )


def _keep_changes(db: Transaction, state: TableState, target: Target, pairing: Pairing) -> TableState:
    """Leaves the changed keys in a lasting table, each with its new row if it has one, and notes how far they reach."""
    table = f"{versions.stored_prefix(target.name)}_x{uuid4().hex[:5]}"  # no stored table's name has that x
    bounded = {f"_hw_was_{at}": name for at, name in enumerate(reach.bounded_columns(target.columns, target.key))}
    types = {name: target.stored_columns[name] for name in target.columns}
    db.create_table(table, types | {CHANGE: "text"} | {was: types[name] for was, name in bounded.items()})
    values = {name: pairing.latest(name) for name in types}
    outputs = values | {CHANGE: pairing.change} | {was: old(name) for was, name in bounded.items()}
    db.send_later(f"insert into {quote_table(table)} {pairing.select(outputs)}")

    least = "".join(f", min({was}), min({quote(name)})" for was, name in bounded.items())
    if not (found := db.rows(f"select {CHANGE}, count(*){least} from {quote_table(table)} group by {CHANGE}")):
        db.send_later(f"drop table {quote_table(table)}")
        return state
    db.create_key(table, target.key)
    db.update_statistics(table)
    earliest = {
        name: min((value for row in found for value in row[2 + 2 * at : 4 + 2 * at] if value is not None), default=None)
        for at, name in enumerate(bounded.values())
    }
    reaches = reach.with_change(state.reaches, Reach(state.changed_in, state.release, reach.bounds_of(earliest)))
    counts = {change: count for change, count, *_ in found}
    return replace(state, changed_in=state.release, changes_in=table, reaches=reaches, **counts)


def _update_statistics(db: Transaction, state: TableState) -> None:
    if state.added + state.changed + state.removed > max(_UNNOTICED_ROWS, _UNNOTICED_SHARE * state.rows):
        db.update_statistics(state.stored_as)


def store_again(db: Transaction, earlier: TableState, release: int, before: TableState | None) -> TableState:
    """Gives the open release an earlier state of a table, as a difference like any other."""
    target = Target(earlier.name, release, earlier.columns, earlier.key, earlier.fingerprint, before)
    if before and before.version == earlier.version:
        stored = versions.unchanged(before, target)
    else:
        stored = store_difference(db, target, db.scratch_of(earlier.relation()))
    return replace(stored, reads=earlier.reads, code_hash=earlier.code_hash, recorded_origins=earlier.recorded_origins)


def rows_with_keys(before: TableState, key_tables: Sequence[str], near: Condition) -> Replaced:
    """Returns the stored rows whose key is in any of these scratch tables."""
    keys = " union all ".join(f"select {quote_all(before.key)} from {quote_table(each)}" for each in key_tables)
    # DuckDB skips blocks of rows only for a join on one column.
    joins = [before.key[:1], before.key] if before.key[1:] else [before.key]
    has_key = (f"exists (select 1 from ({keys}) as k where {same_key(each, 'k', 's')})" for each in joins)
    return Replaced(f"select * from ({before.select()}) as s where {near('s')} and {' and '.join(has_key)}", near)


def _with_hashes(rows: Relation, long_texts: Collection[str]) -> Relation:
    if not long_texts:
        return rows
    hashes = ", ".join(f"md5_number({quote(name)}) as {quote(name)}" for name in long_texts)
    return Relation(rows.columns, f"select * replace ({hashes}) from ({rows.select})")


def _close_rows(db: Transaction, state: TableState, changes: str, replaced: Replaced) -> None:
    if not (closed := state.changed + state.removed):
        return
    stored = quote_table(state.stored_as)
    is_closed = f"c.{CHANGE} <> 'added' and {same_key(state.key, stored, 'c')}"
    with db.looking_up([changes], state.rows if replaced.is_scattered else 0):
        db.update_rows(
            state.stored_as,
            f"_closed = {state.release}",
            f"_closed is null and {replaced.near(stored)} and {is_closed}",
            joined=f"{quote_table(changes)} as c",
            rows=closed,
        )


def _add_rows(db: Transaction, state: TableState, changes: Filled, new: Filled) -> None:
    differs = f"exists (select 1 from {quote_table(changes.table)} as c where {same_key(state.key, NEW, 'c')})"
    if added := state.added + state.changed:
        db.execute(_insert(state, new.table) if added == new.rows else f"{_insert(state, new.table)} where {differs}")


def _store_anew(db: Transaction, target: Target, new: Filled) -> TableState:
    state = versions.new_state(db, target)
    db.create_table(state.stored_as, target.stored_columns)
    db.send_later(_insert(state, new.table))
    versions.index_new_table(db, state)
    return replace(state, rows=new.rows, added=new.rows)


def _insert(state: TableState, new: str) -> str:
    values = f"{quote_all(state.columns)}, {state.release}, null"
    return f"insert into {quote_table(state.stored_as)} select {values} from {quote_table(new)} as {NEW}"
