"""Rows as each kind of program saves them."""

import csv
import io
import json

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import orc

_AVRO_TYPES = {int: "long", str: "string", float: "double", list: {"type": "array", "items": "long"}}


def parquet(columns, **options):
    pq.write_table(pa.table(columns), content := io.BytesIO(), **options)
    return content.getvalue()


def avro(fields, records, **options):
    """`fields` has the Avro type of each. Any of them may be null."""
    listed = [{"name": name, "type": ["null", kind]} for name, kind in fields.items()]
    fastavro.writer(content := io.BytesIO(), {"type": "record", "name": "row", "fields": listed}, records, **options)
    return content.getvalue()


def saved_as(kind, records):
    if kind == "parquet":
        return parquet(pa.Table.from_pylist(records))
    if kind == "avro":
        return avro({name: _AVRO_TYPES[type(value)] for name, value in records[0].items()}, records)
    if kind == "orc":
        orc.write_table(pa.Table.from_pylist(records), content := io.BytesIO())
        return content.getvalue()
    if kind == "jsonl":
        return "".join(json.dumps(each) + "\n" for each in records).encode()
    writer = csv.DictWriter(text := io.StringIO(), list(records[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()
