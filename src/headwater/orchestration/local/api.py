"""The few calls that Headwater makes to Airflow's REST API."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from headwater.errors import TransientError, UsageError
from headwater.project.declarations.airflow_settings import AirflowSettings, Connection
from headwater.stores.connections import parse_connection

Record = dict[str, Any]
_PAGE = 100
_CONNECTION_FIELDS = ("host", "port", "schema", "login", "password")


@dataclass
class AirflowApi:
    url: str
    username: str
    password: str
    token: str | None = None
    """In place of the login."""
    version: int = 2
    """Of the API. Airflow 3 has 2."""

    def __post_init__(self) -> None:
        import httpx  # every `run` looks for an Airflow, and most find none

        self._client = httpx.Client(base_url=self.url, timeout=60, trust_env=bool(self.token))
        if self.token:
            self._client.headers["Authorization"] = f"Bearer {self.token}"

    def use_airflow_2(self) -> None:
        """Airflow 2's API is used only for reading runs."""
        self.version = 1
        if not self.token:
            self._client.auth = (self.username, self.password)

    def close(self) -> None:
        self._client.close()

    def call(self, method: str, path: str, *, tolerate: int = 0, **options: Any) -> Record | None:
        """None for the tolerated status."""
        import httpx

        try:
            reply = self._client.request(method, f"/api/v{self.version}{path}", **options)
            logs_in = self.version == 2 and not self.token
            if reply.status_code in (401, 403) and logs_in:  # the first call, or the token has expired
                login = self._client.post("/auth/token", json={"username": self.username, "password": self.password})
                self._client.headers["Authorization"] = f"Bearer {login.raise_for_status().json()['access_token']}"
                reply = self._client.request(method, f"/api/v2{path}", **options)
            if reply.status_code == tolerate:
                return None
            return dict((reply.json() if reply.raise_for_status().content else None) or {})
        except httpx.HTTPError as error:
            if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403):
                raise UsageError(
                    f"Airflow at {self.url} refused the login, or does not let it {method} {path}."
                ) from None
            raise TransientError(f"Airflow did not accept {method} {path}: {error}") from error

    def listing(self, path: str, key: str, **filters: Any) -> list[Record]:
        found: list[Record] = []
        while True:
            page = self.call("GET", path, tolerate=404, params={**filters, "limit": _PAGE, "offset": len(found)})
            found += page[key] if page else []
            if not page or not page[key] or len(found) >= page["total_entries"]:
                return found

    def dags(self) -> dict[str, Record]:
        return {each["dag_id"]: each for each in self.listing("/dags", "dags")}

    def set_paused(self, dag: str, is_paused: bool) -> None:
        self.call("PATCH", f"/dags/{dag}", json={"is_paused": is_paused})

    def trigger(self, dag: str, run_id: str | None = None, /, **conf: object) -> Record:
        body = {"dag_run_id": run_id, "logical_date": None, "conf": conf}
        return self.call("POST", f"/dags/{dag}/dagRuns", json=body) or {}

    def emit(self, events: Mapping[str, Mapping[str, Any]]) -> None:
        """Emits an event for each of these Assets that Airflow knows."""
        known = {each["name"]: each["id"] for each in self.listing("/assets", "assets")}
        for name in filter(known.get, events):
            event = {"asset_id": known[name], "extra": events[name]}
            # On SQLite, the run that the last event started can make this one fail.
            if self.call("POST", "/assets/events", tolerate=500, json=event) is None:
                self.call("POST", "/assets/events", json=event)

    def runs(self, dag: str = "~", **filters: Any) -> list[Record]:
        return self.listing(f"/dags/{dag}/dagRuns", "dag_runs", order_by="id", **filters)

    def tasks(self, run: Record) -> dict[str, Record]:
        return {each["task_id"]: each for each in self.task_instances(run)}

    def task_instances(self, run: Record) -> list[Record]:
        path = f"/dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'], safe='')}/taskInstances"
        return self.listing(path, "task_instances", **({"order_by": "id"} if self.version == 2 else {}))

    def is_quiet(self) -> bool:
        """No run is active, and no event is about to start one."""

        awake = [name for name, dag in self.dags().items() if not dag["is_paused"]]

        def is_busy() -> bool:
            active = self.runs(state=["queued", "running"])
            return any(run["state"] == "running" or run["dag_id"] in awake for run in active)

        if is_busy():
            return False
        queued = any(self.listing(f"/dags/{name}/assets/queuedEvents", "queued_events") for name in awake)
        return not queued and not is_busy()

    def apply(self, settings: AirflowSettings) -> None:
        """Sets only what the file gives, so that a password typed into the UI stays."""
        for pool in settings.pools or ():
            values = {"slots": pool.pool_slot, "description": pool.pool_description or "", "include_deferred": False}
            self._upsert("/pools", {"name": pool.pool_name}, values, rename={"name": "pool"})
        for variable in settings.variables or ():
            self._upsert("/variables", {"key": variable.variable_name}, {"value": variable.variable_value or ""})
        for connection in settings.connections or ():
            self._upsert("/connections", {"connection_id": connection.conn_id}, _connection_fields(connection))

    def _upsert(self, path: str, identity: Record, values: Record, rename: dict[str, str] | None = None) -> None:
        given = {name: value for name, value in values.items() if value is not None}
        if self.call("POST", path, tolerate=409, json=identity | given) is None:
            [(field, name)] = identity.items()
            body = {(rename or {}).get(field, field): name, **given}
            self.call("PATCH", f"{path}/{quote(name, safe='')}", json=body, params={"update_mask": list(given)})


def _connection_fields(connection: Connection) -> Record:
    try:
        uri = parse_connection(connection.conn_uri or "generic://")
    except ValueError:
        raise UsageError(f"the conn_uri of '{connection.conn_id}' is not a URI.") from None
    given = {name: getattr(connection, f"conn_{name}") or getattr(uri, name) for name in _CONNECTION_FIELDS}
    extra = connection.conn_extra or uri.extra
    as_text = extra if isinstance(extra, str) else json.dumps(extra)
    return given | {"conn_type": connection.conn_type or uri.conn_type, "extra": as_text if extra else None}
