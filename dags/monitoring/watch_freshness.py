# Rendered by `headwater render` from headwater.yaml. Edit that, not this.
from datetime import timedelta

import pendulum
from airflow.sdk import DAG, CronTriggerTimetable

from headwater.orchestration.operators import WatchOperator

with DAG(
    dag_id="watch_freshness",
    description="Alerts on sources that are late or never ran, DAGs that lag, and project files with mistakes.",
    doc_md=WatchOperator.ABOUT,
    schedule=CronTriggerTimetable("*/15 * * * *", timezone="UTC"),
    start_date=pendulum.datetime(2026, 1, 1, tz="UTC"),
    catchup=False,
    max_active_runs=1,
    tags=["headwater", "monitoring"],
    default_args={
        "owner": "data-platform",
        "retries": 0,
        "execution_timeout": timedelta(minutes=30),
    },
):
    WatchOperator(task_id="watch", doc_md=WatchOperator.ABOUT)
