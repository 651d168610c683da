"""Tells a binary file's format by its first bytes. Many programs name a text export .xls, and Hive names no format."""

import re
from pathlib import Path
from typing import Literal

BinaryFormat = Literal["parquet", "avro", "orc", "dataset", "zip", "xls", "gzip"]
DATASET_MARK = ".headwater-dataset"
"""The name of the first member of a zip file in which Headwater has packed the parts of a dataset."""
SIGNATURE_BYTES = 64

# A header could start with the letters PAR1 or ORC too, but would not go on with a control character.
_SIGNATURES: dict[BinaryFormat, bytes] = {
    "parquet": rb"PAR1.{0,8}[\x00-\x08\x0e-\x1f]",
    "avro": rb"Obj\x01",
    "orc": rb"ORC.{0,8}[\x01-\x08\x0e-\x1f\x00]",
    "dataset": rb"PK\x03\x04.{26}" + re.escape(DATASET_MARK.encode()),
    "zip": rb"PK\x03\x04",
    "xls": rb"\xd0\xcf\x11\xe0",
    "gzip": rb"\x1f\x8b",
}


def binary_format(file: Path) -> BinaryFormat | None:
    with file.open("rb") as content:
        return format_of(content.read(SIGNATURE_BYTES))


def format_of(start: bytes) -> BinaryFormat | None:
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)
