"""Turns dbt's unit tests into the tests beside a model."""

import json
import re
from collections.abc import Mapping
from typing import Any

from headwater.dbt.program import Node
from headwater.scaffolding.dbt_import.compiled_sql import Tables
from headwater.scaffolding.dbt_import.manifest import DbtProject
from headwater.scaffolding.new_files import snake_case
from headwater.sql.types import Columns


def tests_of(project: DbtProject, model: Node, tables: Tables, columns: Mapping[str, Columns]) -> dict[str, Any]:
    found = {}
    for test in project.nodes("unit_test"):
        if model["unique_id"] not in test["depends_on"]["nodes"][:1]:
            continue
        inputs = [_table_for(project, model, each["input"], tables) for each in test["given"]]
        if why := _obstacle(test, inputs):
            project.leave_out(test, f"the unit test {test['name']} {why}.")
        else:
            given = {
                table: _rows(each, columns.get(table or "", {}))
                for table, each in zip(inputs, test["given"], strict=True)
            }
            found[test["name"]] = {"given": given, "expect": _rows(test["expect"], columns[tables[model["unique_id"]]])}
    return found


def _obstacle(test: Node, inputs: list[str | None]) -> str | None:
    if any(not isinstance(each.get("rows") or [], list) for each in (*test["given"], test["expect"])):
        return "has its rows as SQL"
    overrides = test.get("overrides") or {}
    macros = {
        name: value for name, value in overrides.get("macros", {}).items() if (name, value) != ("is_incremental", False)
    }
    if macros or overrides.get("vars") or overrides.get("env_vars"):
        return "overrides macros or variables, which are filled in now"
    return "gives rows to something that is no table here" if None in inputs else None


def _table_for(project: DbtProject, model: Node, reference: str, tables: Tables) -> str | None:
    """`reference` is like ref('orders') or source('shop', 'orders')."""
    names = re.findall(r"""['"]([^'"]+)['"]""", reference)
    for parent in map(project.node, model["depends_on"]["nodes"]):
        own = [parent["source_name"], parent["name"]] if parent["resource_type"] == "source" else [parent["name"]]
        if names[-len(own) :] == own:
            return tables.get(parent["unique_id"])
    return None


def _rows(fixture: dict[str, Any], columns: Columns) -> list[dict[str, Any]]:
    """An empty cell of CSV is a null."""

    def value(cell: object) -> object:
        if isinstance(cell, dict | list):
            return json.dumps(cell)
        return None if cell == "" and fixture.get("format") == "csv" else cell

    spelled = {name.lower(): name for name in columns}
    return [
        {spelled.get(name.lower(), snake_case(name)): value(cell) for name, cell in row.items()}
        for row in fixture.get("rows") or ()
    ]
