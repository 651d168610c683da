"""`before` and `after` in a source or a publication: a team's own tasks, of any operator."""

import keyword
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

from pydantic import Field

from headwater.errors import suggest
from headwater.project.settings import DEMO
from headwater.project.spec import Location, Name, Spec, parse_duration

Group = Literal["before", "after"]
GROUPS: tuple[Group, ...] = ("before", "after")
DURATIONS = ("execution_timeout", "retry_delay", "max_retry_delay")
_SET_BY_HEADWATER = (
    "task_id",
    "dag",
    "task_group",
    "start_date",
    "end_date",
    "trigger_rule",
    "pre_execute",
    "on_success_callback",
    "on_failure_callback",
)
"""They decide when a task runs, and that its failure shows."""


class OwnTask(Spec):
    """An Airflow task of your own, which runs before or after a DAG's work."""

    operator: str = Field(pattern=r"^[A-Za-z_]\w*(\.[A-Za-z_]\w*)+$")
    """The operator's class, with its module."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """What the operator is given. Airflow fills in its templates."""
    needs: list[Name] = Field(default_factory=list)
    """The tasks of its group that must have passed."""
    profiles: list[Name] | None = Field(None, min_length=1)
    """The profiles in which it runs. By default, that is all but the demo."""

    def runs_in(self, profile: str) -> bool:
        return profile in self.profiles if self.profiles else profile != DEMO

    def mistakes(self) -> Iterator[tuple[Location, str]]:
        if any(map(keyword.iskeyword, self.operator.split("."))):
            yield ("operator",), f"'{self.operator}' cannot be imported."
        for name, value in self.arguments.items():
            if name in _SET_BY_HEADWATER:
                yield ("arguments", name), f"Headwater sets `{name}` itself."
            elif not name.isidentifier() or keyword.iskeyword(name):
                yield ("arguments", name), f"'{name}' cannot be the name of an argument."
            elif name in DURATIONS:
                try:
                    parse_duration(value)
                except ValueError as error:
                    yield ("arguments", name), str(error)


def names_a_function(argument: str) -> bool:
    return argument.endswith(("_callable", "_callback"))


class WithOwnTasks(Spec):
    before: dict[Name, OwnTask] = Field(default_factory=dict)
    """Your own tasks that run first, by name."""
    after: dict[Name, OwnTask] = Field(default_factory=dict)
    """Your own tasks that run when something has changed, by name."""

    def group(self, name: Group) -> dict[str, OwnTask]:
        return self.before if name == "before" else self.after

    @property
    def own_tasks(self) -> dict[str, OwnTask]:
        """Returns the tasks by their ids in Airflow, like `after.refresh`."""
        return {f"{group}.{name}": task for group in GROUPS for name, task in self.group(group).items()}

    def mistakes(self) -> Iterator[tuple[Location, str]]:
        for group in GROUPS:
            tasks = self.group(group)
            needs = {name: task.needs for name, task in tasks.items()}
            for name, other in ((one, needed) for one in needs for needed in needs[one]):
                if other not in tasks:
                    yield (group, name, "needs"), f"`{group}` has no task '{other}'.{suggest(other, tasks)}"
                elif (theirs := tasks[other].profiles) and not set(tasks[name].profiles or [""]) <= set(theirs):
                    why = f"{other} runs only in {', '.join(theirs)}, and elsewhere {name} would be skipped unnoticed."
                    yield (group, name, "needs"), f"{why} Give it the same `profiles`."
            try:
                TopologicalSorter(needs).prepare()
            except CycleError as error:
                yield (group,), f"these need each other in a circle: {' -> '.join(error.args[1])}."
