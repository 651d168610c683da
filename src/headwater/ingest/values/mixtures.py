"""Values of one column that can each be read, but cannot be compared: $12 and €12, or times in UTC and local ones.

A *notation* is what tells them apart: the sign of a currency, or whether a time has an offset.
"""

from collections.abc import Mapping

from headwater.errors import AmbiguityError

WITH_OFFSET, WITHOUT_OFFSET = "with an offset", "without an offset"
_TIMEZONE = "its timezone, for the times without one,"

Notations = Mapping[str, set[str]]
"""Those that each column of a delivery has."""
Offsets = dict[str, bool]
"""Whether the times of each column have an offset."""


def find_mixture(notations: Notations, earlier: Offsets) -> AmbiguityError | None:
    """`earlier` is of the rows that the delivery would join. Each file may well have a currency of its own."""
    for name, found in notations.items():
        if {WITH_OFFSET, WITHOUT_OFFSET} <= found:
            return AmbiguityError(f"its column {name} has times with an offset, and times without.", _TIMEZONE)
        if len(found) > 1:
            signs = " and ".join(sorted(found))
            return AmbiguityError(f"its column {name} has amounts in {signs}.", "its currency to one sign, or to any,")
    for name, has_offset in offsets_of(notations).items():
        if earlier.get(name, has_offset) != has_offset:
            own, other = (WITH_OFFSET, WITHOUT_OFFSET) if has_offset else (WITHOUT_OFFSET, WITH_OFFSET)
            return AmbiguityError(
                f"its column {name} has times {own}, and earlier deliveries have them {other}.", _TIMEZONE
            )
    return None


def offsets_of(notations: Notations) -> Offsets:
    return {
        name: WITH_OFFSET in found for name, found in notations.items() if found in ({WITH_OFFSET}, {WITHOUT_OFFSET})
    }
