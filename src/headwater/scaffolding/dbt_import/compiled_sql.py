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
_NO_ALIAS = (
    r"\s*(?:$|[,);]|--|/\*|(?:where|left|right|full|inner|cross|natural|asof|semi|anti|join|on|using|group|order"
    r"|having|qualify|window|limit|union|except|intersect)\b)"
)
_WITH = re.compile(r"(?:\s|--[^\n]*|/\*.*?\*/)*+with\b(?:\s+recursive\b)?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class NativeSql:
    project: DbtProject
    tables: Tables
    as_in_dbt: Mapping[str, str]
    """For each table that has other columns or types than dbt's had, what to select from it to get those.

    Bronze has columns of its own, which `select *` must not pass on, and a list or a struct is stored as JSON.
    """

    def of(self, node: Node, *, is_check: bool = False) -> str:
        sql, steps = str(node["compiled_code"]), {}
        for parent in (each for each in parents_of(self.project, node) if each in self.tables):
            layer, _, name = (table := self.tables[parent]).partition(".")
            if table in self.as_in_dbt:
                steps[step := f"{layer}_{name}"] = f"select {self.as_in_dbt[table]} from {layer}.{identifier(name)}"
                sql = _renamed(sql, self.project.node(parent), step)
            else:
                spelled = identifier(name) if self.project.dialect == DIALECT else name
                sql = _renamed(sql, self.project.node(parent), f"{layer}.{spelled}")
        sql = self._translated(node, sql, is_check=is_check)
        if not steps:
            return sql
        listed = ",\n\n".join(f"{name} as (\n    {select}\n)" for name, select in steps.items())
        if own := _WITH.match(sql):
            return f"{own[0]} {listed},\n{sql[own.end() :]}"
        return f"with {listed}\n\n{sql.strip()}"

    def _translated(self, node: Node, sql: str, *, is_check: bool) -> str:
        """SQL for DuckDB keeps its layout and its comments. A check loses them, since dbt has generated most."""
        project = self.project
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


def _renamed(sql: str, table: Node, new: str) -> str:
    """Where the SQL names a column by dbt's name for its table, that name stays as an alias."""
    old, name = rf"{re.escape(table['relation_name'])}(?![\w$])", table.get("alias") or table["identifier"]
    if not new.endswith(f".{name}") and re.search(rf'\b{re.escape(name)}["`]?\.', re.sub(old, "", sql), re.IGNORECASE):
        sql = re.sub(rf"{old}(?={_NO_ALIAS})", f"{new} as {name}", sql, flags=re.IGNORECASE)
    return re.sub(old, new, sql)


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
