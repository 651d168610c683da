"""Looks for a text in every byte that a project has stored on disk, however it is packed."""

import gzip
import io
import zipfile

import duckdb
import pyarrow.parquet as pq


def unpacked(content):
    """The bytes, and all that they hold."""
    yield content
    if content[:2] == b"\x1f\x8b":
        yield from unpacked(gzip.decompress(content))
    elif content[:2] == b"PK":
        archive = zipfile.ZipFile(io.BytesIO(content))
        for name in archive.namelist():
            yield from unpacked(archive.read(name))
    elif content[:4] == b"PAR1":
        yield repr(pq.read_table(io.BytesIO(content)).to_pylist()).encode()


def in_duckdb(file):
    """Its text is compressed."""
    with duckdb.connect(file, read_only=True) as db:
        for schema, table in db.sql("select schema_name, table_name from duckdb_tables()").fetchall():
            yield repr(db.execute(f'select * from "{schema}"."{table}"').fetchall()).encode()


def files_with(root, texts):
    found = []
    for file in (each for each in (root / "data").rglob("*") if each.is_file() and "inbox" not in each.parts):
        contents = [*unpacked(file.read_bytes()), *(in_duckdb(file) if file.suffix == ".duckdb" else ())]
        if any(text.encode() in each for text in texts for each in contents):
            found.append(str(file.relative_to(root)))
    return found
