"""Proposes the table of a sql source, from what its database says of it."""

import sqlalchemy as sa

from headwater.errors import UsageError, suggest
from headwater.ingest.fetchers.databases import reading
from headwater.scaffolding.column_types import decimal_column
from headwater.scaffolding.file_tables import names_for
from headwater.scaffolding.new_files import NewColumn, NewTable
from headwater.stores.profile import Services

_TYPES: dict[type, str] = {
    sa.Boolean: "boolean",
    sa.Integer: "integer",
    sa.Float: "double",
    sa.DateTime: "timestamp",
    sa.Date: "date",
    sa.JSON: "json",
    sa.ARRAY: "json",
    sa.String: "text",
    sa.Uuid: "text",
}
_WHOLE = "Each run reads the whole table. For a large one, add a `cursor`."
_NO_KEY = "The table has no primary key. If some columns identify a row, name them under `key`, here and in the model."


def propose_table(services: Services, connection: str, table: str) -> NewTable:
    schema, _, name = table.rpartition(".")
    with reading(services, connection) as database:
        inspector = sa.inspect(database)
        if not inspector.has_table(name, schema or None):
            others = inspector.get_table_names(schema or None)
            raise UsageError(f"the connection '{connection}' has no table '{table}'.{suggest(name, others)}")
        found = inspector.get_columns(name, schema or None)
        primary_key = inspector.get_pk_constraint(name, schema or None)["constrained_columns"]
    names = {theirs: own for own, theirs in names_for([each["name"] for each in found]).items()}
    columns = {}
    for each in found:
        own, column = names[each["name"]], _column_for(each["type"])
        settings: dict[str, str | list[str]] = {"aliases": [each["name"]]} if own != each["name"] else {}
        if each.get("comment"):
            settings["description"] = str(each["comment"])
        columns[own] = NewColumn(column.type, {**column.settings, **settings}, column.comment)
    key = [names[each] for each in primary_key]
    return NewTable(columns, key, {"table": table, "apply": "replace"}, [_WHOLE] if key else [_WHOLE, _NO_KEY])


def _column_for(kind: sa.types.TypeEngine[object]) -> NewColumn:
    if own := next((name for generic, name in _TYPES.items() if isinstance(kind, generic)), None):
        return NewColumn(own)
    if isinstance(kind, sa.Numeric):
        return decimal_column(kind.precision, kind.scale)
    return NewColumn("text", comment=f"The database's type is {type(kind).__name__}, which is loaded as text.")
