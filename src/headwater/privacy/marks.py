"""Which columns the project's sources say are personal today, and which they say are not."""

from dataclasses import dataclass, replace

from headwater.privacy.origins import ANY_COLUMN, Origin
from headwater.project.loading import Project
from headwater.project.units import is_source


@dataclass(frozen=True)
class Marks:
    """A column is in neither set if it is no longer declared, or if its source has a mistake. Then it is hidden."""

    personal: frozenset[str] = frozenset()
    harmless: frozenset[str] = frozenset()
    shows_all: bool = False
    """Someone has asked for the values, on their own screen."""

    def allow(self, origin: Origin) -> bool:
        return self.shows_all or (not origin.is_personal and origin.columns <= self.harmless)

    def is_personal(self, origin: Origin) -> bool:
        """Unlike `allow`, it takes a column that is no longer declared for what its release has recorded."""
        may_be_any = bool(self.personal) and ANY_COLUMN.columns <= origin.columns
        return not self.shows_all and (self.noted_in(origin).is_personal or may_be_any)

    def noted_in(self, origin: Origin) -> Origin:
        """Returns the origin as a release records it today."""
        return origin if origin.columns.isdisjoint(self.personal) else replace(origin, is_personal=True)


SHOWING_ALL = Marks(shows_all=True)


def full_name(table: str, column: str) -> str:
    return f"bronze.{table}.{column}".lower()


def marks_of(project: Project) -> Marks:
    if "marks" not in project.memo:
        project.memo["marks"] = _read(project)
    found: Marks = project.memo["marks"]
    return found


def _read(project: Project) -> Marks:
    """A table or a column also answers for the names that it had before."""
    personal, unmarked = set[str](), set[str]()
    for source in (unit.source for unit in project.sources):
        for name, table in source.tables.items():
            for own, column in table.columns.items():
                names = (full_name(each, alias) for each in source.names_of(name) for alias in (own, *column.aliases))
                (personal if column.personal else unmarked).update(names)
    if not personal and not any(map(is_source, project.broken)):
        unmarked |= ANY_COLUMN.columns
    return Marks(frozenset(personal), frozenset(unmarked - personal), project.shows_personal)
