"""The CloudEvent that Eventarc sends when a Firestore document is written."""

from dataclasses import dataclass
from typing import Any

from google.events.cloud.firestore import DocumentEventData
from google.protobuf.message import DecodeError

from headwater.serve.store import Document

WRITTEN = "google.cloud.firestore.document.v1.written"
_SCALARS = {bool: "boolean_value", int: "integer_value", float: "double_value", str: "string_value"}


@dataclass(frozen=True)
class Written:
    path: str
    document: Document


def encode(database: str, path: str, document: Document, old: Document | None) -> tuple[dict[str, str], bytes]:
    """HTTP headers and body, in the binary mode that Eventarc uses."""
    source = f"projects/local/databases/{database}"
    data = DocumentEventData.pb()()
    for target, fields in ((data.value, document), (data.old_value, old)):
        if fields is not None:
            target.name = f"{source}/documents/{path}"
            _put_fields(target.fields, fields)
    attributes = {
        "specversion": "1.0",
        "id": document["publish_id"],
        "time": document["published_at"],
        "type": WRITTEN,
        "source": f"//firestore.googleapis.com/{source}",
        "subject": f"documents/{path}",
        "database": database,
        "document": path,
        "namespace": "(default)",
        "project": "local",
    }
    headers = {f"ce-{name}": value for name, value in attributes.items()}
    return headers | {"content-type": "application/protobuf"}, data.SerializeToString()


def decode(body: bytes) -> Written | None:
    """None for a corrupt body, and for a deletion, which Eventarc also calls a write."""
    try:
        data = DocumentEventData.pb().FromString(body)
    except DecodeError:
        return None
    path = data.value.name.partition("/documents/")[2]
    return Written(path, _fields(data.value.fields)) if path else None


def _put_fields(target: Any, fields: Document) -> None:
    for name, value in fields.items():
        _put(target[name], value)


def _put(target: Any, value: object) -> None:
    if isinstance(value, dict):
        target.map_value.SetInParent()
        _put_fields(target.map_value.fields, value)
    elif isinstance(value, list):
        target.array_value.SetInParent()
        for each in value:
            _put(target.array_value.values.add(), each)
    elif value is None:
        target.null_value = 0
    else:
        setattr(target, _SCALARS[type(value)], value)


def _fields(fields: Any) -> Document:
    return {name: _value(each) for name, each in fields.items()}


def _value(value: Any) -> object:
    match kind := value.WhichOneof("value_type"):
        case "map_value":
            return _fields(value.map_value.fields)
        case "array_value":
            return [_value(each) for each in value.array_value.values]
    return getattr(value, kind) if kind in _SCALARS.values() else None
