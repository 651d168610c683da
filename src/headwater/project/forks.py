"""Finds where the project's DAGs fork and join again, as when crm reads sales directly and also through finance."""

from collections import Counter

from headwater.project.loading import Project
from headwater.project.units import Unit


def units_between(project: Project, unit: Unit) -> set[str]:
    """Returns the units that lie between a fork and this unit. Any of them can keep it on older releases by lagging."""
    if len(project.upstream(unit)) < 2:
        return set()
    ancestors = [project.units[name] for name in project.ancestors(unit) if name in project.units]
    readers = Counter(name for each in (unit, *ancestors) for name in project.upstream(each))
    forks = {name for name, count in readers.items() if count > 1}
    dated = {each.name for each in ancestors if each.reads_day}
    if len(dated) < 2:
        dated = set()  # the day is a fork too, if two units read it
    return dated | {each.name for each in ancestors if not (forks | dated).isdisjoint(project.ancestors(each))}


def waking_tables(project: Project, unit: Unit) -> list[str]:
    """Returns the Assets that wake the unit: its inputs, and one table of each further unit that can hold it back.

    When such a unit catches up with no change of rows, those after it have nothing to do, and so pass no event on.
    A unit's last task emits all its Assets, so one of them is enough.
    """
    further = units_between(project, unit) - set(project.upstream(unit))
    read = {table for name in project.ancestors(unit) & project.units.keys() for table in project.units[name].inputs}
    return [*unit.inputs, *(min(read.intersection(project.units[name].tables)) for name in sorted(further))]
