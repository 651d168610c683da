"""Estimates what BigQuery would bill for the ordinary pipeline at a billion lines, from the statements of a small shop.

A statement bills the columns that it names, in the months and the ranges of ids that its literal bounds leave, and at
least 10 MiB for each table. An UPDATE bills all columns of those rows. The large shop has five years of history.
"""

from collections import Counter
from datetime import date, timedelta

from sqlglot import exp, parse_one
from sqlglot.optimizer.pushdown_projections import pushdown_projections
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import traverse_scope

from benchmarks.retail.models import MODELS
from headwater.engines.bigquery.datasets import standard_name
from tests.standins.statements import least_value

LINES, DAYS, LEAST_BILL = 10**9, 1826, 10 * 2**20
TODAY, ORDERS_A_DAY = date(2026, 12, 2), 1200
"""Those of the small shop."""
WIDTHS = {"INT64": 8, "FLOAT64": 8, "DATE": 8, "DATETIME": 8, "NUMERIC": 16, "BIGNUMERIC": 32, "STRING": 12, "BOOL": 1}
ROWS = {
    "order_lines": LINES,
    **dict.fromkeys(("orders", "order_totals", "customer_orders"), LINES // 4),
    **dict.fromkeys(("customers", "customer_values"), LINES // 40),
}
"""Any other table is too small to count."""


class Estimate:
    def __init__(self, recorded, line_count):
        self.recorded, self.order_count = recorded, line_count // 4 + ORDERS_A_DAY
        self.schemas = {
            name: {each.name: standard_name(each.field_type) for each in table.schema}
            for (_, name), table in recorded.tables.items()
        }
        self.read_whole, self.months_named = set(), set()

    def of_the_day(self):
        """Returns the bytes by task."""
        billed = Counter()
        for job in self.recorded.sent:
            for statement in job.statements:
                if statement.upper().startswith(("SELECT", "WITH", "INSERT", "CREATE", "UPDATE")):
                    billed[f"{job.dag}.{job.task}"] += self._of_statement(parse_one(statement, read="bigquery"))
        return billed

    def of_dbt(self):
        """Returns the bytes by model, if each is built as a table and none is tested."""
        stored = {name[:-7]: name for name in self.schemas if "_x" not in name[-7:]}
        billed = Counter()
        for name, model in MODELS.items():
            for table in (tree := parse_one(model.sql)).find_all(exp.Table):
                table.set("this", exp.to_identifier(stored.get(f"{table.db}_{table.name}", table.name)))
            for table, columns in self._reads(tree):
                billed[name] += max(LEAST_BILL, self._rows(table.name) * self._width(table.name, columns))
        return billed

    def _of_statement(self, tree):
        if isinstance(tree, exp.Update):
            reads = [(each, self.schemas.get(each.name, ())) for each in tree.find_all(exp.Table)]
        else:
            select = tree if isinstance(tree, exp.Query) else tree.expression
            reads = self._reads(select.unnest()) if isinstance(select, exp.Query) else []
        shares = {}
        """A column is billed once, however often its table is named."""
        for table, columns in reads:
            own, share = shares.setdefault(table.name, {}), self._share(table)
            own.update({name: max(share, own.get(name, 0)) for name in columns})
        return sum(
            max(LEAST_BILL, self._rows(name) * sum(share * self._width(name, [each]) for each, share in own.items()))
            for name, own in shares.items()
        )

    def _reads(self, select):
        for table in select.find_all(exp.Table):
            table.set("db", None)
            table.set("catalog", None)
        schema = {
            each.name: self.schemas[each.name] for each in select.find_all(exp.Table) if each.name in self.schemas
        }
        tree = qualify(select.copy(), schema=schema, dialect="bigquery", validate_qualify_columns=False)
        return [
            (source, {each.name for each in scope.columns if each.table == alias})
            for scope in traverse_scope(pushdown_projections(tree))
            for alias, (_, source) in scope.selected_sources.items()
            if isinstance(source, exp.Table)
        ]

    def _width(self, table, columns):
        """`_closed` is mostly null, and a null is free."""
        return sum(WIDTHS[self.schemas[table][name]] for name in columns if name != "_closed")

    def _rows(self, table):
        """A table that lasts only for a run grows with the size of a day."""
        if table in self.recorded.dropped_rows:
            return self.recorded.dropped_rows[table] * (LINES / 4 / DAYS) / ORDERS_A_DAY
        layer, _, name = table[:-7].partition("_")
        return 0 if layer == "quarantine" else ROWS.get(name, 0)

    def _share(self, table):
        name = table.name
        if name in self.recorded.dropped_rows or not self._rows(name):
            return 1
        [definition] = [each for (_, own), each in self.recorded.tables.items() if own == name]
        days = [DAYS]
        if (by := definition.time_partitioning) and (since := least_value(table, by.field)):
            days.append((TODAY - since.replace(day=1)).days)
            self.months_named.update(f"{since + timedelta(each):%Y-%m}" for each in range((TODAY - since).days))
        if definition.clustering_fields[0] == "order_id" and (least := least_value(table, "order_id")):
            days.append((self.order_count - least) / ORDERS_A_DAY)
        # A bound that leaves most of the small shop's history comes from a row that can be of any age.
        if min(days) > self.order_count / ORDERS_A_DAY / 2:
            self.read_whole.add(name[:-7])
            return 1
        return min(days) / DAYS
