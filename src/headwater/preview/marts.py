"""The marts of a preview. They keep no releases, so those that are served are read from the analytics engine."""

from collections.abc import Mapping

from headwater.errors import DataError
from headwater.preview.scratch import Scratch
from headwater.preview.tables import Side
from headwater.privacy.origins import Origins
from headwater.project.columns import Columns
from headwater.releases import ledger
from headwater.serve.origins import of_marts
from headwater.serve.results import marts_of
from headwater.warehouse.engine import Transaction, as_arrow, quote_table
from headwater.warehouse.query import rows_of, whole


def served_columns(db: Transaction, scratch: Scratch) -> dict[str, Columns | None]:
    """Of each mart that readers can see. None if the release that built it is no longer known."""
    return _columns(db, scratch.analytics.noted_below)


def built_columns(db: Transaction, scratch: Scratch) -> dict[str, Columns]:
    """Of each mart that the preview has built."""
    noted = scratch.analytics.noted_below
    built = {name: each for name, each in scratch.analytics.versions().items() if each != noted.get(name)}
    return {name: columns for name, columns in _columns(db, built).items() if columns}


def _columns(db: Transaction, release_ids: Mapping[str, str]) -> dict[str, Columns | None]:
    return {
        name: marts_of(db, ledger.kept_by_id(db, release_id)).columns.get(name)
        for name, release_id in release_ids.items()
        if name.startswith("marts.")
    }


def origins_of_marts(db: Transaction, release_ids: Mapping[str, str]) -> dict[str, Origins]:
    releases = {name: ledger.kept_by_id(db, each) for name, each in release_ids.items() if name.startswith("marts.")}
    return {name: (of_marts(db, each) if each else {}).get(name, Origins()) for name, each in releases.items()}


def served_side(
    db: Transaction, scratch: Scratch, name: str, served: Mapping[str, Columns | None], key: list[str], origins: Origins
) -> Side | None:
    """Copies a mart as readers see it. The ledger has no key for it, so it has this one if that fits its rows."""
    if name not in served or scratch.served_marts is None:
        return None
    if not (columns := served[name]):
        raise DataError("the warehouse no longer has the release that readers see it from.")
    rows = scratch.served_marts.records(rows_of(whole(name, columns)))
    if scratch.served_marts.versions().get(name) != scratch.analytics.noted_below[name]:
        raise DataError("a run replaced it during the preview.")
    copy = f"served.{name.replace('.', '_')}"
    db.create_table(copy, columns)
    db.insert_arrow(copy, columns, as_arrow(rows, columns))
    fits = key and columns.keys() >= set(key) and len({tuple(map(row.get, key)) for row in rows}) == len(rows)
    return Side(whole(copy, columns), key if fits else [], len(rows), origins)


def as_side(db: Transaction, table: str, columns: Columns, key: list[str], origins: Origins) -> Side:
    [(rows,)] = db.rows(f"select count(*) from {quote_table(table)}")
    return Side(whole(table, columns), key, rows, origins)
