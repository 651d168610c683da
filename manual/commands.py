"""The reference page of the commands, from what `--help` says."""

from collections.abc import Iterator
from typing import Any

import typer

import headwater.cli.main  # noqa: F401  (it adds the commands)
from headwater.cli.app import app
from manual.tables import choices_in, markdown_table


def commands() -> dict[str, Any]:
    group: Any = typer.main.get_command(app)
    return dict(sorted(group.commands.items()))


def page() -> Iterator[str]:
    yield from ("# All commands", "")
    yield from ("`headwater COMMAND --help` says the same. [Use the command line](../commands.md) has an overview.", "")
    for name, command in commands().items():
        yield from (f"## {name}", "", command.help, "")
        shown = [each for each in command.params if not each.hidden]
        rows = [(_spelling(each), _default(each), each.help) for each in shown]
        yield from markdown_table(("Argument or option", "Default", "Meaning"), rows)


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return f"`{parameter.metavar or parameter.name.upper()}`"
    choices = ", ".join(f"`{each}`" for each in choices_in(parameter.type_descriptor.annotation))
    return f"`{parameter.opts[0]}`{f' ({choices})' if choices else ''}"


def _default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    value = "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"
    return ", or ".join(filter(None, (f"`${parameter.envvar}`" if parameter.envvar else "", value)))
