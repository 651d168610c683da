"""An edit of a table's declaration must not change the past, so each load notes how the table was declared.

A delivery keeps the `apply` that it was loaded with, and the key by which it replaced rows. In a table with
a history it also keeps its rules, as far as those were looser than today's. All else is read as it is declared today,
so that a mended setting mends old rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from os.path import commonprefix
from typing import Any

import msgspec

from headwater.ingest.merge.event_tables import EventTables
from headwater.ledger.deliveries import Delivery, Load
from headwater.project.declarations.bronze_tables import Apply, SourceTable
from headwater.project.declarations.columns import Column
from headwater.project.spec import digest

_NO_RULES: dict[str, Any] = {
    **dict.fromkeys(("required", "unique", "not_future"), False),
    **dict.fromkeys(("min", "max", "above", "decimals", "prefix", "pattern", "allowed")),
}


@dataclass(frozen=True)
class Rules:
    """What a delivery to a table with a history was held to."""

    fingerprint: str
    """Of all the table's settings when the delivery was last loaded."""
    columns: dict[str, dict[str, Any]]
    """Each column's type, aliases and rules."""
    screen: str | None = None
    max_rejected_share: float = 1


@dataclass(frozen=True)
class Declared:
    apply: Apply
    key: list[str] = field(default_factory=list)
    rules: Rules | None = None
    event_tables: EventTables | None = None
    """Under `changes`, the tables of which this delivery and the earlier ones have had events."""

    def as_json(self) -> str:
        return msgspec.json.encode(self).decode()


def of(table: SourceTable) -> Declared:
    if not table.keep_history:
        return Declared(table.apply, table.key)
    kept = {"type", "aliases", *_NO_RULES}
    columns = {name: each.model_dump(include=kept, exclude_defaults=True) for name, each in table.columns.items()}
    return Declared(table.apply, table.key, Rules(fingerprint(table), columns, table.screen, table.max_rejected_share))


def noted_in(load: Load | None) -> Declared | None:
    return msgspec.json.decode(load.declared, type=Declared) if load and load.declared else None


def fingerprint(table: SourceTable) -> str:
    return digest(table.reading())


def after_loading(table: SourceTable, then: Declared | None) -> Declared:
    """Returns what to note of a delivery that has been loaded, which may not be for the first time."""
    now = of(with_rules_of(table, then))
    if then is None:
        return now
    rules = now.rules and replace(now.rules, fingerprint=fingerprint(table))
    apply = table.apply if "replace_file" in (then.apply, table.apply) else then.apply
    return Declared(apply, earlier_key(table, then), rules)


def apply_of(table: SourceTable, delivery: Delivery, then: Declared | None, source_type: str) -> Apply:
    """Returns what the delivery replaces. Rows that belong to their files cannot stand beside rows that do not."""
    if delivery.scope:
        return "replace" if delivery.scope == "all_rows" else "upsert"
    if delivery.source_cursor and source_type in ("sql", "http"):
        return "upsert"
    if then is None or "replace_file" in (then.apply, table.apply) or not table.key:
        return table.apply
    return then.apply


def earlier_key(table: SourceTable, then: Declared | None) -> list[str]:
    """Returns the key that the delivery was loaded by, less the columns that the table no longer has."""
    return [name for each in then.key if (name := table.name_today(each))] if then else table.key


def with_rules_of(table: SourceTable, then: Declared | None) -> SourceTable:
    """Returns the table with each rule only as strict as it is today and as it was for that delivery."""
    if not table.keep_history or not then or not (rules := then.rules):
        return table
    former = {table.name_today(name): Column.model_validate(each) for name, each in rules.columns.items()}
    columns = {name: _looser(column, former.get(name)) for name, column in table.columns.items()}
    return table.model_copy(
        update={
            "columns": columns,
            "screen": table.screen if table.screen == rules.screen else None,
            "max_rejected_share": max(table.max_rejected_share, rules.max_rejected_share),
        }
    )


def _looser(now: Column, then: Column | None) -> Column:
    rules = dict(_NO_RULES)
    for rule in (
        _NO_RULES if then and (then.is_number, then.type == "text") == (now.is_number, now.type == "text") else ()
    ):
        pair = getattr(now, rule), getattr(then, rule)
        if None not in pair:
            rules[rule] = pair[0] if pair[0] == pair[1] else _looser_rule(rule, pair)
    return now.model_copy(update=rules)


def _looser_rule(rule: str, pair: Sequence[Any]) -> float | datetime | str | list[str]:
    match rule:
        case "max" | "decimals":
            return max(pair)  # type: ignore[no-any-return]
        case "prefix":
            return commonprefix(list[str](pair))  # noqa: RUF071 - these are no paths
        case "pattern":
            return "|".join(f"(?:{each})" for each in pair) if f"(?:{pair[0]})" not in pair[1] else str(pair[1])
        case "allowed":
            return list(dict.fromkeys([*pair[0], *pair[1]]))
    return min(pair)  # type: ignore[no-any-return]
