"""Looks at a form that is sent for one of Headwater's DAGs, before Airflow makes a run of it.

A form that makes no sense is refused where it was filled in, and so leaves no failed run. A run that is started by hand
is named after its action. And the Backfill tab shows the trigger form, but drops what was entered unless a further box
is ticked. No task can tell that it did, so that request is refused too: otherwise a dry run would be a real one.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow.sdk.configuration import conf

from headwater.errors import ActionError
from headwater.orchestration.environment import project_root, run_id_for

_NEW_RUN = re.compile(r"/api/v2/(?:dags/(\w+)/dagRuns|backfills)$")
_DROPPED_FORM = (
    "Tick 'Override parameters on existing runs', and start the backfill again. Without it, Airflow does not send "
    "the fields of this form, such as 'Dry run'."
)


class FormGuard:
    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if not (target := scope.get("method") == "POST" and _NEW_RUN.search(scope["path"])):
            await self._app(scope, receive, send)
            return
        from starlette.requests import Request
        from starlette.responses import JSONResponse

        body, is_from_browser = await Request(scope, receive).body(), b"origin" in dict(scope["headers"])
        try:
            with suppress(ValueError, KeyError, TypeError, AttributeError):  # Airflow says what is wrong with those
                body = _checked(json.loads(body), target[1], is_from_browser=is_from_browser) or body
        except ActionError as error:
            if is_from_browser:  # other clients are shown no form, and expect a run
                await JSONResponse({"detail": f"{error} Nothing was started."}, status_code=400)(scope, receive, send)
                return
        unread = [{"type": "http.request", "body": body}]
        others = [each for each in scope["headers"] if each[0] != b"content-length"]
        scope["headers"] = [*others, (b"content-length", b"%d" % len(body))]

        async def receive_again() -> Any:
            return unread.pop() if unread else await receive()

        await self._app(scope, receive_again, send)


def _checked(request: dict[str, Any], dag: str | None, *, is_from_browser: bool) -> bytes | None:
    """Returns the request to send on, if that is another."""
    from headwater.releases import form

    if not _is_a_unit(dag or request["dag_id"]):
        return None
    if dag is None:
        if is_from_browser and request["dag_run_conf"] is None:
            raise ActionError(_DROPPED_FORM)
        return None
    name = form.name_of_run(request.get("conf") or {})
    return None if request.get("dag_run_id") else json.dumps(request | {"dag_run_id": run_id_for(name)}).encode()


def _is_a_unit(dag: str) -> bool:
    from headwater.orchestration.rendering.dag_files import MARK

    files = (project_root(Path(conf.get("core", "dags_folder"))) / "dags").glob("*/*.py")
    own = (file for file in files if file.stem == dag and file.parent.name != "monitoring")
    return any(file.read_bytes().startswith(MARK.encode()) for file in own)
