"""A table's quarantine, as a load's deliveries add rows to it and release others."""

from collections.abc import Sequence

from headwater.engines.interface import quote, quote_all
from headwater.ingest.formats.changes.debezium import UNAVAILABLE
from headwater.ingest.merge.clashes import TAKEN, unique_sets
from headwater.ingest.merge.ordering import positions_of_values
from headwater.ingest.merge.spools import Spool
from headwater.ingest.merge.standing import Rows, StandingRows, key_columns
from headwater.ingest.merge.workbench import Workbench
from headwater.ingest.stored import Stored, distinct
from headwater.ingest.values.change_marks import may_be_unavailable
from headwater.ingest.values.positions import JUST_AFTER, UNKNOWN_DELETION
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import MAX_KEY_LENGTH, Apply, SourceTable
from headwater.sql.types import Columns

QUARANTINE_COLUMNS: Columns = {
    "file": "text",
    "line": "integer",
    "reason": "text",
    "row_values": "text",
    "row_key": "text",
    "delivery": "integer",
    "is_update": "boolean",
    "first_delivery": "integer",
}
"""`is_update` says that bronze still has an older version of the row. It has been rejected since `first_delivery`."""
_POSITION: Columns = {"position": "text"}
QUARANTINE_KEY = ("delivery", "line", "row_key")


def quarantine_columns(table: SourceTable) -> Columns:
    return QUARANTINE_COLUMNS | (_POSITION if table.has_order else {})


def row_key_of(key: Sequence[str]) -> str:
    """Returns DuckDB's SQL for a text that is readable, and yet the same for no two keys.

    An emoji counts twice on SQL Server.
    """
    parts = [f"coalesce({quote(name)}::text, '')" for name in key] or ["''"]
    joined = " || ' ' || ".join(rf"replace({each}, ' ', '\ ')" if parts[1:] else each for each in parts)
    limit = MAX_KEY_LENGTH // 2
    return f"if(length({joined}) > {limit}, left({joined}, {limit - 32}) || md5({joined}), {joined})"


