"""Where a value is besides the rows that are erased, and what no erasure can reach."""

import html
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from sqlglot import exp

from headwater.engines.interface import Transaction
from headwater.erasure.requests import Request
from headwater.erasure.staged_rows import StagedRows
from headwater.errors import count, first_few
from headwater.ingest import delivery_log
from headwater.ingest.files import inbox
from headwater.ingest.personal.file_search import has_block_that
from headwater.ingest.stage.manifests import object_of, open_stage
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.project.loading import Project
from headwater.project.units import DbtUnit, ServingUnit
from headwater.running.ledger_access import open_current_ledger
from headwater.sql.query import Query
from headwater.stores.profile import Services
from headwater.tables.versions import TableState


def _bronze_with_column(db: WarehouseTransaction, request: Request) -> TableState | None:
    """Returns the request's table, if it has been released with the request's column."""
    state = db.ledger.tables.newest(request.unit.name, f"bronze.{request.table}")
    return state if state and request.column in state.columns else None


def rows_in_bronze(db: WarehouseTransaction, request: Request) -> int:
    state = _bronze_with_column(db, request)
    return _counts(db.engine, state, [_has_value(request)])[0] if state else 0


def values_in_bronze(db: WarehouseTransaction, request: Request) -> set[object]:
    """Returns those of the request's values that some row has."""
    if not (state := _bronze_with_column(db, request)):
        return set()
    column = exp.column(request.column, quoted=True).as_("found")
    select = exp.select(column).distinct().from_("input.source").where(_has_value(request))
    return {each["found"] for each in db.engine.records(Query(select, {"input.source": state.relation()}))}


def other_columns(db: WarehouseTransaction, project: Project, request: Request) -> Iterator[str]:
    """Yields any text of bronze that is the value in any case, or an integer in a column with a name like its own."""
    for unit in project.sources:
        for table in unit.source.tables:
            if state := db.ledger.tables.newest(unit.name, f"bronze.{table}"):
                yield from _in_table(db.engine, state, request, is_own=table == request.table)


def keys_in_bronze(db: WarehouseTransaction, request: Request) -> set[tuple[object, ...]]:
    if not (state := _bronze_with_column(db, request)):
        return set()
    keys = exp.select(*(exp.column(name, quoted=True) for name in state.key)).from_("input.source")
    found = db.engine.records(Query(keys.where(_has_value(request)), {"input.source": state.relation()}))
    return {tuple(each.values()) for each in found}


def _in_table(db: Transaction, state: TableState, request: Request, *, is_own: bool) -> Iterator[str]:
    is_text, tests = isinstance(request.values[0], str), {}
    for name, kind in state.columns.items():
        column = exp.column(name, quoted=True)
        if is_text and kind == "text":
            tidied = (str(each).strip().lower() for each in request.values)
            tests[name] = exp.Lower(this=exp.Trim(this=column)).isin(*tidied)
        elif not is_text and kind == "integer" and _are_alike(name, request):
            tests[name] = column.isin(*request.values)
    others = [exp.and_(each, _has_value(request).is_(exp.true()).not_()) if is_own else each for each in tests.values()]
    for name, rows in zip(tests, _counts(db, state, others), strict=True):
        if rows:
            how = ", with other capitals or spaces" if is_own and name == request.column else ""
            yield f"{state.name}.{name}, in {count(rows, 'row', 'rows')}{how}"


def _are_alike(name: str, request: Request) -> bool:
    """`customer_id` is like the `id` of `customers`."""
    stem = request.table.removesuffix("s").lower()
    return stem in name.lower() or (name == request.column and name.lower() != "id")


def _has_value(request: Request) -> exp.Expr:
    return exp.paren(exp.column(request.column, quoted=True).isin(*request.values))


def _counts(db: Transaction, state: TableState, conditions: Sequence[exp.Expr]) -> list[int]:
    counts = [exp.Count(this=exp.case().when(each, "1")).as_(f"n{at}") for at, each in enumerate(conditions)]
    query = Query(exp.select(*counts).from_("input.source"), {"input.source": state.relation()})
    return list(db.records(query)[0].values()) if counts else []


