"""Reads a file with a table that a test declares."""

import json

from headwater.project.sources import SourceTable
from headwater.project.spec import parse_yaml
from tests.ingest.reading.shipped import read


def table_of(columns, **settings):
    """`columns` is like "id:integer v:text". A column named id is the key."""
    declared = dict(each.split(":") for each in columns.split())
    keyed = {"key": ["id"]} if "id" in declared else {"apply": "replace_file"}
    return parse_yaml(SourceTable, json.dumps({"columns": declared, **keyed, **settings}), "t.yaml").spec


def rows(content, columns, name="t/a.csv", is_from_0_2=False, **settings):
    """Each valid row as a tuple, and each rejected one as its reason."""
    table = table_of(columns, **settings)
    found = read(content, name, table, is_from_0_2=is_from_0_2)
    return [row["_reason"] or tuple(row[name] for name in table.columns) for row in found]
