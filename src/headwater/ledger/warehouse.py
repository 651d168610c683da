"""A warehouse is a ledger and an engine that stores the tables. By default, both are in one database."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from headwater.engines.interface import Database, LedgerDatabase, LedgerTransaction, Transaction
from headwater.ledger.ledger import Ledger
from headwater.stores.branch import Borrowed


class WarehouseTransaction:
    """With a ledger of its own, the engine commits first. A kill may then leave only its part committed.

    So before a release is decided, that part must make only new tables. See releases/applying.py for the rest.
    """

    def __init__(
        self,
        ledger: LedgerTransaction,
        open_engine: Callable[[], Transaction] | None = None,
        borrowed: Borrowed | None = None,
    ) -> None:
        self.ledger = Ledger(ledger)
        self.is_apart = open_engine is not None
        self.borrowed = borrowed
        self.removals: list[str] = []
        self._open_engine = open_engine

    @cached_property
    def engine(self) -> Transaction:
        engine = self._open_engine() if self._open_engine else self.ledger.database
        engine.keeps_changes_apart = self.is_apart
        engine.borrowed_tables = self.borrowed.stored_tables if self.borrowed else ()
        return engine

    def remove(self, statement: str) -> None:
        """Has the engine delete rows or drop a table, no sooner than the ledger stops relying on them."""
        if self.is_apart:
            self.removals.append(statement)
        else:
            self.engine.execute(statement)


@dataclass(frozen=True)
class Warehouse:
    engine: Database
    own_ledger: LedgerDatabase | None = None
    borrowed: Borrowed | None = None
    """It is set if this is the warehouse of a branch."""

    @property
    def ledger(self) -> LedgerDatabase:
        """A profile whose engine cannot keep the ledger is refused without one of its own."""
        return self.own_ledger or cast(LedgerDatabase, self.engine)

    def for_task(self, dag: str, task: str) -> "Warehouse":
        return replace(self, engine=self.engine.for_task(dag, task))

    @contextmanager
    def session(self) -> Iterator[None]:
        """Keeps one connection to each database for all the transactions inside."""
        with self.ledger.session(), self.engine.session():
            yield

    @contextmanager
    def transaction(self) -> Iterator[WarehouseTransaction]:
        with self.ledger.transaction() as ledger, ExitStack() as later:
            open_engine = (lambda: later.enter_context(self.engine.transaction())) if self.own_ledger else None
            yield (db := WarehouseTransaction(ledger, open_engine, self.borrowed))
        if db.removals:
            with self.engine.transaction() as engine:
                for statement in db.removals:
                    engine.send_later(statement)
