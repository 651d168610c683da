"""The tables that an open release of a serving unit publishes from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from headwater.project.units import ServingUnit
from headwater.releases import ledger, planning
from headwater.releases.ledger import Release
from headwater.releases.step import Step
from headwater.serve.analytics import Shape
from headwater.serve.marts import require_versions
from headwater.serve.opening import open_analytics
from headwater.serve.results import marts_of
from headwater.warehouse.engine import Transaction

if TYPE_CHECKING:
    import pyarrow as pa


class ReleasedTables:
    """Gold is read from the warehouse, at the pins: by now, another publication may have moved its copy."""

    def __init__(self, db: Transaction, step: Step[ServingUnit], release: Release) -> None:
        self._db, self._step, self._release = db, step, release
        self.gold = planning.input_states(db, step.project, step.unit, ledger.pins(db, release))

    def version_of(self, table: str) -> str:
        """A mart has none of its own, and counts as changed whenever anything that the unit is built from has."""
        return self.gold[table].version if table in self.gold else self._release.fingerprint

    def shape_of(self, table: str) -> Shape:
        if table in self.gold:
            return Shape(self.gold[table].columns, self.gold[table].key)
        return Shape(marts_of(self._db, self._release).columns[table], self._step.project.key_of(table))

    @contextmanager
    def in_order_of_key(self, table: str) -> Iterator["pa.RecordBatchReader"]:
        if table in self.gold:
            yield self._db.arrow(self.gold[table].relation(), order_by=self.gold[table].key)
            return
        analytics = open_analytics(self._step.services, self._step.unit.name, self._step.task)
        with analytics.session():
            with analytics.in_order_of_key(table, self.shape_of(table)) as rows:
                yield rows
            require_versions(analytics, {table: self._release.release_id})
