"""Type-checks and runs a query on ZetaSQL, the analyzer and reference engine of BigQuery's SQL."""

from datetime import date, datetime
from decimal import Decimal

from sqlglot import exp
from zetasql.api import CatalogBuilder, PreparedQuery, TableBuilder, create_table_content
from zetasql.types import AnalyzerOptions, LanguageOptions, ProductMode, TypeKind, ZetaSQLBuiltinFunctionOptions

from headwater.sql.dialects.bigquery import type_of
from headwater.sql.dialects.translate import to_sql, translate
from headwater.sql.query import Query, Relation

NATIVE = {"integer": "int64", "double": "double", "boolean": "bool", "text": "string", "json": "string"}
# Other types cross as text.
PARSERS = {"date": date.fromisoformat, "timestamp": datetime.fromisoformat, "decimal": Decimal}


def run_on_analyzer(tree, tables, columns):
    """`tables` has the columns and rows of each input, and `columns` are those that DuckDB gives the result."""
    language = LanguageOptions.maximum_features()
    language.product_mode = ProductMode.PRODUCT_EXTERNAL
    catalog = CatalogBuilder("test").with_builtin_functions(ZetaSQLBuiltinFunctionOptions(language_options=language))
    inputs, content = {}, {}
    for position, (name, (types, rows)) in enumerate(tables.items()):
        table = TableBuilder(f"t{position}")
        for column, kind in types.items():
            table.add_column(column, getattr(TypeKind, f"TYPE_{NATIVE.get(kind, 'string').upper()}"))
        catalog.add_table(table.build())
        content[f"t{position}"] = create_table_content([list(map(_sent, row)) for row in rows])
        casts = (
            each if kind in NATIVE else f"cast({each} as {kind.partition('(')[0]}) as {each}"
            for each, kind in types.items()
        )
        inputs[name] = Relation(types, f"select {', '.join(casts)} from t{position}")

    translated = translate(Query(tree, inputs), "bigquery")
    as_declared = (
        exp.cast(exp.column(name), exp.DataType.build(type_of(kind), dialect="bigquery"))
        for name, kind in zip(translated.named_selects, columns.values(), strict=True)
    )
    typed = exp.select(*as_declared).from_(translated.subquery("built"))
    for output, kind in zip(typed.selects, columns.values(), strict=True):
        if kind not in NATIVE:
            output.replace(exp.Cast(this=output.copy(), to=exp.DataType.build("text")))
    builder = PreparedQuery.builder().set_sql(to_sql(typed, "bigquery")).set_catalog(catalog.build())
    with (
        builder.set_table_content(content)
        .set_analyzer_options(AnalyzerOptions(language_options=language))
        .prepare() as query
    ):
        result = query.execute().content.table_data
    return [tuple(map(_received, row.cell, columns.values())) for row in (result.row if result else ())]


def _sent(value):
    return str(value) if isinstance(value, date | Decimal) else value


def _received(cell, kind):
    message, field = cell.to_proto(), f"{NATIVE.get(kind, 'string')}_value"
    if not message.HasField(field):
        return None
    return PARSERS.get(kind.partition("(")[0], lambda value: value)(getattr(message, field))
