"""A model that PostgreSQL cannot run, built in the embedded engine from two million rows: in full, and in part."""

from pathlib import Path

from benchmarks.server import on_server
from benchmarks.timing import Timed, headwater
from headwater.project.scaffold import write_project

ROWS, VISITORS = 2_000_000, 50_000
_FILES = {
    "include/sources/web.yaml": """
type: files
description: Page views.
schedule: "@daily"
tables:
  views: {folder: views, key: [id], columns: {id: integer, visitor: integer, url: text, seconds: double}}
""",
    "include/sql/web/silver/views.sql": """/*
key: [visitor, id]
*/
select
    visitor, id, url, md5(url) as url_hash, regexp_extract(url, 'example/([a-z]+)', 1) as section,
    median(seconds) over (partition by visitor) as usual_seconds
from bronze.views
""",
}


def measure(root: Path) -> tuple[Timed, Timed]:
    write_project(root, is_empty=True)
    for path, text in _FILES.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    with on_server(root, "postgres"):
        return _build(root, range(ROWS)), _build(root, range(ROWS, ROWS + 100))


def _build(root: Path, ids: range) -> Timed:
    """Times the layer's DAG alone."""
    (folder := root / "data/inbox/views").mkdir(exist_ok=True)
    with (folder / f"{ids.start}.csv").open("w") as file:
        file.write("id,visitor,url,seconds\n")
        file.writelines(f"{n},{n % VISITORS},https://shop.example/garden/{n * 7919}?from=mail,{n % 600}\n" for n in ids)
    for task in ("fetch", "load", "validate", "release"):
        headwater(root, "step", "ingest_web", task, "--run-id", str(ids.start))
    return headwater(root, "run", "transform_web_silver")