def staged_mentions(project: Project, services: Services, values: Sequence[object]) -> Iterator[str]:
    """Yields the deliveries of any source that have a value: in another's row, or under an undeclared header."""
    for unit in project.sources:
        stage = open_stage(services, unit)
        with open_current_ledger(project, services) as db:
            received = [
                each for each in delivery_log.as_released(db.ledger, unit.name).history().received if each.checksum
            ]
        by_object = {stage.object_path(each): each for each in received if each.table_name in unit.source.tables}
        for entry in stage.folder.entries(f"{unit.name}/objects"):
            delivery = by_object.get(object_of(entry.name))
            encoding = unit.source.tables[delivery.table_name].encoding if delivery else None
            with stage.folder.local(entry.name) as file:
                if has_block_that(file, _pattern_for(values, encoding).search):
                    yield delivery.path if delivery else entry.name
        names = _pattern_for(values, None)
        yield from (f"the name of delivery {each.delivery}" for each in received if names.search(each.path.encode()))


def _pattern_for(values: Sequence[object], encoding: str | None) -> re.Pattern[bytes]:
    """Matches any of the values, but not as a part of a longer word or number."""
    spellings = set()
    for text in map(str, values):
        for each in (text, json.dumps(text)[1:-1], html.escape(text, quote=False)):
            for name in ("utf-8", "utf-16-le", "utf-16-be", encoding or "cp1252"):
                with suppress(UnicodeError):
                    spellings.add(each.encode(name))
    return re.compile(b"(?<![A-Za-z0-9])(?:%s)(?![A-Za-z0-9])" % b"|".join(map(re.escape, sorted(spellings))))


def _files_in_inbox(project: Project, services: Services, found: StagedRows) -> list[str]:
    """Returns the files that have the name or the content of a delivery with the value. One may have been renamed."""
    unit, deliveries = found.stage.unit, [*found.lines, *found.unreadable]
    folder = services.folder(services.profile.folders[unit.source.folder])
    with open_current_ledger(project, services) as db:
        notes = db.ledger.inbox.read(unit.name)
    # With no file settled, the listing has them all. Only those whose checksum is not noted are read.
    unsettled = {place: note._replace(settled_in=None) for place, note in notes.items()}
    listing = inbox.with_checksums(inbox.list_files(unit.source, folder, unsettled, revision=1), folder)
    paths, checksums = {each.path for each in deliveries}, {each.checksum for each in deliveries if each.checksum}
    files = (each for each in (*listing.unsettled, *listing.datasets) if each.place[0] == found.name)
    return sorted({each.place[1] for each in files if each.place[1] in paths or each.checksum in checksums})


def beyond_reach(project: Project, services: Services, found: StagedRows, units: list[str]) -> Iterator[str]:
    source, profile = found.stage.unit.source, services.profile
    if source.type == "files":
        paths = _files_in_inbox(project, services, found)
        yield f"Files in the inbox{f': {first_few(paths, 10)}' if paths else ''}."
    elif source.type == "table":
        yield f"The table {found.table.table}, and the system that it is loaded from."
    else:
        yield f"The system that {found.stage.unit.name} fetches from."
    yield "Backups, reports that were saved or sent, and tests that were made from real rows."
    yield "Airflow's logs and Asset events, and alerts that were sent."
    if profile.warehouse.engine != "duckdb":
        yield "The database server's log, statistics and free space, until it reuses them."
    if any(each and each.engine == "bigquery" for each in (profile.warehouse, profile.analytics)):
        yield "BigQuery's time travel and fail-safe, for up to 14 days."
    if profile.warehouse.engine == "bigquery":
        yield "BigQuery's results of queries, for a day, and the text of those that searched for it, for six months."
    if profile.warehouse.engine == "trino":
        yield "Trino's history of queries, and earlier versions of the tables' files that their storage keeps."
    if profile.stage.startswith("gs://"):
        yield "Earlier versions and soft-deleted objects in the bucket."
    if profile.documents.engine == "firestore":
        yield "Firestore's point-in-time recovery, for up to 7 days."
    if any(isinstance(project.units.get(name), DbtUnit) for name in units):
        yield "dbt's snapshots, and its models that have `full_refresh=false` or are no longer selected."
    if any(isinstance(unit, ServingUnit) and unit.publication.dataform for unit in map(project.units.get, units)):
        yield "Dataform's protected tables, and those that its tags no longer choose."
