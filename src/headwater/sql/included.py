"""Code that a model uses from another file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Included:
    """A macro or, for a Python model, a module of the project or a file that it reads."""

    name: str
    path: str
    line: int
    text: str
    twin: str | None = None
    """Where another macro has the same name, so that neither may be used."""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"
