"""Makes dbt's compiled SQL read Headwater's tables, in DuckDB's dialect."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from headwater.dbt.program import Node
from headwater.scaffolding.dbt_import.manifest import DbtProject, parents_of
from headwater.scaffolding.new_files import identifier
from headwater.sql.queries import DIALECT

Tables = Mapping[str, str]
"""Headwater's table for each of dbt's nodes, by the node's id."""
_WITH = re.compile(r"(?:\s|--[^\n]*|/\*.*?\*/)*+with\b(?:\s+recursive\b)?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class NativeSql:
    project: DbtProject
    tables: Tables
    bronze_columns: Mapping[str, list[str]]
    """By the id of a seed or a source, what to select from its bronze table to get dbt's columns."""

    def of(self, node: Node, *, is_check: bool = False) -> str:
        """SQL for DuckDB keeps its layout and its comments. A check loses them, since it stands in a comment."""
        project, sql = self.project, self._with_our_tables(node)
        try:
            tree = sqlglot.parse_one(sql, read=project.dialect)
        except (SqlglotError, ValueError):
            if project.dialect != DIALECT:
                project.leave_out(node, f"{node['name']} is copied as it is, since it could not be translated.")
            return sql
        if reads_clock := _pin_the_day(tree):
            project.leave_out(node, f"{node['name']} reads current_date now, which is in the project's `timezone`.")
        if any(each.args.get("typed") for each in tree.find_all(exp.Div)):
            why = f"Between integers, {project.adapter} drops the remainder, and Headwater only with //."
            project.leave_out(node, f"{node['name']} divides. {why}")
        if project.dialect != DIALECT or reads_clock or is_check:
            return tree.sql(DIALECT, pretty=True, comments=not is_check)
        return sql if _has_text_of_several_lines(tree) else re.sub(r"\n(?:[ \t]*\n){2,}", "\n\n", sql)

    def _with_our_tables(self, node: Node) -> str:
        """Bronze has columns of its own, which `select *` must not pass on. So a first step selects dbt's."""
        sql, steps = str(node["compiled_code"]), {}
        for parent in (each for each in parents_of(self.project, node) if each in self.tables):
            layer, _, name = self.tables[parent].partition(".")
            table = f"{layer}.{self._spelled(identifier(name))}"
            if parent in self.bronze_columns and node["resource_type"] != "test":
                columns = self._spelled(f"select {', '.join(self.bronze_columns[parent])}")
                steps[f"bronze_{name}"], table = f"{columns} from {table}", f"bronze_{name}"
            sql = re.sub(rf"{re.escape(self.project.node(parent)['relation_name'])}(?![\w$])", table, sql)
        if not steps:
            return sql
        listed = ",\n\n".join(f"{name} as (\n    {select}\n)" for name, select in steps.items())
        if own := _WITH.match(sql):
            return f"{own[0]} {listed},\n{sql[own.end() :]}"
        return f"with {listed}\n\n{sql.strip()}"

    def _spelled(self, sql: str) -> str:
        return sql if self.project.dialect == DIALECT else sqlglot.transpile(sql, DIALECT, self.project.dialect)[0]


def _pin_the_day(tree: exp.Expr) -> bool:
    """Puts current_date where the clock was only cast to a date, and returns whether there was such a place.

    Any other use of the clock is left for `headwater check` to refuse.
    """
    days = [each for each in tree.find_all(exp.Cast) if each.is_type("date") and _is_now(each.this)]
    for each in days:
        each.replace(exp.CurrentDate())
    return bool(days)


def _is_now(node: exp.Expr) -> bool:
    """Looks through casts and changes of time zone."""
    if isinstance(node, exp.Paren | exp.Cast | exp.AtTimeZone):
        return _is_now(node.this)
    if isinstance(node, exp.Anonymous) and node.name.lower() == "timezone":
        return _is_now(node.expressions[-1])
    return isinstance(node, exp.CurrentTimestamp) or (isinstance(node, exp.Anonymous) and node.name.lower() == "now")


def _has_text_of_several_lines(tree: exp.Expr) -> bool:
    return any("\n" in each.name for each in tree.find_all(exp.Literal))
