"""Turns dbt's data tests into keys and checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from headwater.dbt.program import Node
from headwater.scaffolding.dbt_import.compiled_sql import NativeSql, Tables
from headwater.scaffolding.dbt_import.manifest import DbtProject, parents_of

_USUAL = {"fail_calc": "count(*)", "warn_if": "!= 0", "error_if": "!= 0"}


@dataclass(frozen=True)
class DataTest:
    node: Node

    @property
    def subject(self) -> str | None:
        """Returns the node that it is declared on. dbt does not note that for a source."""
        parents = self.node["depends_on"]["nodes"]
        return self.node.get("attached_node") or (parents[-1] if self.kind and parents else None)

    @cached_property
    def kind(self) -> str | None:
        """Returns the name of a generic test, unless it has a `where`, which only its SQL shows."""
        return None if self.node["config"].get("where") else (self.node.get("test_metadata") or {}).get("name")

    @property
    def arguments(self) -> dict[str, Any]:
        return dict((self.node.get("test_metadata") or {}).get("kwargs", {}))

    @property
    def is_warning(self) -> bool:
        return bool(self.node["config"]["severity"].lower() == "warn")

    @property
    def is_on_any_row(self) -> bool:
        """Tells whether one row fails it, as one fails a check."""
        return all(
            self.node["config"].get(name, usual).replace(" ", "") in (usual.replace(" ", ""), ">0")
            for name, usual in _USUAL.items()
        )

    @property
    def columns(self) -> list[str]:
        """Returns the columns that it is about, or none if any is an expression."""
        names = self.arguments.get("combination_of_columns") or [self.arguments.get("column_name") or ""]
        names = [each.strip('"`').lower() for each in names]
        return names if all(each.isidentifier() for each in names) else []


def are_never_null(tests: Sequence[DataTest], node: Node, columns: list[str]) -> bool:
    own = (each for each in tests if each.subject == node["unique_id"] and each.kind == "not_null")
    return {name for each in own for name in each.columns}.issuperset(columns)


def key_of(tests: Sequence[DataTest], node: Node) -> list[str]:
    """A column that is tested to be unique and never null comes first, and then dbt's `unique_key`."""
    own = [each for each in tests if each.subject == node["unique_id"] and not each.is_warning and each.is_on_any_row]
    unique = [each.columns for each in own if each.kind in ("unique", "unique_combination_of_columns") and each.columns]
    declared = node["config"].get("unique_key") or []
    declared = [each.strip().lower() for each in (declared.split(",") if isinstance(declared, str) else declared)]
    of_config = [declared] if declared and all(each.isidentifier() for each in declared) else []
    return next(iter([*(each for each in unique if are_never_null(own, node, each)), *of_config, *unique]), [])


def owner_of(project: DbtProject, test: DataTest, models: Sequence[str]) -> str | None:
    """Returns the model whose header gets the check. `models` are in an order that they can be built in.

    That is the last one that the test reads, since a check on an earlier one would make a circle. A test of a source
    goes to the first model that reads the source.
    """
    read = set(parents_of(project, test.node))
    if among := [each for each in models if each in read]:
        return among[-1]
    return next((each for each in models if read.intersection(parents_of(project, project.node(each)))), None)


def check_for(sql: NativeSql, test: DataTest, owner: str, key: list[str]) -> dict[str, Any] | None:
    """Returns None for a test that the key makes already."""
    is_own = test.subject == owner
    is_of_key = (test.kind == "not_null" and set(test.columns) <= set(key)) or (
        test.kind in ("unique", "unique_combination_of_columns") and set(test.columns) == set(key)
    )
    if is_own and test.columns and is_of_key:
        return None
    check = (_native_check(sql.project, test, sql.tables) if is_own else None) or {
        "name": test.node["name"],
        "sql": sql.of(test.node, is_check=True).strip() + "\n",
    }
    return check | ({"severity": "warning"} if test.is_warning else {})


def _native_check(project: DbtProject, test: DataTest, tables: Tables) -> dict[str, Any] | None:
    """dbt's `unique` is not among them, since it lets any number of nulls pass."""
    arguments, columns = test.arguments, test.columns
    match test.kind:
        case "not_null" if columns:
            return {"not_null": columns}
        case "unique_combination_of_columns" if columns:
            return {"unique": columns}
        case "accepted_values" if columns and arguments.get("quote", True) and all(map(_is_plain, arguments["values"])):
            return {"allowed": {"column": columns[0], "values": arguments["values"]}}
        case "relationships" if columns and str(arguments["field"]).isidentifier():
            read = test.node["depends_on"]["nodes"]
            other = next((each for each in read if each != test.subject), read[0])
            link = {"columns": columns, "to": tables.get(other), "to_columns": [arguments["field"].lower()]}
            return {"relationship": link} if link["to"] else None
        case "expression_is_true" if "column_name" not in arguments and project.adapter == "duckdb":
            return {"expect": arguments["expression"]} if _is_plain(arguments["expression"]) else None
    return None


def _is_plain(value: object) -> bool:
    return isinstance(value, str | int) and "{" not in str(value)
