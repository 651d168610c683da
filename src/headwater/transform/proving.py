"""Tests on the rows those promises of `incremental` that the SQL neither proves nor refutes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

from headwater.privacy.masks import Mask
from headwater.privacy.messages import Message, own_words
from headwater.project.incremental import Incremental
from headwater.project.models import Model
from headwater.transform import sampling
from headwater.transform.building import InFull, InPart
from headwater.transform.parts import Part, as_date, query_for
from headwater.transform.promises.reading import Promise, Promises
from headwater.warehouse.engine import quote, quote_all, quote_table
from headwater.warehouse.query import Relation, rows_of
from headwater.warehouse.tables import TableState


@dataclass(frozen=True)
class Proof:
    """Of one build, which has run."""

    build: InFull
    mask: Mask

    @property
    def promises(self) -> Promises:
        return self.build.promises

    @property
    def _spec(self) -> Incremental:
        assert self.build.model.header.incremental is not None
        return self.build.model.header.incremental

    def find_breach(self) -> Message | None:
        """Says which promise is false, if the rows show one to be."""
        if not self.promises.unproven:
            return None
        if isinstance(self.build, InPart):
            parts, promises = sampling.keys_to_compare(self.build), self.promises.proven
        else:
            parts, promises = sampling.slices_to_compare(self.build), [*self.promises.proven, *self.promises.unproven]
        for part in parts:
            if row := self._differing_row(part, promises):
                return _breach(self.build.model, self._explain(row))
        return None

    def _differing_row(self, part: Part, promises: Collection[Promise]) -> dict[str, Any] | None:
        """The key of a row of the part that comes out otherwise, when the part is built under these promises."""
        build, target = self.build, self.build.target
        again = self._build_again(part, promises)
        own = f"select * from ({build.table.select}) as t where {part.condition(self._spec.date, 't')}"
        return self._first_difference(own, f"select {quote_all(target.columns)} from {quote_table(again)}")

    def _build_again(self, part: Part, promises: Collection[Promise]) -> str:
        """Into a table, which gives each column the type that it is stored with."""
        build = self.build
        query = query_for(build.db, build.model, part, promises, build.inputs)
        return build.db.scratch_from(build.target.columns, query).table

    def _first_difference(self, one: str, other: str) -> dict[str, Any] | None:
        columns, key = self.build.target.columns, self.build.target.key
        same_key = " and ".join(f"a.{quote(name)} = b.{quote(name)}" for name in key)
        differs = " or ".join(_differs(name, kind) for name, kind in columns.items())
        listed = ", ".join(f"coalesce(a.{quote(name)}, b.{quote(name)}) as {quote(name)}" for name in key)
        select = f"select {listed} from ({one}) as a full join ({other}) as b on {same_key} where {differs}"
        rows = self.build.db.records(rows_of(Relation({name: columns[name] for name in key}, select)), 1)
        return rows[0] if rows else None

    def _explain(self, row: dict[str, Any]) -> Message:
        spec, suspects = self._spec, self.promises.unproven
        spelled = self.mask.quote_row(row)
        for promise in suspects if None not in row.values() else ():
            if self._breaks(promise, row):
                why = "the row " + spelled + f" depends on {promise.breach} of {promise.table}."
                return f"{promise.spelled(spec)} is false: " + why
        return "built in part, the row " + spelled + f" comes out otherwise. {_any_of(spec, suspects)}"

    def _breaks(self, promise: Promise, row: dict[str, Any]) -> bool:
        part = Part(column=promise.column, values=(row[promise.column],)) if promise.column else Part()
        if self._spec.date and (day := as_date(row[self._spec.date])) and day < date.max - timedelta(days=1):
            part = replace(part, since=day, until=day)
        proven, columns = self.promises.proven, quote_all(self.build.target.columns)
        tables = [self._build_again(part, proven), self._build_again(part, [*proven, promise])]
        found = self._first_difference(*(f"select {columns} from {quote_table(each)}" for each in tables))
        return found is not None


def find_drift(build: InFull, stored: TableState) -> Message | None:
    """A full build from the same inputs is the proof of all the builds in part before it."""
    spec, before = build.model.header.incremental, build.target.before
    suspects = build.promises.open_dates
    has_same_inputs = before is not None and before.fingerprint == stored.fingerprint
    if not (spec and suspects and has_same_inputs and stored.is_changed):
        return None
    return _breach(build.model, f"built again from the same inputs, its rows changed. {_any_of(spec, suspects)}")


def _breach(model: Model, evidence: str | Message) -> Message:
    place = model.origin.problem(("incremental",), "")
    return own_words(str(place)) + evidence + " Until the model is edited, it is built in full."


def _any_of(spec: Incremental, suspects: list[Promise]) -> str:
    return f"One of these is false: {', '.join(dict.fromkeys(each.spelled(spec) for each in suspects))}."


def _differs(column: str, kind: str) -> str:
    """A moving sum's last digits depend on where its rows begin, by more than a parallel sum's do."""
    one, other = f"a.{quote(column)}", f"b.{quote(column)}"
    unequal = f"abs({one} - {other}) > 1e-10 * (1 + abs({other}))" if kind == "double" else f"{one} <> {other}"
    return f"{unequal} or ({one} is null and {other} is not null) or ({one} is not null and {other} is null)"
