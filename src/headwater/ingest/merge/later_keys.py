"""When a key takes in a new column, the rows of earlier deliveries get its value from their own later versions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from headwater.engines.interface import quote, quote_all
from headwater.errors import DataError
from headwater.ingest.merge.standing import Rows
from headwater.ingest.merge.workbench import Workbench
from headwater.ingest.stage import staged
from headwater.ingest.stage.manifests import Stage
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import SourceTable


class LaterKeys:
    def __init__(self, bench: Workbench, stage: Stage, table: SourceTable, deliveries: Sequence[Delivery]) -> None:
        self._bench, self._stage, self._table, self._deliveries = bench, stage, table, deliveries
        self._lookups: dict[tuple[str, ...], str] = {}
        """By earlier key, the bench's table that has today's key for each of its values."""

    def complete(self, earlier_key: list[str], rows: Rows) -> Iterator[pa.RecordBatch]:
        """Raises DataError if a valid row has no later version that shows its key."""
        later = [name for name in self._table.key if name not in earlier_key]
        for batch in rows:
            if any(_is_lacking(batch, name) for name in later):
                batch = self._filled(batch, earlier_key, later) if earlier_key else batch
            for name in (each for each in later if _is_lacking(batch, each)):
                is_fetched = self._stage.unit.source.type != "files" and not self._table.keep_history
                otherwise = f", or start anew: headwater replay {self._stage.unit.name} --full-refresh" * is_fetched
                raise DataError(
                    f"it has rows without {name}, which the key now takes in, and no later version shows their value. "
                    f"Give that column the value that they had, as `when_missing`{otherwise}."
                )
            yield batch

    def _filled(self, batch: pa.RecordBatch, earlier_key: list[str], later: list[str]) -> pa.RecordBatch:
        found = looked_up(self._bench, batch, self._lookup(earlier_key, later), earlier_key, later)
        for name in later:
            values = pc.coalesce(batch[name], found[name])
            batch = batch.set_column(batch.schema.get_field_index(name), name, values)
        return batch

    def _lookup(self, earlier_key: list[str], later: list[str]) -> str:
        """The first delivery that has a value counts, unless it has several for one earlier key."""
        if name := self._lookups.get(tuple(earlier_key)):
            return name
        name = self._lookups[*earlier_key,] = f"later_keys_{len(self._lookups)}"
        types = self._table.types()
        columns = {each: types[each] for each in (*earlier_key, *later, "_delivery")}
        self._bench.db.create_table("main.keys_seen", columns)
        for delivery in (each for each in self._deliveries if each.checksum):
            with (
                suppress(*staged.UNREADABLE),
                staged.open_staged(self._stage, delivery) as file,
                file.rows() as reading,
            ):
                numbered = [
                    each.select([*earlier_key, *later]).append_column(
                        "_delivery", pa.repeat(delivery.delivery, len(each))
                    )
                    for each in reading.batches
                ]
                self._bench.append("keys_seen", columns, numbered)
        earlier, is_whole = quote_all(earlier_key), " and ".join(f"{quote(each)} is not null" for each in later)
        is_first = f"rank() over (partition by {earlier} order by _delivery) = 1"
        first = f"select distinct * from keys_seen where {is_whole} qualify {is_first}"
        self._bench.db.execute(
            f"create table {name} as from ({first}) qualify count(*) over (partition by {earlier}) = 1"
        )
        return name


def looked_up(
    bench: Workbench, rows: pa.RecordBatch, table: str, by: list[str], columns: list[str]
) -> dict[str, pa.Array]:
    """Returns, for each of the rows, these columns of the row in the bench's table that has its values of `by`."""
    with bench.scanning([rows.append_column("_row", pa.arange(0, len(rows)))], [*by, "_row"]):
        found = bench.table(
            f"select {quote_all(columns)} from scanned left join {table} using ({quote_all(by)}) order by _row"
        )
    return {name: found[name].combine_chunks() for name in columns}


def _is_lacking(rows: pa.RecordBatch, name: str) -> bool:
    return bool(rows[name].null_count and pc.and_(rows[name].is_null(), rows["_reason"].is_null()).true_count)
