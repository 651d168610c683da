# Rendered by `headwater render` from include/publications/stoxx.yaml. Edit that, not this.
from datetime import timedelta

import pendulum
from airflow.sdk import DAG, AssetAny, AssetOrTimeSchedule, CronTriggerTimetable

from headwater.orchestration.operators import (
    RETRY_PASSING_FAULTS,
    StepOperator,
    asset,
    describe,
    report_failure,
    trigger_form,
)

with DAG(
    dag_id="serve_stoxx",
    description="Builds the stoxx marts, publishes them as documents, and updates the control document.",
    schedule=AssetOrTimeSchedule(
        assets=AssetAny(
            asset("gold.attribution"),
            asset("gold.benchmark_days"),
            asset("gold.constituents"),
            asset("gold.country_weights"),
            asset("gold.index_performance"),
            asset("gold.index_status"),
            asset("gold.indices"),
            asset("gold.scores_daily"),
            asset("gold.scores_quarterly"),
        ),
        timetable=CronTriggerTimetable("0 * * * *", timezone="UTC"),
    ),
    start_date=pendulum.datetime(2026, 1, 1, tz="UTC"),
    catchup=False,
    max_active_runs=1,
    dagrun_timeout=timedelta(minutes=180),
    tags=["headwater", "serving", "stoxx"],
    default_args={
        "owner": "data-platform",
        "pool": "headwater_serving",
        "retries": 3,
        "retry_delay": timedelta(seconds=30),
        "retry_exponential_backoff": 2,
        "retry_policy": RETRY_PASSING_FAULTS,
        "execution_timeout": timedelta(minutes=30),
        "on_failure_callback": report_failure,
    },
) as dag:
    plan = StepOperator(task_id="plan")
    sync_gold = StepOperator(
        task_id="sync_gold",
        inlets=[
            asset("gold.attribution"),
            asset("gold.benchmark_days"),
            asset("gold.constituents"),
            asset("gold.country_weights"),
            asset("gold.index_performance"),
            asset("gold.index_status"),
            asset("gold.indices"),
            asset("gold.scores_daily"),
            asset("gold.scores_quarterly"),
        ],
    )
    build_marts = StepOperator(task_id="build_marts")
    write_documents = StepOperator(task_id="write_documents")
    validate_serving = StepOperator(task_id="validate_serving")
    update_control_document = StepOperator(
        task_id="update_control_document",
        inlets=[
            asset("gold.attribution"),
            asset("gold.benchmark_days"),
            asset("gold.constituents"),
            asset("gold.country_weights"),
            asset("gold.index_performance"),
            asset("gold.index_status"),
            asset("gold.indices"),
            asset("gold.scores_daily"),
            asset("gold.scores_quarterly"),
        ],
        outlets=[
            asset("marts.constituent_screener"),
            asset("marts.index_factsheet"),
            asset("marts.index_history"),
            asset("marts.sector_heatmap"),
            asset("serving_control/current"),
        ],
    )

    plan >> sync_gold
    sync_gold >> build_marts
    build_marts >> write_documents
    write_documents >> validate_serving
    validate_serving >> update_control_document

# After the tasks, or each would get a copy of the form for Airflow to validate at every parse.
dag.params.update(trigger_form())
describe(dag, __file__)
