"""Looks at a form that is sent for one of Headwater's DAGs, before Airflow makes a run of it.

A form that makes no sense is refused where it was filled in, and so leaves no failed run. A run that is started by hand
is named after its action. And the Backfill tab shows the trigger form, but drops what was entered unless a further box
is ticked. No task can tell that it did, so that request is refused too: otherwise a dry run would be a real one.
"""

import json
import re
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from airflow.sdk.configuration import conf

from headwater.errors import ActionError, HeadwaterError
from headwater.orchestration.environment import project_root, run_id_for

_NEW_RUN = re.compile(r"/api/v2/(?:dags/(\w+)/dagRuns|backfills)$")
_REFUSED = 460
"""For a status that it knows, Airflow's pop-up says only "Bad Request". For this one it shows the reason."""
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
        from starlette.concurrency import run_in_threadpool
        from starlette.requests import Request
        from starlette.responses import JSONResponse

        body, is_from_browser = await Request(scope, receive).body(), b"origin" in dict(scope["headers"])
        try:
            with suppress(ValueError, KeyError, TypeError, AttributeError):  # Airflow says what is wrong with those
                request = json.loads(body)
                body = _checked(request, target[1], is_from_browser=is_from_browser) or body
                if is_from_browser and target[1] and await self._may_see(scope):
                    await run_in_threadpool(_require_sense, request, target[1])
        except ActionError as error:
            if is_from_browser:  # other clients are shown no form, and expect a run
                await JSONResponse({"detail": f"{error} Nothing was started."}, status_code=_REFUSED)(
                    scope, receive, send
                )
                return
        unread = [{"type": "http.request", "body": body}]
        others = [each for each in scope["headers"] if each[0] != b"content-length"]
        scope["headers"] = [*others, (b"content-length", b"%d" % len(body))]

        async def receive_again() -> Any:
            return unread.pop() if unread else await receive()

        await self._app(scope, receive_again, send)

    async def _may_see(self, scope: Any) -> bool:
        """Asks Airflow whether this login may list the DAG's runs. Nobody else is to learn anything from a refusal."""
        statuses: list[int | None] = []

        async def no_body() -> Any:
            return {"type": "http.request", "body": b""}

        async def note_status(message: Any) -> None:
            statuses.append(message.get("status"))

        await self._app(scope | {"method": "GET", "query_string": b"limit=1"}, no_body, note_status)
        return statuses[0] == HTTPStatus.OK


def _require_sense(request: dict[str, Any], dag: str) -> None:
    """If the project or its ledger cannot be read now, the run is made, and its first task decides."""
    from headwater.orchestration.tasks import open_project_of
    from headwater.releases import form
    from headwater.running.sensible_forms import require_sense

    try:
        if _is_a_unit(dag):
            asked = form.intent_of(request.get("conf") or {}, is_by_hand=True)
            require_sense(*open_project_of(Path(conf.get("core", "dags_folder"))), dag, asked)
    except HeadwaterError as error:
        if isinstance(error, ActionError):
            raise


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
