"""What a table's `correct` function is given besides a file's rows, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Layout:
    """How a file is written, which can show what wrote it."""

    header: Sequence[str]
    first_row: Mapping[str, str | None]
    """The text of each declared column that it has."""


@dataclass(frozen=True)
class Corrected:
    rows: "pa.Table | None" = None
    """To load in place of the file's, with the same columns. None leaves those as they are."""
    doubt: str | None = None
    """Why a person must look at the file first."""
