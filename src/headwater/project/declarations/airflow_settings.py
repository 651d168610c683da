"""airflow_settings.yaml: connections, pools and variables, in the Astro CLI's schema."""

from pathlib import Path
from typing import Any

from headwater.project.files import read_text
from headwater.project.spec import Spec, parse_yaml

AIRFLOW_SETTINGS_FILE = "airflow_settings.yaml"


class Connection(Spec):
    conn_id: str
    conn_type: str | None = None
    conn_host: str | None = None
    conn_schema: str | None = None
    conn_login: str | None = None
    conn_password: str | None = None
    conn_port: int | None = None
    conn_uri: str | None = None
    conn_extra: str | dict[str, Any] | None = None


class Pool(Spec):
    pool_name: str
    pool_slot: int
    pool_description: str | None = None


class Variable(Spec):
    variable_name: str
    variable_value: str | None = None


class AirflowSettings(Spec):
    connections: list[Connection] | None = None
    pools: list[Pool] | None = None
    variables: list[Variable] | None = None


class _File(Spec):
    airflow: AirflowSettings


def load_airflow_settings(root: Path) -> AirflowSettings:
    return parse_yaml(_File, read_text(root, AIRFLOW_SETTINGS_FILE), AIRFLOW_SETTINGS_FILE).spec.airflow
