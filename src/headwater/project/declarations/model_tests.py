"""<model>.test.yaml, beside a model: by name, each test's rows in and rows out."""

from datetime import date

from pydantic import NonNegativeFloat

from headwater.project.spec import Spec, Text

SUFFIXES = (".test.yaml", ".test.yml")
Rows = list[dict[str, Text | None]]


class ModelTest(Spec):
    """One test of a model. The file has each test under its name."""

    given: dict[str, Rows]
    """The rows of each input. A table that is left out is empty, and a column that is left out is null."""
    expect: Rows
    """All the rows that must come out, in any order. A column that is left out is not compared."""
    today: date | None = None
    """The day that the model gets as `current_date`."""
    tolerance: NonNegativeFloat | None = None
    """How far a double may be from what is expected. Without it, a billionth of its size."""
