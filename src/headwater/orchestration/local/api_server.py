"""Starts Airflow's API server so that it can make a backfill on SQLite while the scheduler runs.

Airflow makes each run in a savepoint that reads and then writes. SQLite fails such a transaction at once if another has
written in between, but lets one wait that takes the write lock first.
"""

import sys
from typing import Any

from sqlalchemy import Engine, event


@event.listens_for(Engine, "savepoint")
def _take_the_write_lock(connection: Any, name: str | None) -> None:
    driver = connection.connection.driver_connection
    if connection.dialect.driver == "pysqlite" and not driver.in_transaction:
        driver.execute("begin immediate")


if __name__ == "__main__":
    sys.argv = ["airflow", "api-server"]
    from airflow.__main__ import main

    main()  # type: ignore[no-untyped-call]
