"""Failed tries, and the incidents that alerts are sent for. The ledger knows when each is over."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, get_args
from uuid import uuid4

from headwater import clock
from headwater.engines.interface import placeholders
from headwater.ledger.statements import Records
from headwater.privacy import messages
from headwater.privacy.marks import Marks
from headwater.privacy.messages import Message

QuotingKind = Literal["failure", "refused", "column", "check", "doubt", "promise", "held", "task"]
"""The kinds of incident whose messages may quote values. Only versions up to 0.3 raised a `promise`."""
PlainKind = Literal["rejects", "late", "broken", "damaged", "leftover", "webhook", "owed", "folder", "outdated"]
Kind = QuotingKind | PlainKind
KINDS: tuple[Kind, ...] = (*get_args(QuotingKind), *get_args(PlainKind))
_WITH_ROWS: tuple[Kind, ...] = ("check", "refused", "damaged")
"""Their messages are kept up to date."""
_ENDED_BY_A_GOOD_RUN: tuple[Kind, Kind] = ("failure", "doubt")
_FROM_0_3 = "this message is from before the upgrade, and may quote personal values. The next run writes it again."


def _columns_of(message: Message) -> dict[str, str]:
    return {"message": str(message), "message_parts": message.encoded()}


def _stored_message(kind: str, text: str, parts: str | None) -> Message:
    return messages.stored(text, parts, _FROM_0_3 if kind in get_args(QuotingKind) else text)


class Incident(NamedTuple):
    unit: str
    alert_id: str
    kind: Kind
    scope: str
    subject: str
    message: Message


class Failure(NamedTuple):
    unit: str
    failure_number: int
    run_id: str
    task: str
    failed_at: datetime
    resolved_at: datetime | None
    message: Message


class Incidents(Records):
    def update(
        self,
        unit: str,
        kind: Kind,
        found: Mapping[str, Message],
        *,
        scope: str = "",
        resolves_others: bool = True,
        is_sent: bool = False,
    ) -> list[str]:
        """`found` has a message for each subject that is wrong now. Returns those that were not known to be."""
        # A table's task asks for several kinds, so they are read together.
        known = [
            each
            for each in self._select("unit = ? and scope = ? and resolved_at is null", unit, scope)
            if each.kind == kind
        ]
        for each in known:
            if resolves_others and each.subject not in found:
                self._update(each, {"resolved_at": clock.now()})
            elif kind in _WITH_ROWS and found.get(each.subject, each.message) != each.message:
                self._update(each, _columns_of(found[each.subject]))
        subjects = {each.subject for each in known}
        new = [subject for subject in found if subject not in subjects]
        for subject in new:
            row = {"unit": unit, "kind": kind, "scope": scope, "subject": subject, **_columns_of(found[subject])}
            now = clock.now()
            self._sql.insert(
                "alerts", {**row, "raised_at": now, "sent_at": now if is_sent else None, "alert_id": uuid4().hex}
            )
        return new

    def unresolved(self, unit: str, kind: Kind) -> list[tuple[str, Message]]:
        """Returns the scope and the message of each."""
        return [(each.scope, each.message) for each in self._unresolved(unit, kind)]

    def subjects(self, unit: str, kind: Kind) -> list[str]:
        """Returns the subject of each that is unresolved."""
        return [each.subject for each in self._unresolved(unit, kind)]

    def of_kind(self, kind: Kind) -> list[Incident]:
        """Returns the unresolved ones of all units."""
        return self._select("kind = ? and resolved_at is null", kind)

    def units_with(self, kinds: Sequence[Kind]) -> list[tuple[str, Kind]]:
        """Returns each unit that has an unresolved incident of one of these kinds, and the kind."""
        these = f"resolved_at is null and kind in ({placeholders(kinds)})"
        return self._sql.rows(f"select distinct unit, kind from ledger.alerts where {these}", *kinds)

    def unsent(self) -> list[Incident]:
        return self._select("sent_at is null")

    def mark_sent(self, incident: Incident) -> None:
        self._update(incident, {"sent_at": clock.now()})

    def rewrite_messages(self, unit: str, rewrite: Callable[[Message], Message]) -> None:
        for each in self._select("unit = ?", unit):
            self._update(each, _columns_of(rewrite(each.message)))

    def resolve_all(self, unit: str) -> None:
        """Resolves the unit's failures too."""
        for table in ("failures", "alerts"):
            self._sql.update(table, {"resolved_at": clock.now()}, "unit = ? and resolved_at is null", unit)

    def forget_resolved(self, unit: str) -> None:
        self._sql.delete("alerts", "unit = ? and resolved_at is not null", unit)

    def prune(self, unit: str, before: datetime) -> None:
        """Deletes the incidents and the failures that were resolved before that time."""
        for table in ("failures", "alerts"):
            self._sql.delete(table, "unit = ? and resolved_at < ?", unit, before)

    def _unresolved(self, unit: str, kind: Kind) -> list[Incident]:
        return self._select("unit = ? and kind = ? and resolved_at is null", unit, kind)

    def _select(self, condition: str, *values: object) -> list[Incident]:
        sql = (
            f"select unit, alert_id, kind, scope, subject, message, message_parts from ledger.alerts where {condition}"
        )
        return [
            Incident(unit, alert_id, kind, scope, subject, _stored_message(kind, *message))
            for unit, alert_id, kind, scope, subject, *message in self._sql.recall(
                ["alerts"], f"{sql} order by raised_at", *values
            )
        ]

    def _update(self, incident: Incident, changes: Mapping[str, object]) -> None:
        self._sql.update("alerts", changes, "unit = ? and alert_id = ?", incident.unit, incident.alert_id)


