"""Airflow's Backfill tab shows the trigger form, but drops what was entered unless a further box is ticked.

No task can tell that it did, so the request is refused, and the tab shows why. Otherwise a dry run would be a real one.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow.sdk.configuration import conf

from headwater.orchestration.environment import project_root

_REFUSAL = (
    "Tick 'Override parameters on existing runs', and start the backfill again. Without it, Airflow does not send "
    "the fields of this form, such as 'Dry run'. Nothing was started."
)


class RequireBackfillFields:
    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if not _is_backfill_from_browser(scope):
            await self._app(scope, receive, send)
            return
        from starlette.requests import Request
        from starlette.responses import JSONResponse

        body = await Request(scope, receive).body()
        if _drops_our_form(body):
            await JSONResponse({"detail": _REFUSAL}, status_code=400)(scope, receive, send)
            return
        unread = [{"type": "http.request", "body": body}]

        async def receive_again() -> Any:
            return unread.pop() if unread else await receive()

        await self._app(scope, receive_again, send)


def _is_backfill_from_browser(scope: Any) -> bool:
    """Other clients are shown no form, and may leave it out."""
    is_backfill = scope.get("method") == "POST" and scope["path"].endswith("/api/v2/backfills")
    return is_backfill and b"origin" in dict(scope["headers"])


def _drops_our_form(body: bytes) -> bool:
    with suppress(ValueError, KeyError, TypeError):
        request = json.loads(body)
        return request["dag_run_conf"] is None and _is_rendered(request["dag_id"])
    return False


def _is_rendered(dag: str) -> bool:
    from headwater.orchestration.rendering import MARK

    files = (project_root(Path(conf.get("core", "dags_folder"))) / "dags").glob("*/*.py")
    return any(file.stem == dag and file.read_bytes().startswith(MARK.encode()) for file in files)
