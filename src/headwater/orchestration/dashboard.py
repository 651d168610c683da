"""The dashboard's routes. Airflow leaves a plugin's routes open, so the whole app asks for a login."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from html import escape
from pathlib import Path

from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.configuration import conf
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response

from headwater.dashboard import page
from headwater.dashboard.contents import Contents
from headwater.dashboard.operations import WAIT_SECONDS
from headwater.errors import HeadwaterError, describe
from headwater.orchestration.base_url import airflow_path
from headwater.orchestration.environment import is_offline, profile_name
from headwater.orchestration.tasks import open_project_of
from headwater.privacy.masks import MaskedRow, as_grid
from headwater.project.loading import Project
from headwater.project.settings import WATCH_DAG
from headwater.reports.failing import read_failing
from headwater.reports.formatting import write_csv
from headwater.running.ledger_access import open_ledger
from headwater.stores.profile import Services

# The page is about every unit, so it is for those who may see the DAG that watches them all. The tables' own rows are
# for those who may also run it, since a viewer's login gives no way into the warehouse.
_MAY_LOOK = Depends(requires_access_dag("GET", param_dag_id=WATCH_DAG))
_MAY_READ_ROWS = Depends(requires_access_dag("PUT", param_dag_id=WATCH_DAG))
_NO_LOGIN = "You are not logged in, or your login has expired. Load Airflow's page again."
_NO_RIGHT = (
    f"Your login may not see this. The dashboard needs the right to view the DAG {WATCH_DAG}, "
    "and its rows and documents the right to edit it."
)
_NOT_KEPT = {"Cache-Control": "no-store"}

app = FastAPI(dependencies=[_MAY_LOOK], openapi_url=None)


@app.get("/")
def dashboard() -> HTMLResponse:
    data = page.read_data(cache(_open_project), profile_name(), is_offline=is_offline())
    return HTMLResponse(page.render(data, airflow_path()), headers=_NOT_KEPT)


@app.get("/plotly.js")
def chart_library() -> Response:
    return Response(
        page.chart_library(), media_type="text/javascript", headers={"Cache-Control": "private, max-age=86400"}
    )


@app.get("/contents", dependencies=[_MAY_READ_ROWS])
def contents(kind: str, name: str, part: str = "") -> Response:
    with _open_contents() as found:
        return Response(page.as_json(found.piece(kind, name, part)), media_type="application/json", headers=_NOT_KEPT)


@app.get("/failing.csv", dependencies=[_MAY_READ_ROWS])
def failing_rows(table: str) -> Response:
    with _open_contents() as found:
        return _as_csv(read_failing(found.db, found.project, found.services, table, found.marks))


@app.get("/rejected.csv", dependencies=[_MAY_READ_ROWS])
def rejected_rows(table: str, file: str = "") -> Response:
    with _open_contents() as found:
        return _as_csv(found.rejected(table, file))


def _as_csv(rows: list[MaskedRow]) -> Response:
    write_csv(text := io.StringIO(), *as_grid(rows))
    return Response(text.getvalue(), media_type="text/csv", headers=_NOT_KEPT | {"Content-Disposition": "attachment"})


@app.exception_handler(HeadwaterError)
def explain(request: Request, error: HeadwaterError) -> Response:
    return _refusal(request, 400, describe(error))


@app.exception_handler(HTTPException)
def turn_away(request: Request, error: HTTPException) -> Response:
    return _refusal(request, error.status_code, _NO_RIGHT if error.detail == "Forbidden" else _NO_LOGIN)


def _refusal(request: Request, status: int, message: str) -> Response:
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"error": message}, status)
    look = "font: 15px system-ui, sans-serif; margin: 4em auto; max-width: 36em; padding: 1em"
    head = '<!doctype html><meta name="color-scheme" content="light dark"><title>Headwater</title>'
    return HTMLResponse(f'{head}<p style="{look}">{escape(message)}</p>', status)


def _open_project() -> tuple[Project, Services]:
    return open_project_of(Path(conf.get("core", "dags_folder")))


@contextmanager
def _open_contents() -> Iterator[Contents]:
    project, services = _open_project()
    with open_ledger(project, services, WAIT_SECONDS) as db:
        yield Contents(db, project, services)