class Quarantine:
    """In the bench's table `rejected`, a row's `_last` is the last delivery that brought it."""

    def __init__(self, bench: Workbench, table: SourceTable, source_type: str, stored: Stored) -> None:
        self._bench, self._table, self._stored = bench, table, stored
        self._is_fetched = source_type != "files"
        self._gets_every_row = source_type in ("sql", "http") and not table.cursor
        self._read: list[Delivery] = []
        self._is_empty = True
        """It has never had a row, so it has no table yet."""
        self.new_keys: str | None = None
        """The bench's table with the keys of this load's rejects, if there are any."""

    def start_from_stored(self, *, before: int) -> None:
        """Copies the stored rejects of the deliveries before that one. The others are read again."""
        if not (state := self._stored.rejects) or not state.rows:
            return
        self._create()
        rejects = self._stored.read(self._bench, state, state.columns, where=f"delivery < {before}")
        if rejects.row_count:
            with self._bench.scanning(rejects, list(state.columns)):
                self._bench.db.execute("insert into rejected by name select *, delivery as _last from scanned")

    def add(self, delivery: Delivery, apply: Apply, rejects: Rows, *, releases_gone: bool) -> None:
        """A fetch that overlaps the last one brings the same rejects again, and those are no news.

        If it `releases_gone`, the bench's table `gone` names the rows that their source no longer has as they were.
        """
        self._read.append(delivery)
        is_repeated = self._is_fetched and apply == "upsert" and bool(self._table.key)
        has_rejects = self._set_aside(delivery, rejects)
        if self._is_empty:
            return
        db, new = self._bench.db, "new_rejects"
        if not self._is_fetched:
            last = f"select max(delivery) from rejected where file = {db.literal(delivery.path)}"
            self._carry_on(f"delivery = ({last})", deletes=False)
        if releases_gone:
            self._carry_on("(delivery, line) in (select _at_delivery, _at_line from gone)", deletes=True)
        if apply == "replace":
            self._carry_on("true", deletes=True)
        if unique_sets(self._table):  # it may have been read before
            db.execute("delete from rejected where delivery = ?", delivery.delivery)
        if is_repeated and self._gets_every_row and not delivery.scope:
            db.execute("delete from rejected where row_values not in (select row_values from new_rejects)")
        if not has_rejects:
            return
        if self._table.unpivot:
            new = f"(select distinct on (line, row_key) * from {new})"
        if is_repeated:
            is_known = "(row_values, reason) in (select row_values, reason from new_rejects)"
            db.execute(f"update rejected set _last = ? where {is_known}", delivery.delivery)
            new += " anti join rejected using (row_values, reason)"
        db.execute(f"insert into rejected select * from {new}; delete from new_rejects")

    def _carry_on(self, replaced: str, *, deletes: bool) -> None:
        """A new reject that only repeats one of those that it replaces has been rejected for as long as that."""
        self._bench.db.execute(
            "update new_rejects set first_delivery = least(first_delivery, since) from ("
            f"select row_values as known, min(first_delivery) as since from rejected where {replaced} group by all"
            ") where row_values = known"
        )
        if deletes:
            self._bench.db.execute(f"delete from rejected where {replaced}")

    def blocked(self) -> set[int]:
        """Returns the deliveries with rows whose unique value another row had."""
        sql = "select distinct delivery from rejected where starts_with(reason, ?)"
        return set() if self._is_empty else {number for (number,) in self._bench.db.rows(sql, TAKEN)}

    def finish(self, standing: StandingRows, *, has_positions: bool) -> Spool:
        """Returns the whole new quarantine. A reject leaves with what it came in, or when its key changes later."""
        if self._is_empty:
            return Spool(self._bench.space)
        has_met_other_rows = self._stored.rows or self._read[1:] or has_positions
        if self._table.key and has_met_other_rows and self._bench.db.rows("select 1 from rejected limit 1"):
            self._compare_with_rows(standing, has_positions=has_positions)
        if not self._is_fetched:
            self._release_with_their_files()
        listed = quote_all(quarantine_columns(self._table))
        return self._bench.spooled(
            f"select {listed} from (select * replace (is_update is true as is_update) from rejected)"
        )

    def _release_with_their_files(self) -> None:
        """A file that comes again may be the next batch under the same name, so a rejected update stays."""
        is_last = (
            "not exists (from rejected as r where r.row_key = rejected.row_key and r.delivery > rejected.delivery)"
        )
        stays = f"is_update is true and {is_last}" if self._table.apply == "upsert" else "false"
        self._bench.db.execute(
            "delete from rejected using (select unnest(?::text[]) as file, unnest(?::bigint[]) as delivery) as d "
            f"where rejected.file = d.file and rejected.delivery < d.delivery and not ({stays})",
            [each.path for each in self._read],
            [each.delivery for each in self._read],
        )

    def _place_those_without_order(self) -> None:
        """A reject whose order cannot be read counts as newer than all that its key had had when it came.

        If a deletion comes before its row, it counts as newer than the first that follows.
        """
        self._bench.db.execute(f"""
            update rejected set position = coalesce((
                select max(_position) || '{JUST_AFTER}' from (
                    select {self._row_key} as row_key, _position, _step,
                        _step = min(_step) over (partition by {quote_all(self._table.key)}) as _is_first
                    from events
                ) as e
                where e.row_key = rejected.row_key
                    and (_step <= _last or (_is_first and position = '{UNKNOWN_DELETION}'))
            ), position)
            where position is null or position = '{UNKNOWN_DELETION}'
        """)

    def _mark_those_with_missed_values(self) -> None:
        """Debezium leaves a large value out of later events, so one that only a reject has brought is never loaded."""
        db, placeholders = self._bench.db, f"""('{UNAVAILABLE}', '"{UNAVAILABLE}"')"""
        for name, position in positions_of_values(self._table).items():
            if may_be_unavailable(self._table, name):
                value = f"(row_values ->> {db.literal('/' + name.replace('~', '~0').replace('/', '~1'))})"
                db.execute(f"""
                    update rejected set _has_missed_value = true
                    from (
                        select {self._row_key} as _key, {quote(name)} as _value, {position} as _at
                        from states where not _is_deleted
                    )
                    where row_key = _key and position > coalesce(_at, '') and {value} not in {placeholders}
                        and {value} is distinct from _value
                """)

    def _compare_with_rows(self, standing: StandingRows, *, has_positions: bool) -> None:
        """Releases each reject that has a newer row or deletion, and marks each that has an older row."""
        key, db = key_columns(self._table), self._bench.db
        columns = key | {"_file": "text", "_delivery": "integer", "_is_deleted": "boolean"}
        changes = Spool(self._bench.space, standing.changes(distinct(key, self.new_keys) if self.new_keys else None))
        if not changes.row_count:
            return
        if has_positions and db.rows("select 1 from rejected where coalesce(position, '') = '' limit 1"):
            self._place_those_without_order()
        if has_positions:
            self._mark_those_with_missed_values()
        positions = f"left join (select {quote_all(key)}, _position from states) using ({quote_all(key)})"
        position = "_position" if has_positions else "null::text"
        with self._bench.scanning(changes, list(columns)):
            db.execute(f"""
                create table last_changes as
                select row_key, max(_delivery) as _delivery, any_value({position}) as _position,
                    arg_max(if(_is_deleted, null, _file), (_delivery, not _is_deleted)) as _file,
                    arg_max(_is_deleted, (_delivery, not _is_deleted)) as _is_deleted
                from (select *, {self._row_key} as row_key from scanned {positions if has_positions else ""})
                semi join rejected using (row_key) group by row_key
            """)
        of_row = "rejected.row_key = c.row_key"
        db.execute(
            f"delete from rejected using last_changes as c where {of_row} "
            "and _last < c._delivery and coalesce(position <= c._position, true) and _has_missed_value is not true"
        )
        is_newer = "if(position <> c._position, position > c._position, c._delivery < _last)"
        is_same_row = "rejected.file = c._file" if self._table.apply == "replace_file" else "true"
        db.execute(
            f"update rejected set is_update = not c._is_deleted and {is_same_row} "
            f"and ({is_newer} or _has_missed_value is true) from last_changes as c where {of_row}"
        )

    def _create(self) -> None:
        if self._is_empty:
            for name in ("main.rejected", "main.new_rejects"):
                self._bench.db.create_table(
                    name, QUARANTINE_COLUMNS | _POSITION | {"_last": "integer", "_has_missed_value": "boolean"}
                )
        self._is_empty = False

    def _set_aside(self, delivery: Delivery, rejects: Rows) -> bool:
        """Returns whether there were any."""
        has_any, position = False, ["_position"] if self._table.has_order else []
        marks = [*position, *["_is_deleted"] * self._table.has_deletions]
        # A deletion that lacks its key is of some stored row, and nothing can show which.
        lacks_key = " or ".join(f"{quote(name)} is null" for name in self._table.key)
        is_update = f"_is_deleted and ({lacks_key})" if self._table.has_deletions else "false"
        for batch in rejects:
            self._create()
            with self._bench.scanning([batch], [*self._table.key, "_line", "_reason", "_values", *marks]):
                listed = f"$1, _line, _reason, _values, {self._row_key}, $2, {is_update}, $2, "
                listed += f"{quote_all(position) or 'null'}, $2, null"
                self._bench.db.execute(
                    f"insert into new_rejects select {listed} from scanned", delivery.path, delivery.delivery
                )
            if self._table.key and self._stored.rows:
                (self._bench.append if self.new_keys else self._bench.fill)(
                    "rejected_keys", key_columns(self._table), [batch]
                )
                self.new_keys = "rejected_keys"
            has_any = True
        return has_any

    @property
    def _row_key(self) -> str:
        return row_key_of(self._table.key)
