"""An edit that would break what reads its tables is not released. Its readers would be stuck on the release before."""

from collections.abc import Collection, Iterator, Mapping

from headwater.errors import Problem, ProjectError
from headwater.ledger.ledger import Ledger
from headwater.project.files import tables_mentioned
from headwater.project.loading import Project
from headwater.project.units import TransformUnit, Unit
from headwater.sql.queries import names_used
from headwater.sql.types import Columns
from headwater.tables.binding import bind_project, columns_of

Tables = dict[str, Columns]


def require_unharmed(ledger: Ledger, project: Project, unit: Unit, unchanged: Collection[str]) -> None:
    """Checks the readers of a unit with new code, except those of the `unchanged` tables.

    It may be taking its tables over from another.
    """
    owners = dict.fromkeys(ledger.owners.names_of(unit.name), unit.name) | ledger.owners.of(unit.tables)
    stored = ledger.tables.of_inputs(ledger.releases.newest_numbers(set(owners.values())), owners) if owners else {}
    if not (before := {name: state.columns for name, state in stored.items()}):
        return
    gone = [name for name in before if name not in project.claims]
    problems = list(_readers_of(project, gone))
    after = _columns_after(ledger, project, unit, {name: before[name] for name in unchanged if name in before})
    changed = {name: each for name, each in before.items() if after.get(name, each) != each}
    if changed:
        problems += _new_problems(project, changed, after)
    losing = [name for name, columns in changed.items() if columns.keys() - after[name].keys()]
    problems += _unreadable_readers_of(project, [*gone, *losing])
    if problems:
        changes = [f"{name} is gone" for name in gone if not name.startswith("quarantine.")]
        changes += [f"{name} {_format_change(each, after[name])}" for name, each in changed.items()]
        summary = f"this edit is not released, since it would break what reads it: {'; '.join(changes)}."
        raise ProjectError(Problem(unit.path, None, summary), *dict.fromkeys(problems))


def _columns_after(ledger: Ledger, project: Project, unit: Unit, unchanged: Tables) -> Tables:
    """Returns the columns that the unit's tables will have.

    One that does not bind is left out, and its own task will say why.
    """
    if not isinstance(unit, TransformUnit):
        return {name: project.declared[name] for name in unit.tables if name in project.declared}
    owners = {name: project.owners[name] for name in unit.inputs}
    inputs = ledger.tables.of_inputs(ledger.releases.newest_numbers(project.upstream(unit)), owners)
    columns = {**project.declared, **{name: each.columns for name, each in inputs.items()}, **unchanged}
    for model in (each for each in unit.models.values() if each.table not in unchanged):
        try:
            columns[model.table] = columns_of(model, columns)
        except ProjectError:
            return {}
    return {name: columns[name] for name in unit.tables}


def _new_problems(project: Project, before: Tables, after: Tables) -> list[Problem]:
    """A model that has a mistake whatever this unit does holds nothing up, unless it names a column that goes."""
    was_broken = {each.path for each in bind_project(project, after | before)[1]}
    lost = {name.lower() for table, columns in before.items() for name in columns if name not in after[table]}
    models = {model.origin.path: model for model in project.models}
    found = []
    for problem in bind_project(project, after)[1]:
        model = models.get(problem.path)
        names_a_lost_column = model and before.keys() & model.reads.keys() and lost & (names_used(model.query) or lost)
        if problem.path not in was_broken or names_a_lost_column:
            found.append(Problem(problem.path, problem.line, f"{model.table}: {problem.message}") if model else problem)
    return found


def _readers_of(project: Project, gone: Collection[str]) -> Iterator[Problem]:
    for each in (each for each in project.unknown_reads if each.table in gone):
        yield Problem(each.path, each.line, f"{each.reader} reads {each.table}.")


def _unreadable_readers_of(project: Project, tables: Collection[str]) -> Iterator[Problem]:
    """Which columns such a file needs cannot be told until it is mended."""
    parsed = {model.origin.path for model in project.models}
    for problem in project.problems if tables else ():
        if problem.path not in parsed and not tables_mentioned(project.root / problem.path).isdisjoint(tables):
            yield problem


def _format_change(before: Columns, after: Mapping[str, str]) -> str:
    """
    >>> _format_change({"a": "text", "b": "integer"}, {"b": "double", "c": "date"})
    'loses the column a, gains the column c, retypes b from integer to double'
    """
    changes = [f"loses the column {name}" for name in before if name not in after]
    changes += [f"gains the column {name}" for name in after if name not in before]
    changes += [
        f"retypes {name} from {kind} to {after[name]}" for name, kind in before.items() if after.get(name, kind) != kind
    ]
    return ", ".join(changes)
