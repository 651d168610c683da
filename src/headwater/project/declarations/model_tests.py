"""<model>.test.yaml, beside a model: by name, each test's rows in and rows out."""

from datetime import date

from pydantic import NonNegativeFloat

from headwater.project.spec import Spec, Text

SUFFIXES = (".test.yaml", ".test.yml")
Rows = list[dict[str, Text | None]]


class ModelTest(Spec):
    given: dict[str, Rows]
    """A table that is left out is empty, and a column that is left out is null."""
    expect: Rows
    """All the rows, in any order. A column that is left out is not compared."""
    today: date | None = None
    """For a model that reads `current_date`."""
    tolerance: NonNegativeFloat | None = None
    """How far a double may be from what is expected. Without it, a billionth of its size."""
