"""Finds what each kind of unit supplies."""

from importlib import import_module
from typing import Any

from headwater.project.units import Unit
from headwater.releases.lifecycle import UnitKind


def kind_of(unit: Unit) -> UnitKind[Any]:
    """Imports each kind on use, so that a transform task does not wait for the serving code to load."""
    kind: UnitKind[Any] = import_module(f"headwater.{unit.steps}.steps").KIND
    return kind
