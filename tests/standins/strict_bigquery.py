"""Starts local-bigquery with the rules of BigQuery that it lacks. This runs in the stand-in's own environment."""

import threading

from local_bigquery import cli
from local_bigquery.catalog import tables
from local_bigquery.engine import database
from local_bigquery.errors import BigQueryError
from local_bigquery.jobs import query
from sqlglot import exp

MOST_TABLES_A_TRANSACTION = 100
run_statement, run_job, update_table = query._statement, query.execute, tables.update
open_transactions = {}
"""By cursor, the tables in which each has updated or deleted rows. Inserts conflict with nothing."""
written = {}
guard = threading.Lock()


def strict_statement(cursor, tree, *rest):
    with guard:
        own = open_transactions.get(id(cursor))
        if isinstance(tree, exp.Transaction):
            open_transactions[id(cursor)], written[id(cursor)] = set(), set()
        elif own is not None and isinstance(tree, query.DDL) and not tree.find(exp.TemporaryProperty):
            raise BigQueryError("invalidQuery", "DDL statements are not supported in a transaction")
        elif own is not None and isinstance(tree, exp.Insert | exp.Update | exp.Delete | exp.Merge):
            note_write(cursor, own, tree)
    result = run_statement(cursor, tree, *rest)
    if isinstance(tree, exp.Commit | exp.Rollback):
        open_transactions.pop(id(cursor), None)
    return result


def note_write(cursor, own, tree):
    table = ".".join(each.name for each in tree.find(exp.Table, bfs=False).parts[-2:])
    written[id(cursor)].add(table)
    if len(written[id(cursor)]) > MOST_TABLES_A_TRANSACTION:
        raise BigQueryError("invalidQuery", "A transaction can mutate data in at most 100 tables")
    if not isinstance(tree, exp.Insert):
        if any(table in each for each in open_transactions.values() if each is not own):
            raise BigQueryError(
                "invalidQuery", f"Transaction is aborted due to concurrent update against table {table}"
            )
        own.add(table)


def strict_job(cursor, *arguments, **options):
    try:
        statistics, children, destination = run_job(cursor, *arguments, **options)
        return statistics, children, destination or statistics.ddlTargetTable  # dbt asks for the table that it made
    finally:
        open_transactions.pop(id(cursor), None)


def update_table_or_view(project, dataset, table, body, *rest):
    """local-bigquery would note a view's new query, and go on running the old one."""
    if body.view:
        select = query.translate_view(project, dataset, body.view.query)
        database.execute(f"create or replace view {tables.name(project, dataset, table)} as {select}")
    return update_table(project, dataset, table, body, *rest)


query._statement, query.execute, tables.update = strict_statement, strict_job, update_table_or_view
cli.main()
