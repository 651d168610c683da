"""The dashboard's routes. Airflow leaves a plugin's routes open, so the whole app asks for a login."""

from functools import cache
from pathlib import Path

from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.configuration import conf
from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse, Response

from headwater.dashboard import page
from headwater.orchestration.environment import profile_name
from headwater.orchestration.tasks import open_project_of
from headwater.project.settings import WATCH_DAG

# The page shows rows of every unit, so it is for those who may see the DAG that watches them all.
app = FastAPI(dependencies=[Depends(requires_access_dag("GET", param_dag_id=WATCH_DAG))], openapi_url=None)


@app.get("/")
def dashboard() -> HTMLResponse:
    dags_folder = Path(conf.get("core", "dags_folder"))
    data = page.read_data(cache(lambda: open_project_of(dags_folder)), profile_name())
    return HTMLResponse(page.render(data, "plotly.js"), headers={"Cache-Control": "no-store"})


@app.get("/plotly.js")
def chart_library() -> Response:
    return Response(
        page.chart_library(), media_type="text/javascript", headers={"Cache-Control": "private, max-age=86400"}
    )
