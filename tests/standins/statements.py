"""Records the query jobs that a test starts on BigQuery, and has Google's analyzer check each of their statements."""

import re
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from google.cloud.bigquery import Client
from sqlglot import exp, parse_one
from zetasql.api import Analyzer, CatalogBuilder, Parser, TableBuilder
from zetasql.types import (
    AnalyzerOptions,
    LanguageOptions,
    ProductMode,
    Type,
    TypeKind,
    ZetaSQLBuiltinFunctionOptions,
)

from headwater.engines.bigquery.datasets import Datasets, standard_name
from headwater.engines.bigquery.transaction import BigQueryTransaction
from headwater.sql.queries import conjuncts

_TABLE = re.compile(r"`[\w-]+`\.`(\w+)`\.`(\w+)`")
_OF_A_SCRIPT = re.compile(r"^if @@row_count = 1 then\n|^end if$")
"""The analyzer knows no scripting. Its parser does, and is given each whole script."""


class Job(NamedTuple):
    dag: str
    task: str
    statements: list[str]
    parameters: dict[str, str]


@dataclass
class Recorded:
    sent: list[Job] = field(default_factory=list)
    """Since the last `clear`."""
    every: list[Job] = field(default_factory=list)
    scripts: set[str] = field(default_factory=set)
    tables: dict = field(default_factory=dict)
    """The client's definition of each, by its dataset and its name."""

    def clear(self):
        self.sent.clear()

    def count_of(self, dag, task):
        return sum((each.dag, each.task) == (dag, task) for each in self.sent)

    def unbounded_reads(self, since):
        """Returns each stored table that is partitioned, and that a statement reads without a literal first day."""
        found = []
        for statement in (each for job in self.sent for each in job.statements):
            for table in parse_one(statement, read="bigquery").find_all(exp.Table):
                by = getattr(self.tables.get((table.db, table.name)), "time_partitioning", None)
                is_read = not isinstance(table.parent, exp.Insert | exp.Create)
                if by and is_read and _first_day(table, by.field) < since:
                    found.append((table.name, statement))
        return found


def _first_day(table, column):
    """BigQuery pushes a condition of an outer query down to the table."""
    days, node = [date.min], table
    while node := node.find_ancestor(exp.Select, exp.Update, exp.Delete):
        days += [_first_day_of(each, column) for each in conjuncts(node.args.get("where"))]
    return max(days)


def _first_day_of(condition, column):
    condition = condition.unnest()
    if isinstance(condition, exp.Or | exp.And):
        sides = (each for each in condition.flatten() if not isinstance(each, exp.Is))
        return (min if isinstance(condition, exp.Or) else max)(_first_day_of(each, column) for each in sides)
    is_bound = (
        isinstance(condition, exp.GTE) and condition.left.name == column and isinstance(condition.right, exp.Cast)
    )
    return date.fromisoformat(condition.right.name) if is_bound else date.min


@contextmanager
def recorded_jobs(patch):
    recorded, query, definition, put_view = Recorded(), Client.query, Datasets.definition, BigQueryTransaction._put_view

    def record_query(client, sql, job_config=None, **options):
        if job_config and job_config.labels.get("app") == "headwater":
            statements = [bare for each in sql.split(";\n") if (bare := _OF_A_SCRIPT.sub("", each))]
            parameters = {each.name: each.type_ for each in job_config.query_parameters}
            recorded.sent.append(
                job := Job(job_config.labels["dag"], job_config.labels["task"], statements, parameters)
            )
            if _TABLE.search(sql):  # a user's own query names no project
                recorded.every.append(job)
                recorded.scripts.add(sql)
        return query(client, sql, job_config=job_config, **options)

    def record_table(*arguments):
        table = definition(*arguments)
        recorded.tables[table.dataset_id, table.table_id] = table
        return table

    def record_view(db, view, select):
        put_view(db, view, select)
        recorded.every.append(Job("", "", [db._datasets.get(view).view_query], {}))

    patch.setattr(Client, "query", record_query)
    patch.setattr(Datasets, "definition", record_table)
    patch.setattr(BigQueryTransaction, "_put_view", record_view)
    yield recorded
    print("analyzed:", dict(_analyze(recorded)))


def _analyze(recorded):
    """Raises for a statement that is wrong. Returns how many there were of each kind."""
    language = LanguageOptions.maximum_features()
    language.product_mode, language.supported_statement_kinds = ProductMode.PRODUCT_EXTERNAL, []
    kinds = Counter()
    for script in (each for each in recorded.scripts if "@@row_count" in each):
        Parser.parse_script_static(script, language)
    for job in recorded.every:
        parameters = [AnalyzerOptions.QueryParameter(name, _type(kind)) for name, kind in job.parameters.items()]
        for statement in job.statements:
            catalog = CatalogBuilder("test").with_builtin_functions(ZetaSQLBuiltinFunctionOptions(language))
            for dataset, name in set(_TABLE.findall(statement)) & recorded.tables.keys():
                table = TableBuilder(name)
                for column in recorded.tables[dataset, name].schema:
                    table.add_column(column.name, _type(column.field_type))
                catalog.add_table(table.build())
            options = AnalyzerOptions(language_options=language, query_parameters=parameters)
            try:
                found = Analyzer.analyze_statement_static(_TABLE.sub(r"\2", statement), options, catalog.build())
            except Exception as error:
                raise AssertionError(f"{error}\n{statement}") from None
            kinds[type(found).__name__] += 1
    return kinds


def _type(name):
    return Type(type_kind=getattr(TypeKind, f"TYPE_{standard_name(name).replace('FLOAT64', 'DOUBLE')}"))
