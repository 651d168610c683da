"""Reads a file with a table that a test declares."""

import json

from headwater.project.declarations.bronze_tables import SourceTable
from headwater.project.spec import parse_yaml
from tests.ingest.values.shipped import read


def declared(columns):
    """`columns` is like "id:integer v:text", or a dict. A column named id is the key."""
    types = columns if isinstance(columns, dict) else dict(each.split(":") for each in columns.split())
    return {"columns": types, **({"key": ["id"]} if "id" in types else {"apply": "replace_file"})}


def table_of(columns, **settings):
    return parse_yaml(SourceTable, json.dumps(declared(columns) | settings), "t.yaml").spec


def rows(content, columns, name="t/a.csv", **settings):
    """Each valid row as a tuple, and each rejected one as its reason."""
    table = table_of(columns, **settings)
    found = read(content, name, table)
    return [row["_reason"] or tuple(row[name] for name in table.columns) for row in found]
