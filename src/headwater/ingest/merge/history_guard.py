"""Refuses an edit of a table with `keep_history` under which its deliveries would no longer give their versions."""

from headwater.errors import count
from headwater.ingest.merge import declarations
from headwater.ingest.merge.declarations import Declared
from headwater.ingest.values.headers import plain
from headwater.ingest.values.reader import Reading
from headwater.ledger.deliveries import Load
from headwater.project.declarations.bronze_tables import SourceTable

TO_GIVE_UP = "To give up that part of the history, release the edit once without `keep_history`."


def is_edited(table: SourceTable, then: Declared | None) -> bool:
    """Returns whether the delivery is part of a history, and was last loaded under another declaration."""
    return bool(
        table.keep_history and then and then.rules and then.rules.fingerprint != declarations.fingerprint(table)
    )


def lost_column(table: SourceTable, then: Declared, reading: Reading) -> str | None:
    """Returns the advice, if a column seems to have been renamed so that its earlier values are no longer read."""
    assert then.rules is not None
    unread = set(map(plain, reading.undeclared))
    known = {table.name_today(each) for each in then.rules.columns}
    for former, settings in then.rules.columns.items():
        spelling = next((each for each in (former, *settings.get("aliases", ())) if plain(each) in unread), None)
        today = table.name_today(former)
        new = [name for name in table.columns if name not in known and table.columns[name].type == settings["type"]]
        empty = [name for name in ([today] if today else new) if name in reading.lacking]
        if spelling and empty:
            otherwise = "" if today else f" If they are two columns, remove '{former}' in a release of its own."
            return (
                f"its column '{spelling}' would no longer be read. If that is now '{empty[0]}', give that column "
                f"`aliases: [{spelling}]`.{otherwise}"
            )
    return None


def lost_rows(last: Load, invalid_count: int, commonest_reason: str) -> str:
    rows = count(invalid_count - last.invalid_count, "row", "rows")
    return (
        f"{rows} that it loaded would be rejected, most often because {commonest_reason}. Keep the declaration, and "
        f"make the change in a model. {TO_GIVE_UP}"
    )
