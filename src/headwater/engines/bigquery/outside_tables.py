"""Describes another program's table in BigQuery, through the API, which starts no job."""

from collections.abc import Iterator, Sequence
from typing import Any

from google.api_core.exceptions import NotFound

from headwater.engines.bigquery.datasets import standard_name
from headwater.engines.interface import quote, standard_literal
from headwater.engines.outside_tables import OutsideColumn, OutsideTable, column_of


def describe(client: Any, name: str) -> OutsideTable | None:
    try:
        table = client.get_table(name)
    except NotFound:
        return None
    # Streamed rows and Datastream's upserts show in queries before they show in the time of the last change.
    is_told = table.table_type == "TABLE" and not table.streaming_buffer and not table.table_constraints
    stamp = f"{table.modified} {table.num_rows}" if is_told else None
    return OutsideTable((table.project, table.dataset_id, table.table_id), dict(_columns(table.schema)), stamp)


def _columns(fields: Sequence[Any], record: str = "") -> Iterator[tuple[str, OutsideColumn]]:
    """The field `uuid` of the record `metadata` is also the column `metadata.uuid`."""
    for field in fields:
        stored = f"struct_extract({record}, {standard_literal(field.name)})" if record else quote(field.name)
        if field.mode == "REPEATED" or field.fields or field.field_type == "JSON":
            spelled = f"case when {stored} is not null then to_json_string({stored}) end"
            yield field.name, OutsideColumn("json", stored, spelled)
        elif field.field_type == "BYTES":
            yield field.name, OutsideColumn("text", stored, f"lower(hex({stored}))")
        else:
            own_type = "timestamp with time zone" if field.field_type == "TIMESTAMP" else field.field_type
            own_type = standard_name(own_type)
            yield field.name, column_of(stored, own_type, field.precision, field.scale)
        if field.mode != "REPEATED":
            yield from ((f"{field.name}.{name}", each) for name, each in _columns(field.fields, stored))
