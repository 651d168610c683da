"""Starts Airflow's scheduler with the steps already imported: each task is a fork of it, and saves a second."""

import sys
from importlib import import_module

_PRELOADED = (
    "headwater.ingest.load_task",
    "headwater.ingest.steps",
    "headwater.orchestration.operators",
    "headwater.orchestration.tasks",
    "headwater.serve.steps",
    "headwater.transform.steps",
    "sqlglot.dialects.duckdb",
    "bs4",
)

if __name__ == "__main__":
    sys.argv = ["airflow", "scheduler", "--skip-serve-logs"]
    from airflow.__main__ import main

    for module in _PRELOADED:
        import_module(module)
    main()  # type: ignore[no-untyped-call]
