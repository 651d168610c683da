"""A project of one source with one table, `t`, and nothing that reads it."""

import json
import os
import time
from datetime import timedelta

from tests.ingest.values.tables import declared

SOURCE = "ingest_crm"


def declare(shop, columns, source=None, **table):
    """`columns` is like "id:integer v:text", or a dict. A column named id is the key."""
    if (shop.root / "include/sources/shop.yaml").exists():
        shop.remove("include")
    own = {"folder": "t", **declared(columns), **table}
    settings = {"type": "files", "description": "A source.", "schedule": "0 * * * *", "settle": "0 seconds"}
    shop.write("include/sources/crm.yaml", json.dumps(settings | (source or {}) | {"tables": {"t": own}}))


def deliver(shop, files):
    """Saves these files in the table's folder, and runs. Returns what is wrong with the source, if anything."""
    for name, content in files.items():
        shop.drop(f"t/{name}", content)
    shop.run()
    status = shop.status(SOURCE)
    return None if status.state == "fresh" else "\n".join([status.state, *status.reasons])


def bronze(shop, columns="* exclude (_file, _line, _delivery)", table="t"):
    return sorted(shop.rows(f"select {columns} from bronze.{table}"), key=repr)


def backdate(shop, name, **length):
    os.utime(shop.root / "data/inbox/t" / name, (time.time() - timedelta(**length).total_seconds(),) * 2)
