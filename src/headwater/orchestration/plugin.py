"""Puts the dashboard in Airflow's UI. Every Airflow process imports this, so the app itself is loaded on first use."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from headwater.orchestration.base_url import airflow_path
from headwater.orchestration.forms import FormGuard

PREFIX = "/headwater"


class Dashboard:
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from headwater.orchestration.dashboard import app

        await app(scope, receive, send)


def _view(destination: str, route: str, query: str = "") -> dict[str, str]:
    return {
        "name": "Headwater",
        "href": f"{airflow_path()}{PREFIX}/{query}",
        "url_route": route,
        "destination": destination,
    }


class HeadwaterPlugin(AirflowPlugin):
    name = "headwater"
    fastapi_apps = [{"name": "Headwater", "app": Dashboard(), "url_prefix": PREFIX}]  # noqa: RUF012
    fastapi_root_middlewares = [{"name": "Headwater", "middleware": FormGuard}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        _view("nav", "headwater"),
        _view("dag", "headwater_dag", "?dag={DAG_ID}"),
        _view("task_instance", "headwater_task", "?dag={DAG_ID}&task={TASK_ID}"),
    ]
