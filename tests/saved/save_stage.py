"""Saves a stage of files that later readers refuse or reject, and the rows that this Headwater loads from them.

It uses only the command line, so that it runs with any version on the PYTHONPATH. Give it that version's format.
"""

import io
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

TABLE = {"key": ["id"], "columns": {"id": "text", "v": "text", "n": "double", "seen": "timestamp"}}


def workbook(*rows, is_hidden=False):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if is_hidden:
        book.create_sheet("Notes").append(["Read me"])
        book.worksheets[0].sheet_state, book.active = "hidden", 1
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


FILES = {
    "short.csv": b"id,v,n\na,first,1\nb,short\n",
    "total.csv": b"id,n\nTea,12.5\nRice,20\nTotal,32.5\n",
    "units.csv": b"id,n\nrope,5 m\n",
    "polish.csv": "id,v\ntown,Łódź\n".encode("windows-1250"),
    "currencies.csv": "id,n\nhere,$12\nthere,€12\n".encode(),
    "offsets.csv": b"id,seen\nzoned,2026-07-01T12:00:00+02:00\nlocal,2026-07-01 12:00\n",
    "fine.csv": b"id,seen\nseven digits,2026-07-01 12:00:00.1234567\n",
    "error.xlsx": workbook(["id", "v", "n"], ["divided", "x", "#DIV/0!"]),
    "formula.xlsx": workbook(["id", "v", "n"], ["formula", "x", "=1+1"]),
    "hidden.xlsx": workbook(["id", "n"], ["hidden", 1], is_hidden=True),
    "padded.jsonl": b'{"id": " padded ", "v": "a\\u0000b"}\n{"id": null}\n',
    "nanoseconds.parquet": parquet(id=["tick"], seen=pa.array([1750000000000000100], pa.timestamp("ns"))),
    "barcode.parquet": parquet(id=["barcode"], v=[4001234567891.0]),
}


def headwater(folder, *arguments):
    return subprocess.run([sys.executable, "-m", "headwater", *arguments], cwd=folder, capture_output=True, check=False)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, tarfile.open(f"tests/saved/stage-{sys.argv[1]}.tar.xz", "x:xz") as archive:
        headwater(folder, "init", "project").check_returncode()
        project = Path(folder, "project")
        shutil.rmtree(project / "include")
        (project / "include/sources").mkdir(parents=True)
        TABLE["columns"]["seen"] = "text" if sys.argv[1] == "1" else "timestamp"  # that format had no such type
        source = {"type": "files", "description": "Odd files.", "schedule": "0 * * * *"}
        (project / "include/sources/odd.yaml").write_text(
            json.dumps(source | {"tables": {"t": TABLE | {"folder": "t"}}})
        )
        (project / "data/inbox/t").mkdir(parents=True)
        for name, content in FILES.items():
            (project / "data/inbox/t" / name).write_bytes(content)
        headwater(project, "run")
        rows = headwater(
            project, "sql", "select id, v, n, seen::text as seen from bronze.t order by id", "--format", "json"
        )
        (project / "loaded.json").write_bytes(rows.stdout)
        for name in ("include", "data/stage", "loaded.json"):
            archive.add(project / name, name)
