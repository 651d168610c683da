"""Where Airflow's UI is served."""

from urllib.parse import urlsplit

from airflow.sdk.configuration import conf


def airflow_path() -> str:
    return urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