class Failures(Records):
    def record(self, unit: str, run_id: str, task: str, message: Message) -> None:
        self._sql.lock(f"{unit} failures")
        number = self._sql.value(
            "select coalesce(max(failure_number), 0) + 1 from ledger.failures where unit = ?", unit
        )
        row = {"unit": unit, "run_id": run_id, "task": task, **_columns_of(message)}
        self._sql.insert("failures", {**row, "failed_at": clock.now(), "failure_number": number})

    def unresolved(self, unit: str) -> dict[str, Message]:
        """Returns the newest message of each task that has failed since the unit last ran well."""
        found = self._select("ledger.failures where unit = ? and resolved_at is null order by failure_number", unit)
        return {each.task: each.message for each in found}

    def latest(self, limit: int) -> list[Failure]:
        numbered = "select f.*, row_number() over (order by failed_at desc) as place from ledger.failures as f"
        return self._select(f"({numbered}) as t where place <= ? order by place", limit)

    def any_to_resolve(self, unit: str) -> bool:
        failures = "select 1 as found from ledger.failures where unit = ? and resolved_at is null"
        alerts = "select 1 from ledger.alerts where unit = ? and kind in (?, ?) and resolved_at is null"
        return bool(self._sql.rows(f"{failures} union all {alerts}", unit, unit, *_ENDED_BY_A_GOOD_RUN))

    def resolve(self, unit: str) -> None:
        """Resolves the unit's failures, and the incidents that a good run ends."""
        resolved, is_open = {"resolved_at": clock.now()}, "unit = ? and resolved_at is null"
        self._sql.update("failures", resolved, is_open, unit)
        self._sql.update("alerts", resolved, f"{is_open} and kind in (?, ?)", unit, *_ENDED_BY_A_GOOD_RUN)

    def mask(self, marks: Marks) -> None:
        """The view `metrics.failures` cannot mask a message as it shows it, so the text that it reads is rewritten."""
        for *key, text, parts in self._sql.rows(
            "select unit, failure_number, message, message_parts from ledger.failures"
        ):
            if (shown := _stored_message("failure", text, parts).shown(marks)) != text:
                self._sql.update("failures", {"message": shown}, "unit = ? and failure_number = ?", *key)

    def rewrite_messages(self, unit: str, rewrite: Callable[[Message], Message]) -> None:
        for each in self._select("ledger.failures where unit = ?", unit):
            changes = _columns_of(rewrite(each.message))
            self._sql.update("failures", changes, "unit = ? and failure_number = ?", unit, each.failure_number)

    def _select(self, source: str, *values: object) -> list[Failure]:
        sql = f"select unit, failure_number, run_id, task, failed_at, resolved_at, message, message_parts from {source}"
        return [
            Failure._make([*row, _stored_message("failure", text, parts)])
            for *row, text, parts in self._sql.rows(sql, *values)
        ]
