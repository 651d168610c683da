"""Failed tries, and the incidents that alerts are sent for. The ledger knows when each is over."""

from collections.abc import Mapping, Sequence
from typing import Literal, get_args
from uuid import uuid4

from headwater import clock
from headwater.privacy import messages
from headwater.privacy.marks import Marks
from headwater.privacy.messages import Message
from headwater.warehouse.engine import Statements, insert_row, placeholders

QuotingKind = Literal["failure", "refused", "column", "check", "doubt", "promise", "held", "task"]
"""The kinds of incident whose messages may quote values. Only versions up to 0.3 raised a `promise`."""
PlainKind = Literal["rejects", "late", "broken", "damaged", "leftover", "webhook", "owed", "folder", "outdated"]
Kind = QuotingKind | PlainKind
_WITH_ROWS: tuple[Kind, ...] = ("check", "refused", "damaged")
"""Their messages are kept up to date."""
_ENDED_BY_A_GOOD_RUN: tuple[Kind, Kind] = ("failure", "doubt")
_FROM_0_3 = "this message is from before the upgrade, and may quote personal values. The next run writes it again."


def update(
    db: Statements,
    unit: str,
    kind: Kind,
    found: Mapping[str, Message],
    *,
    scope: str = "",
    resolves_others: bool = True,
    is_sent: bool = False,
) -> list[str]:
    """`found` has a message for each subject that is wrong now. Returns those that were not known to be."""
    known = _in_scope(db, unit, kind, scope)
    for alert_id, subject, message in known:
        if resolves_others and subject not in found:
            sql = "update ledger.alerts set resolved_at = ? where unit = ? and alert_id = ?"
            db.execute(sql, clock.now(), unit, alert_id)
        elif kind in _WITH_ROWS and found.get(subject, message) != message:
            sql = "update ledger.alerts set message = ?, message_parts = ? where unit = ? and alert_id = ?"
            db.execute(sql, *_columns_of(found[subject]).values(), unit, alert_id)
    subjects = {subject for _, subject, _ in known}
    new = [subject for subject in found if subject not in subjects]
    for subject in new:
        row = {"unit": unit, "kind": kind, "scope": scope, "subject": subject, **_columns_of(found[subject])}
        now = clock.now()
        insert_row(db, "ledger.alerts", **row, raised_at=now, sent_at=now if is_sent else None, alert_id=uuid4().hex)
    return new


def _columns_of(message: Message) -> dict[str, str]:
    return {"message": str(message), "message_parts": message.encoded()}


def stored_message(kind: str, text: str, parts: str | None) -> Message:
    return messages.stored(text, parts, _FROM_0_3 if kind in get_args(QuotingKind) else text)


def unresolved(db: Statements, unit: str, kind: Kind) -> list[tuple[str, Message]]:
    """Returns the scope and the message of each."""
    sql = "select scope, message, message_parts from ledger.alerts where unit = ? and kind = ? and resolved_at is null"
    return [(scope, stored_message(kind, *rest)) for scope, *rest in db.rows(f"{sql} order by raised_at", unit, kind)]


def _in_scope(db: Statements, unit: str, kind: Kind, scope: str) -> list[tuple[str, str, Message]]:
    """Returns the id, subject and message of each that is unresolved. A table's task asks for several kinds."""
    these = "unit = ? and scope = ? and resolved_at is null"
    rows = db.recall(
        f"select kind, alert_id, subject, message, message_parts from ledger.alerts where {these}", unit, scope
    )
    return [(alert_id, subject, stored_message(kind, *rest)) for each, alert_id, subject, *rest in rows if each == kind]


def subjects(db: Statements, unit: str, kind: Kind) -> list[str]:
    """Of those that are unresolved."""
    sql = "select subject from ledger.alerts where unit = ? and kind = ? and resolved_at is null order by raised_at"
    return [subject for (subject,) in db.rows(sql, unit, kind)]


def units_with(db: Statements, kinds: Sequence[Kind]) -> list[tuple[str, Kind]]:
    """Each unit that has an unresolved incident of one of these kinds, and the kind."""
    sql = f"select distinct unit, kind from ledger.alerts where resolved_at is null and kind in ({placeholders(kinds)})"
    return [(unit, kind) for unit, kind in db.rows(sql, *kinds)]


def record_failure(db: Statements, unit: str, run_id: str, task: str, message: Message) -> None:
    db.lock(f"{unit} failures")
    [(number,)] = db.rows("select coalesce(max(failure_number), 0) + 1 from ledger.failures where unit = ?", unit)
    row = {"unit": unit, "run_id": run_id, "task": task, **_columns_of(message)}
    insert_row(db, "ledger.failures", **row, failed_at=clock.now(), failure_number=number)


def open_failures(db: Statements, unit: str) -> dict[str, Message]:
    """The newest message of each task that has failed since the unit last ran well."""
    sql = "select task, message, message_parts from ledger.failures where unit = ? and resolved_at is null"
    return {task: stored_message("failure", *rest) for task, *rest in db.rows(f"{sql} order by failure_number", unit)}


def mask_failures(db: Statements, marks: Marks) -> None:
    """The view `metrics.failures` cannot mask a message as it shows it, so the text that it reads is written again."""
    for *key, text, parts in db.rows("select unit, failure_number, message, message_parts from ledger.failures"):
        if (shown := stored_message("failure", text, parts).shown(marks)) != text:
            db.execute("update ledger.failures set message = ? where unit = ? and failure_number = ?", shown, *key)


def has_failures(db: Statements, unit: str) -> bool:
    """Any that `resolve_failures` would end."""
    failures = "select 1 as found from ledger.failures where unit = ? and resolved_at is null"
    alerts = "select 1 from ledger.alerts where unit = ? and kind in (?, ?) and resolved_at is null"
    return bool(db.rows(f"{failures} union all {alerts}", unit, unit, *_ENDED_BY_A_GOOD_RUN))


def resolve_failures(db: Statements, unit: str) -> None:
    db.execute("update ledger.failures set resolved_at = ? where unit = ? and resolved_at is null", clock.now(), unit)
    sql = "update ledger.alerts set resolved_at = ? where unit = ? and kind in (?, ?) and resolved_at is null"
    db.execute(sql, clock.now(), unit, *_ENDED_BY_A_GOOD_RUN)


def resolve_all(db: Statements, unit: str) -> None:
    for table in ("failures", "alerts"):
        sql = f"update ledger.{table} set resolved_at = ? where unit = ? and resolved_at is null"
        db.execute(sql, clock.now(), unit)
