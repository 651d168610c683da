"""A publication's Dataform repository, through the provider's operators. They are in no DAG, so Jinja sees nothing."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from airflow.sdk import Context

from headwater.errors import DataError, TransientError
from headwater.orchestration.step_task import StepTask
from headwater.project.declarations.dataform import Dataform
from headwater.project.settings import Google
from headwater.serve.dataform import Action, Kind, Result
from headwater.stores.connections import needs_extra

POLL_SECONDS = 5.0
_CALL_SECONDS = 60
_ENDED = ("SUCCEEDED", "FAILED", "CANCELLED")
_NEVER_RUN = ("declaration", "bigquery_unit_test")
"""A declaration only names a table, and an invocation leaves unit tests out."""

log = logging.getLogger(__name__)


@dataclass
class Repository:
    settings: Dataform
    google: Google
    location: str
    """BigQuery's."""
    task: StepTask
    context: Context
    compilation: str = ""

    def compile(self, suffix: str, gold: str) -> list[Action]:
        config = {
            "default_database": self.google.project,
            "default_location": self.location,
            "schema_suffix": suffix,
            "vars": {"gold": gold},
        }
        compiled = self._execute(
            "CreateCompilationResult",
            compilation_result={"git_commitish": self.settings.commit, "code_compilation_config": config},
        )
        if errors := [f"{each['path']}: {each['message']}" for each in compiled["compilation_errors"]]:
            raise DataError("\n".join([f"Dataform cannot compile {self.settings.commit}.", *errors]))
        self.compilation = compiled["name"]
        with _own_errors():
            request = {"name": self.compilation}
            actions = self._hook.get_dataform_client().query_compilation_result_actions(request, timeout=_CALL_SECONDS)
            return [action for each in actions if (action := _action(each))]

    def invoke(self, *, is_full_refresh: bool) -> str:
        config = {
            "included_tags": self.settings.tags,
            "transitive_dependencies_included": True,
            "fully_refresh_incremental_tables_enabled": is_full_refresh,
            "service_account": self.settings.service_account,
        }
        started = self._execute(
            "CreateWorkflowInvocation",
            workflow_invocation={"compilation_result": self.compilation, "invocation_config": config},
            asynchronous=True,  # its own wait swallows the API's errors, and cannot be cancelled
        )
        invocation: str = started["name"].rpartition("/")[2]
        self.task.stop_job = partial(self._cancel, invocation)
        return invocation

    def wait(self, invocation: str) -> dict[str, Result]:
        from google.cloud.dataform_v1beta1 import WorkflowInvocationAction

        self._await_end(invocation)
        self.task.stop_job = None
        return {
            ".".join(each["target"][part] for part in ("database", "schema", "name")): Result(
                WorkflowInvocationAction.State(each["state"]).name, each["failure_reason"]
            )
            for each in self._execute("QueryWorkflowInvocationActions", workflow_invocation_id=invocation)
        }

    def stop(self, invocation: str) -> None:
        from google.api_core.exceptions import NotFound

        with _own_errors(), suppress(NotFound):  # it may be of a repository that the publication no longer names
            if self._state(invocation) not in _ENDED:
                self._cancel(invocation)
                self._await_end(invocation)

    def _cancel(self, invocation: str) -> None:
        self._execute("CancelWorkflowInvocation", workflow_invocation_id=invocation)

    def _await_end(self, invocation: str) -> None:
        """Only the task's own timeout ends the wait. If a passing fault did, the next try would cancel good work."""
        while True:
            try:
                with _own_errors():
                    if self._state(invocation) in _ENDED:
                        return
            except TransientError as error:
                log.warning("Asking again about the invocation: %s", error)
            time.sleep(POLL_SECONDS)

    def _state(self, invocation: str) -> str:
        found = self._hook.get_workflow_invocation(
            workflow_invocation_id=invocation, timeout=_CALL_SECONDS, **self._place
        )
        return str(found.state.name)

    def _execute(self, name: str, **arguments: Any) -> Any:
        with needs_extra("gcp"):
            from airflow.providers.google.cloud.operators import dataform
        operator = getattr(dataform, f"Dataform{name}Operator")(
            task_id=self.task.task_id,
            gcp_conn_id=self.google.connection,
            timeout=_CALL_SECONDS,
            **self._place,
            **arguments,
        )
        with _own_errors():
            return operator.execute(self.context)

    @cached_property
    def _hook(self) -> Any:
        from airflow.providers.google.cloud.hooks.dataform import DataformHook

        return DataformHook(gcp_conn_id=self.google.connection)

    @property
    def _place(self) -> dict[str, str]:
        settings = self.settings
        return {"project_id": self.google.project, "region": settings.region, "repository_id": settings.repository}


@contextmanager
def _own_errors() -> Iterator[None]:
    from headwater.stores.google_errors import own_errors

    with own_errors("Dataform"):
        yield


def _action(compiled: Any) -> Action | None:
    """None for what is never run, and for a kind of action that is newer than Google's client."""
    kind = type(compiled).pb(compiled).WhichOneof("compiled_object")
    if kind is None or kind in _NEVER_RUN:
        return None
    details = getattr(compiled, kind)
    return Action(
        target=_name(compiled.target),
        kind=_kind_of(kind, details),
        tags=list(details.tags),
        dependencies=list(map(_name, details.dependency_targets)),
        sql="\n".join(_texts_in(type(details).to_dict(details))),
        is_disabled=details.disabled,
    )


def _texts_in(value: object) -> Iterator[str]:
    """Yields every text of an action, since its SQL is spread over several fields."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
    elif isinstance(value, str):
        yield value


def _kind_of(compiled_as: str, details: Any) -> Kind:
    if compiled_as == "relation" or (compiled_as == "operations" and details.has_output):
        return "table"
    return "assertion" if compiled_as == "assertion" else "other"


def _name(target: Any) -> str:
    return f"{target.database}.{target.schema}.{target.name}"
