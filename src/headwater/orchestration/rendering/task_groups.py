"""Writes `before` and `after` as plain Python: a task group each."""

import json
from collections.abc import Iterator
from typing import Any

from headwater.project.declarations.own_tasks import DURATIONS, Group, OwnTask, names_a_function
from headwater.project.spec import parse_duration
from headwater.project.units import Unit


def imports(unit: Unit) -> str:
    lines = set()
    for operator, name in _class_names(unit).items():
        module, _, own_name = operator.rpartition(".")
        lines.add(f"from {module} import {own_name}{'' if name == own_name else f' as {name}'}\n")
    return "".join(sorted(lines))


def helpers(unit: Unit) -> list[str]:
    """Returns what the groups need of Headwater's operators."""
    arguments = (name for task in unit.own_tasks.values() for name in task.arguments)
    return ["OWN_TASK"] * bool(unit.own_tasks) + ["project_function"] * any(map(names_a_function, arguments))


def group_lines(unit: Unit, group: Group) -> Iterator[str]:
    tasks = {name.partition(".")[2]: task for name, task in unit.own_tasks.items() if name.startswith(f"{group}.")}
    if not tasks:
        return
    yield f'    with TaskGroup("{group}", default_args=OWN_TASK) as {group}:'
    for name, task in tasks.items():
        yield f"        {group}_{name} = {_class_names(unit)[task.operator]}("
        yield from (f"            {argument}," for argument in _arguments(name, task))
        yield "        )"
    for name, task in tasks.items():
        yield from (f"        {group}_{other} >> {group}_{name}" for other in task.needs)


def _class_names(unit: Unit) -> dict[str, str]:
    """Each operator's name in the file, which is its own unless that is taken."""
    names: dict[str, str] = {}
    for operator in dict.fromkeys(task.operator for task in unit.own_tasks.values()):
        name = operator.rpartition(".")[2]
        is_taken = name in ("StepOperator", "BranchStepOperator", "DataflowOperator", *names.values())
        names[operator] = f"{name}{len(names) + 1}" if is_taken else name
    return names


def _arguments(name: str, task: OwnTask) -> Iterator[str]:
    yield f"task_id={_python(name)}"
    for argument, value in task.arguments.items():
        if argument in DURATIONS:
            yield f"{argument}=timedelta(seconds={parse_duration(value).total_seconds():.10g})"
        elif names_a_function(argument):
            yield f"{argument}=project_function(__file__, {_python(value)})"
        else:
            yield f"{argument}={_python(value)}"


def _python(value: Any) -> str:
    """
    >>> print(_python({"a": [1, None, True, 'x"y']}))
    {"a": [1, None, True, "x\\"y"]}
    """
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_python(key)}: {_python(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_python, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
