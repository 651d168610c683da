"""Copies the `metrics` views from the ledger's database to a BigQuery warehouse, where a BI tool can read them."""

import logging
from decimal import Decimal
from typing import TYPE_CHECKING, cast

from headwater.errors import HeadwaterError
from headwater.ledger import metrics
from headwater.ledger.opening import open_warehouse
from headwater.stores.profile import Services

if TYPE_CHECKING:
    from headwater.engines.bigquery.engine import BigQuery

log = logging.getLogger(__name__)


def copy_metrics(services: Services) -> None:
    if services.profile.warehouse.engine != "bigquery":
        return
    warehouse = open_warehouse(services).for_task("metrics", "copy")
    with warehouse.session():
        with warehouse.ledger.transaction() as db:
            views = list(metrics.views(db))
        for view in views:
            names, found = warehouse.ledger.ask(f"select * from {view}")
            columns = {name: metrics.type_of(name) for name in names}
            rows = [list(map(_as_stored, row, columns.values())) for row in found]
            cast("BigQuery", warehouse.engine).keep_copy(view, columns, rows)


def try_to_copy_metrics(services: Services) -> None:
    """A copy that is late is no reason to fail a run, and the next one catches up."""
    try:
        copy_metrics(services)
    except HeadwaterError as error:
        log.warning("The metrics were not copied to BigQuery: %s", error)


def _as_stored(value: object, kind: str) -> object:
    """A server gives its sums and rates as decimals."""
    if not isinstance(value, Decimal):
        return value
    return int(value) if kind == "integer" else float(value)
