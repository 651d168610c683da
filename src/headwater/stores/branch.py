"""What a step is given when it runs in a branch. The folder branches/ makes it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from headwater.stores.folders import Folder


@dataclass(frozen=True)
class Borrowed:
    """What a branch reads from its profile, and must never change."""

    newest: Mapping[str, int]
    """The last release of each unit that is the profile's. Any later one is the branch's own."""
    stored_tables: Collection[str]

    def has(self, unit: str, release: int) -> bool:
        return release <= self.newest.get(unit, 0)


@dataclass(frozen=True)
class BranchStores:
    """These take the place of the profile's stage, warehouse and documents, so that nothing is written to those."""

    stage: Folder
    warehouse: Any
    documents: Any
    borrowed: Borrowed
    is_preview: bool
    """A preview does just what the profile's next run would. A lasting branch has no readers to protect."""
    may_copy_personal: bool
    protection_of: Callable[[str], str | None]
    """Returns the policy tags or row policies of a profile's stored table in words, or None if it has neither."""
