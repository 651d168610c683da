"""A document for each customer: the first publication, and then one changed row at a time."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.baselines import write_files
from benchmarks.timing import Timed, headwater
from headwater.project.scaffold import write_project

_CHANGES = 5
_FILES = {
    "include/sources/crm.yaml": """
type: files
description: Customers.
schedule: "@daily"
tables:
  customers: {folder: customers, key: [id], columns: {id: integer, email: text, city: text, spent: double}}
""",
    "include/sql/crm/gold/customers.sql": """/*
key: [id]
*/
select id, email, city, spent from silver.customers
""",
    "include/sql/crm/silver/customers.sql": """/*
key: [id]
*/
select id, lower(email) as email, city, spent from bronze.customers
""",
    "include/publications/crm.yaml": """
description: Publishes the customers.
collection: customers
id: id
snapshots: false
document: {table: gold.customers}
""",
}
_COUNT_WRITES = """
create table writes (path);
create trigger inserted after insert on documents begin insert into writes values (new.id); end;
create trigger updated after update on documents begin insert into writes values (new.id); end;
create trigger deleted after delete on documents begin insert into writes values (old.id); end;
"""


@dataclass(frozen=True)
class Figures:
    first: Timed
    """Of the serving DAG alone."""
    one_row: float
    """Seconds, from its file to the control document."""
    writes_for_one_row: float


def measure(root: Path, count: int) -> Figures:
    write_project(root, is_empty=True)
    write_files(root, {path: text for path, text in _FILES.items() if "publications" not in path})
    _deliver(root, range(count), 0)
    headwater(root, "run")
    write_files(root, _FILES)
    first, times = headwater(root, "run", "serve_crm"), []
    with closing(sqlite3.connect(root / "data/documents.sqlite")) as store:
        store.executescript(_COUNT_WRITES)
        for change in range(1, _CHANGES + 1):
            _deliver(root, range(change, change + 1), change)
            times.append(headwater(root, "run").seconds)
        [(writes,)] = store.execute("select count(*) from writes")
    return Figures(first, median(times), writes / _CHANGES)


def _deliver(root: Path, ids: range, spent: int) -> None:
    (folder := root / "data/inbox/customers").mkdir(parents=True, exist_ok=True)
    with (folder / f"{spent}.csv").open("w") as file:
        file.write("id,email,city,spent\n")
        file.writelines(f"{n},Customer{n}@example.org,Town {n % 977},{spent}\n" for n in ids)
