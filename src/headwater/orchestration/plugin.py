"""Puts the dashboard in Airflow's UI. Every Airflow process imports this, so the app itself is loaded on first use."""

from typing import Any
from urllib.parse import urlsplit

from airflow.plugins_manager import AirflowPlugin
from airflow.sdk.configuration import conf

from headwater.orchestration.backfill_form import RequireBackfillFields

PREFIX = "/headwater"


class Dashboard:
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from headwater.orchestration.dashboard import app

        await app(scope, receive, send)


class HeadwaterPlugin(AirflowPlugin):
    name = "headwater"
    fastapi_apps = [{"name": "Headwater", "app": Dashboard(), "url_prefix": PREFIX}]  # noqa: RUF012
    fastapi_root_middlewares = [{"name": "Headwater", "middleware": RequireBackfillFields}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": "Headwater",
            "href": f"{urlsplit(conf.get('api', 'base_url', fallback='') or '').path.rstrip('/')}{PREFIX}/",
            "url_route": "headwater",
            "destination": "nav",
        }
    ]
