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
    StructField,
    StructType,
    Type,
    TypeKind,
    ZetaSQLBuiltinFunctionOptions,
)

from headwater.engines.bigquery import outside_tables
from headwater.engines.bigquery.datasets import Datasets, standard_name
from headwater.engines.bigquery.jobs import Jobs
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

    loads: Counter = field(default_factory=Counter)
    """By DAG and task, since the last `clear`."""
    dropped_rows: dict = field(default_factory=dict)
    """How many each table had when it was dropped."""

    def clear(self):
        self.sent.clear()
        self.loads.clear()

    def longest_chain(self, project):
        """Returns how many jobs have to wait for each other, if tasks and DAGs run side by side where they can."""
        ends = {}
        for unit in project.units.values():
            start, done = max((ends[each] for each in project.upstream(unit)), default=0), {}
            for task, before in unit.tasks.items():
                own = self.count_of(unit.name, task) + self.loads[unit.name, task]
                done[task] = own + max((done[each] for each in before), default=start)
            ends[unit.name] = max(done.values())
        return max(ends.values())

    def count_of(self, dag, task):
        return sum((each.dag, each.task) == (dag, task) for each in self.sent)

    def unbounded_reads(self, since):
        """Returns each stored table that is partitioned, and that a statement reads without a literal first day."""
        found = []
        for statement in (each for job in self.sent for each in job.statements):
            for table in parse_one(statement, read="bigquery").find_all(exp.Table):
                by = getattr(self.tables.get((table.db, table.name)), "time_partitioning", None)
                is_read = not isinstance(table.parent, exp.Insert | exp.Create)
                if by and is_read and (least_value(table, by.field) or date.min) < since:
                    found.append((table.name, statement))
        return found


def least_value(table, column):
    """Returns the literal below which a read skips a column's values. BigQuery pushes outer conditions down."""
    bounds, node = [], table
    while node := node.find_ancestor(exp.Select, exp.Update, exp.Delete):
        inner_joins = (each.args.get("on") for each in node.args.get("joins") or () if not each.side)
        conditions = [each for clause in (node.args.get("where"), *inner_joins) for each in conjuncts(clause)]
        bounds += [_least_in(each, column) for each in conditions]
    return max(filter(None, bounds), default=None)


def _least_in(condition, column):
    condition = condition.unnest()
    if isinstance(condition, exp.Or | exp.And):
        sides = [_least_in(each, column) for each in condition.flatten() if not isinstance(each, exp.Is)]
        if isinstance(condition, exp.And):
            return max(filter(None, sides), default=None)
        return min(sides) if sides and all(sides) else None
    if not isinstance(condition, exp.GTE) or condition.left.name != column:
        return None
    if isinstance(condition.right, exp.Cast):
        return date.fromisoformat(condition.right.name[:10])
    return condition.right.to_py() if condition.right.is_int else None


@contextmanager
def recorded_jobs(patch):
    recorded, query, definition, put_view = Recorded(), Client.query, Datasets.definition, BigQueryTransaction.put_view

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

    def record_outside_table(client, name):
        if found := describe(client, name):
            recorded.tables[found.parts[1:]] = client.get_table(name)
        return found

    def record_view(db, view, select):
        put_view(db, view, select)
        recorded.every.append(Job("", "", [db._datasets.get(view).view_query], {}))

    def record_load(jobs, table, columns, rows, **options):
        rows = rows.read_all()
        recorded.loads[jobs.dag, jobs.task] += bool(len(rows))
        load(jobs, table, columns, rows.to_reader(), **options)

    def record_drop(datasets, table):
        if found := datasets.find(table):
            recorded.dropped_rows[found.table_id] = found.num_rows or 0
        delete(datasets, table)

    load, delete, describe = Jobs.load, Datasets.delete, outside_tables.describe
    patch.setattr(outside_tables, "describe", record_outside_table)
    patch.setattr(Jobs, "load", record_load)
    patch.setattr(Datasets, "delete", record_drop)
    patch.setattr(Client, "query", record_query)
    patch.setattr(Datasets, "definition", record_table)
    patch.setattr(BigQueryTransaction, "put_view", record_view)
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
                    table.add_column(column.name, _type(column.field_type, column.fields))
                catalog.add_table(table.build())
            options = AnalyzerOptions(language_options=language, query_parameters=parameters)
            try:
                found = Analyzer.analyze_statement_static(_TABLE.sub(r"\2", statement), options, catalog.build())
            except Exception as error:
                raise AssertionError(f"{error}\n{statement}") from None
            kinds[type(found).__name__] += 1
    return kinds


def _type(name, fields=()):
    if fields:
        inner = [StructField(field_name=each.name, field_type=_type(each.field_type, each.fields)) for each in fields]
        return Type(type_kind=TypeKind.TYPE_STRUCT, struct_type=StructType(field=inner))
    return Type(type_kind=getattr(TypeKind, f"TYPE_{standard_name(name).replace('FLOAT64', 'DOUBLE')}"))
