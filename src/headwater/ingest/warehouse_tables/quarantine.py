"""The quarantine of a mirrored table. Rejects are few, so they are spelled out in this process."""

from collections.abc import Sequence

from headwater.engines.duckdb.engine import DuckDBTransaction
from headwater.engines.embedded import embedded, pull
from headwater.engines.interface import Transaction, quote, quote_all, quote_table, standard_literal
from headwater.ingest.merge.rejects import row_key_of
from headwater.ingest.warehouse_tables.rules import REASON
from headwater.project.declarations.bronze_tables import SourceTable
from headwater.sql.query import Relation, nothing
from headwater.tables.pairing import same_key
from headwater.tables.storing import store_difference
from headwater.tables.versions import TableState, Target, unchanged

MOST_REJECTS = 100_000


def store_rejects(
    db: Transaction, table: SourceTable, target: Target, rejects: Relation | None, read_in_part: Sequence[str]
) -> TableState:
    """`rejects` also has the column `_hw_is_update`.

    If only some rows were read, they are in the tables `read_in_part`, and the rejects of all other keys stay.
    """
    before = None if target.is_new else target.before
    if before and not before.rows and not rejects:
        return unchanged(before, target)
    with embedded() as here:
        _copy(db, before.relation() if before and before.rows else None, here, "stored", nothing(target.columns))
        no_rejects = nothing(table.types() | {REASON: "text", "_hw_is_update": "integer"})
        _copy(db, rejects, here, "rejects", no_rejects)
        values = ", ".join(f"{standard_literal(name)}, cast({quote(name)} as text)" for name in table.columns)
        has_key = " and ".join(f"{quote(name)} is not null" for name in table.key)
        here.execute(f"""
            create table fresh as select
                {REASON} as reason, cast(json_object({values}) as text) as row_values,
                {row_key_of(table.key)} as row_key, _hw_is_update = 1 as is_update,
                {has_key} as has_key
            from rejects
        """)
        is_same = "s.row_key = f.row_key and (f.has_key or s.row_values = f.row_values)"
        here.execute(f"create table untouched as select * from stored as s anti join fresh as f on {is_same}")
        if read_in_part and before and before.rows:
            _release_those_read(db, here, table, read_in_part)
        rows = f"""
            select
                {standard_literal(table.table)}, row_number() over (partition by row_key order by row_values, reason),
                reason, row_values, row_key, coalesce(since, {target.release}), is_update,
                coalesce(since, {target.release})
            from (from fresh {"union all by name from untouched" if read_in_part else ""})
            left join (select reason, row_values, min(delivery) as since from stored group by all)
                using (reason, row_values)
        """
        new = db.scratch_with(target.columns, here.arrow(Relation(target.columns, rows)).read_all().to_batches())
    return store_difference(db, target, new)


def _copy(db: Transaction, rows: Relation | None, here: DuckDBTransaction, name: str, otherwise: Relation) -> None:
    if rows:
        pull(db, rows, here, f"main.{name}")
    else:
        here.create_table(f"main.{name}", otherwise.columns)


def _release_those_read(db: Transaction, here: DuckDBTransaction, table: SourceTable, read: Sequence[str]) -> None:
    """Takes out the earlier rejects whose keys have come again, as a valid row or as a deletion."""
    key = {name: table.columns[name].type for name in table.key}
    values = ", ".join(
        f"cast(cast(row_values as map(text, text))[{standard_literal(name)}] as {kind.replace('integer', 'bigint')})"
        for name, kind in key.items()
    )
    columns = {"_hw_row_key": "text"} | key
    select = f"select row_key, {values} from (select row_key, cast(row_values as json) as row_values from untouched)"
    earlier = db.scratch_with(columns, here.arrow(Relation(columns, select)).read_all().to_batches())
    keys = " union all ".join(f"select {quote_all(key)} from {quote_table(each)}" for each in read)
    is_read = f"exists (select 1 from ({keys}) as r where {same_key(key, 'r', 'e')})"
    found = db.rows(f"select _hw_row_key from {quote_table(earlier.table)} as e where {is_read}")
    here.execute("delete from untouched where row_key in (select unnest(cast(? as text[])))", [key for (key,) in found])
