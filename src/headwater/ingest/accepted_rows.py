"""A table with `accepts: MODEL` gets a row whenever a person accepts one of that model's rows.

So a model can hold back what looks wrong by any rule of its own, until someone says that it is right.
"""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headwater.engines.interface import quote_all
from headwater.errors import ActionError, first_few
from headwater.ledger.warehouse import WarehouseTransaction
from headwater.privacy.marks import marks_of
from headwater.privacy.masks import Mask
from headwater.project.loading import Project
from headwater.project.units import IngestionUnit
from headwater.tables.versions import peek

Key = tuple[Any, ...]


@dataclass(frozen=True)
class WaitingRows:
    table: str
    """The source's table that takes the accepted ones."""
    model: str
    """The model that lists them."""
    misfit: str | None
    """Why the table could not take their keys as they are."""
    key: Sequence[str]
    keys: list[Key]

    def named_by(self, values: Sequence[str]) -> list[Key] | None:
        """Returns None unless all wait. The values are a key's, and its last may be given several times.

        The model's name may come before them.
        """
        values = values[1:] if values[1:] and values[0] == self.model else values
        first, asked = values[: len(self.key) - 1], values[len(self.key) - 1 :]
        found = [self._find([*first, last]) for last in dict.fromkeys(asked)]
        return list(filter(None, found)) if found and all(found) else None

    def _find(self, values: Sequence[str]) -> Key | None:
        """Case matters only where it tells two rows apart."""
        alike = [each for each in self.keys if name_of(each).casefold() == shlex.join(values).casefold()]
        return next((each for each in alike if len(alike) == 1 or name_of(each) == shlex.join(values)), None)


def name_of(key: Key) -> str:
    return shlex.join(map(str, key))


def waiting_rows(db: WarehouseTransaction, project: Project, unit: IngestionUnit) -> list[WaitingRows]:
    """A personal value would be kept with the run that accepts it, so rows with one in their key are left out."""
    found = []
    for name, table in unit.source.tables.items():
        state = (
            db.ledger.tables.newest(project.owners[table.accepts], table.accepts)
            if table.accepts in project.owners
            else None
        )
        if (
            state
            and state.columns.keys() >= set(table.key)
            and not any(map(Mask(marks_of(project), state.origins).hides, table.key))
        ):
            keys = peek(db.engine, state, f"select distinct {quote_all(table.key)} from ({state.select()}) as t")
            misfits = (
                f"{each} is {state.columns[each]} in {state.name}. Declare it so in {unit.path}, to accept rows by it."
                for each in table.key
                if state.columns[each] != table.columns[each].type
            )
            whole_keys = sorted(each for each in keys if None not in each)
            found.append(WaitingRows(name, state.name, next(misfits, None), table.key, whole_keys))
    return found


def find(db: WarehouseTransaction, project: Project, unit: IngestionUnit, doubt: str) -> tuple[WaitingRows, list[Key]]:
    waiting = waiting_rows(db, project, unit)
    try:
        values = shlex.split(doubt)
    except ValueError as error:
        raise ActionError(f"cannot read '{doubt}': {error}.") from None
    named = [(rows, keys) for rows in waiting if (keys := rows.named_by(values))]
    if named[1:]:
        raise ActionError(
            f"several models list {doubt}. Give one of: {', '.join(f'{rows.model} {doubt}' for rows, _ in named)}."
        )
    if named and named[0][0].misfit:
        raise ActionError(named[0][0].misfit)
    if named:
        return named[0]
    listed = first_few([name_of(key) for rows in waiting for key in rows.keys], 10)
    raise ActionError(f"{doubt} is not waiting to be accepted. Waiting in {unit.name}: {listed or 'none'}.")
