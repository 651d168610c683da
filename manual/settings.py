"""The reference page of the settings, from the classes that check them and their docstrings."""

import ast
import inspect
import json
from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise
from typing import get_args

import pendulum
from pydantic.fields import FieldInfo

from headwater.project.declarations.dbt import Dbt
from headwater.project.declarations.model_tests import ModelTest
from headwater.project.declarations.publications import Publication
from headwater.project.declarations.sources import Source
from headwater.project.models.model import Header, Layer, PythonHeader
from headwater.project.settings import Settings
from headwater.project.spec import Spec
from manual.tables import choices_in, markdown_table

_FILES: dict[type[Spec], str] = {
    Settings: "`headwater.yaml`",
    Source: "A source, in `include/sources/`",
    Header: "The header of a SQL model",
    PythonHeader: "The header of a Python model",
    Layer: "`_layer.yaml`",
    ModelTest: "A test of a model",
    Publication: "A publication, in `include/publications/`",
    Dbt: "A dbt project, in `include/dbt/`",
}


def page() -> Iterator[str]:
    yield from (
        "# All settings",
        "",
        "Each setting of each file is here. The words are those of [concepts](../concepts.md).",
        "",
    )
    done = set[type[Spec]]()
    for spec, title in _FILES.items():
        yield from (f"## {title}", "")
        yield from _section(spec, done)


def _section(spec: type[Spec], done: set[type[Spec]]) -> Iterator[str]:
    """Yields its table, and then a section for each group of settings in it that has none yet."""
    done.add(spec)
    meanings, shown = _docstrings_of_fields(spec), spec.model_json_schema()["properties"]
    fields = {name: each for name, each in spec.model_fields.items() if name in shown}
    rows = ((f"`{name}`", _default(each), _meaning(meanings.get(name), each)) for name, each in fields.items())
    yield from (inspect.cleandoc(spec.__doc__ or ""), "")
    yield from markdown_table(("Setting", "Default", "Meaning"), rows)
    for inner in (inner for each in fields.values() for inner in _groups_in(each.annotation)):
        if inner not in done:
            yield from (f"### {inner.__name__}", "")
            yield from _section(inner, done)


def _docstrings_of_fields(spec: type[Spec]) -> dict[str, str]:
    """Pydantic can read them too, but only while it defines a class, which would slow down every command."""
    found = {}
    for each in (each for each in reversed(spec.__mro__) if issubclass(each, Spec)):
        [definition] = ast.parse(inspect.getsource(each)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case (ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text)))):
                    found[name] = text
    return found


def _meaning(docstring: str | None, field: FieldInfo) -> str:
    groups = " or ".join(f"[{each.__name__}](#{each.__name__.lower()})" for each in _groups_in(field.annotation))
    choices = ", ".join(f"`{each}`" for each in choices_in(field.annotation))
    sentences = (docstring, groups and f"See {groups}.", choices and f"Values: {choices}.")
    if not docstring and not choices:
        raise ValueError(f"a setting has no docstring: {field}")
    return " ".join(filter(None, sentences))


def _groups_in(annotation: object) -> list[type[Spec]]:
    if isinstance(annotation, type) and issubclass(annotation, Spec):
        return [annotation]
    return [group for each in get_args(annotation) for group in _groups_in(each)]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, ""):
        return ""
    if isinstance(field.default, timedelta):
        return f"`{pendulum.duration(seconds=field.default.total_seconds()).in_words(locale='en')}`"
    return f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"
