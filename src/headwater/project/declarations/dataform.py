"""`dataform` in a publication: a commit of a Dataform repository that builds marts."""

import re
from collections.abc import Iterator

from pydantic import Field

from headwater.project.declarations.dbt import Output
from headwater.project.spec import Location, Name, Spec, Text

TASK = "dataform"


class Dataform(Spec):
    """Marts that a Dataform repository builds."""

    repository: str
    """The repository's name."""
    region: str
    """The region that the repository is in."""
    commit: Text
    """The whole hash of the commit to run."""
    tags: list[Text] = Field(default_factory=list)
    """The actions with these tags are run, with all that they depend on. By default, every action is."""
    service_account: str | None = None
    """The account that Dataform runs as, if that is not the repository's."""
    inputs: list[str] = Field(min_length=1)
    """The gold tables that it reads."""
    outputs: dict[Name, Output] = Field(min_length=1)
    """The marts to release, by name."""

    @property
    def marts(self) -> dict[str, Output]:
        return {f"marts.{name}": output for name, output in self.outputs.items()}

    def mistakes(self) -> Iterator[tuple[Location, str]]:
        if not re.fullmatch("[0-9a-f]{40}", self.commit):
            yield ("commit",), "give a commit's whole hash. A branch could move, and the marts would pass for fresh."
        for at, table in enumerate(self.inputs):
            if not table.startswith("gold."):
                yield ("inputs", at), f"Dataform reads only gold, not {table}."
