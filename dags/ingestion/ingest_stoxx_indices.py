# Rendered by `headwater render` from include/sources/stoxx_indices.yaml. Edit that, not this.
from datetime import timedelta

import pendulum
from airflow.sdk import DAG, CronTriggerTimetable

from headwater.orchestration.operators import (
    RETRY_PASSING_FAULTS,
    BranchStepOperator,
    StepOperator,
    asset,
    describe,
    report_failure,
    trigger_form,
)

with DAG(
    dag_id="ingest_stoxx_indices",
    description="Index definitions, corporate actions, and the calendars of the members' exchanges.",
    schedule=CronTriggerTimetable("10 * * * *", timezone="UTC"),
    start_date=pendulum.datetime(2026, 1, 1, tz="UTC"),
    catchup=False,
    max_active_runs=1,
    dagrun_timeout=timedelta(minutes=180),
    tags=["headwater", "ingestion", "bronze", "stoxx_indices"],
    default_args={
        "owner": "data-platform",
        "pool": "headwater_ingestion",
        "retries": 3,
        "retry_delay": timedelta(seconds=30),
        "retry_exponential_backoff": 2,
        "retry_policy": RETRY_PASSING_FAULTS,
        "execution_timeout": timedelta(minutes=30),
        "on_failure_callback": report_failure,
    },
) as dag:
    fetch = StepOperator(task_id="fetch")
    load = StepOperator(task_id="load")
    validate = BranchStepOperator(task_id="validate")
    notify = StepOperator(task_id="notify")
    release = StepOperator(
        task_id="release",
        outlets=[
            asset("bronze.indices"),
            asset("bronze.members"),
            asset("bronze.listings"),
            asset("bronze.calendar_days"),
            asset("bronze.accepted_jumps"),
            asset("bronze.accepted_moves"),
            asset("bronze.corporate_actions"),
            asset("bronze.ticker_changes"),
        ],
    )

    fetch >> load
    load >> validate
    validate >> notify
    validate >> release

# After the tasks, or each would get a copy of the form for Airflow to validate at every parse.
dag.params.update(trigger_form(is_source=True))
describe(dag, __file__)
