"""Compares the rows of a fetch with those that the stage already has, by their hashes, and keeps what differs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from headwater import clock
from headwater.engines.interface import quote_all
from headwater.ingest.fetchers.fetch import Fetch
from headwater.ingest.fetchers.hashing import only_lines
from headwater.ingest.fetchers.ranges import Ranges
from headwater.ingest.formats.any_file import open_grid
from headwater.ingest.merge.row_hashes import hash_columns
from headwater.ingest.merge.spools import spool_space
from headwater.ingest.merge.standing import key_columns
from headwater.ingest.merge.workbench import Workbench, workbench
from headwater.ingest.stage import staged
from headwater.ingest.stored import Stored, distinct
from headwater.ingest.values.read_table import ROW_HASH, read_table
from headwater.ingest.values.reader import Reading, read_rows
from headwater.ledger.deliveries import Delivery
from headwater.project.declarations.bronze_tables import SourceTable

_MEGABYTES_IN_MEMORY = 160


@dataclass(frozen=True)
class Difference:
    file: Path
    """The rows that are new, and those that share a key with a row that is new or gone."""
    sent_count: int
    removed: Path | None
    """The hashes of the rows that are gone, or that the file brings again."""
    fetched_count: int
    gone_count: int
    """How many rows of bronze the source no longer has."""


@dataclass(frozen=True)
class Coverage:
    """What a fetch has asked for. Only of that can it tell what is gone."""

    is_complete: bool
    """If not, a cursor or a backfill has picked its rows."""
    ranges: Ranges | None = None
    """If it is complete only within these."""
    has_unhashed_rows: bool = False
    """Bronze has rows whose hashes are not known."""


class KeyInOtherRanges(Exception):
    """A changed row shares its key with one that was not fetched, as `a ` does with `a` once it is trimmed."""


def difference(fetch: Fetch, name: str, file: Path, stored: Stored, coverage: Coverage) -> Difference | None:
    """Returns None if the file cannot be read, whole or in part. It is then delivered as it is."""
    table, memory_limit = fetch.source.tables[name], fetch.step.services.profile.warehouse.memory_limit
    with spool_space(_MEGABYTES_IN_MEMORY) as space, workbench(space, memory_limit) as bench:
        try:
            _take_in_keys(fetch, name, file, bench)
            _take_in_known(table, stored, coverage, bench)
            gone_count = _compare(table, stored, coverage, bench)
            if coverage.ranges:
                _require_whole_keys(table, stored, coverage.ranges, bench)
            lines = bench.table("select _line from sent order by 1")[0].combine_chunks()
            changed = only_lines(file, lines) if len(lines) else fetch.write_rows(name, list(table.columns), [])
            with _reading(fetch, name, table, changed) as reading:  # the other rows may have shown how to read a date
                staged.settled_by(reading)
        except staged.UNREADABLE:
            return None
        removed = bench.table(f"select {ROW_HASH} from removed order by 1")
        [(fetched_count,)] = bench.db.rows("select count(*) from fetched")
    pq.write_table(removed, listed := file.with_name(f"{file.stem}_removed"), use_dictionary=False, store_schema=False)
    return Difference(changed, len(lines), listed if len(removed) else None, fetched_count, gone_count)


@contextmanager
def _reading(fetch: Fetch, name: str, table: SourceTable, file: Path) -> Iterator[Reading]:
    table, now = read_table(table, earlier_key=table.key, with_hashes=True), clock.now()
    delivery = Delivery(0, name, name + file.suffix, None, now, now)
    with open_grid(delivery.path, file, table, lambda _: 2**30) as (inner, grid):
        yield read_rows(table, delivery, grid, None, name=inner, source_type=fetch.source.type)


def _take_in_keys(fetch: Fetch, name: str, file: Path, bench: Workbench) -> None:
    """Fills the table `fetched` with each row's hash, line and key. A key is compared as bronze would have it."""
    table = fetch.source.tables[name]
    read = table.key or list(table.columns)
    settings = {"columns": {each: table.columns[each] for each in read}, "deleted_when": None, "skip_empty_rows": False}
    with _reading(fetch, name, table.model_copy(update=settings), file) as reading:
        batches = [each.select(list({ROW_HASH, "_line", *table.key})) for each in reading.batches]
    bench.fill("fetched", {ROW_HASH: "integer", "_line": "integer"} | key_columns(table), batches)


def _take_in_known(table: SourceTable, stored: Stored, coverage: Coverage, bench: Workbench) -> None:
    """Fills the table `known` with the rows that the fetch would have had if nothing had changed."""
    columns = hash_columns(table)
    among = None if coverage.is_complete else distinct(key_columns(table), "fetched")
    where = coverage.ranges.condition() if coverage.ranges else "1 = 1"
    bench.fill("known", columns, stored.read(bench, stored.hashes, columns, where=where, among=among))


def _compare(table: SourceTable, stored: Stored, coverage: Coverage, bench: Workbench) -> int:
    """Fills the tables `sent` and `removed`. Returns how many rows of bronze are gone from the source."""
    db, key = bench.db, quote_all(key_columns(table))
    db.execute(f"create table removed as from known anti join fetched using ({ROW_HASH})")
    if coverage.is_complete and table.may_take_rejects_later:
        places = {"delivery": "integer", "line": "integer"}
        bench.fill("rejected", places, stored.read(bench, stored.rejects, places))
        db.execute("insert into removed from known semi join rejected on delivery = _at_delivery and line = _at_line")
    standing = f"(from known anti join removed using ({ROW_HASH}))"
    db.execute(f"create table sent as from fetched anti join {standing} using ({ROW_HASH})")
    if not table.key:
        return max(0, int(db.rows("select (select count(*) from removed) - count(*) from sent")[0][0]))

    gone_count = _find_gone(table, stored, coverage, bench) if coverage.is_complete else 0
    if gone_count and table.apply != "replace":  # until the table says what to do, its rows stay
        db.execute(f"create or replace table removed as from removed anti join gone using ({key})")
    # The rows of one key are judged together.
    touched = f"(select {key} from sent union select {key} from removed)"
    db.execute(f"create or replace table sent as from sent union from fetched semi join {touched} using ({key})")
    db.execute(f"create or replace table removed as from removed union from known semi join sent using ({ROW_HASH})")
    return gone_count


def _require_whole_keys(table: SourceTable, stored: Stored, ranges: Ranges, bench: Workbench) -> None:
    key = key_columns(table)
    touched = distinct(key, f"(select {quote_all(key)} from sent union select {quote_all(key)} from removed)")
    if stored.read(bench, stored.hashes, key, where=f"not {ranges.condition()}", among=touched).row_count:
        raise KeyInOtherRanges


def _find_gone(table: SourceTable, stored: Stored, coverage: Coverage, bench: Workbench) -> int:
    """Fills the table `gone` with the keys that bronze has and the source has not. Returns how many there are."""
    key = key_columns(table)
    lacking = f"(from removed anti join fetched using ({quote_all(key)}))"
    if not coverage.has_unhashed_rows and not bench.db.rows(f"select 1 from {lacking} limit 1"):
        return 0
    among = None if coverage.has_unhashed_rows else distinct(key, lacking)
    bench.fill("in_bronze", key, stored.read(bench, stored.rows, key, among=among))
    return bench.db.execute(f"create table gone as from in_bronze anti join fetched using ({quote_all(key)})")
