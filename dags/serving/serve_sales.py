# Rendered by `headwater render` from include/publications/sales.yaml. Edit that, not this.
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
    dag_id="serve_sales",
    description="Publishes the sales totals, under a control document of their own.",
    schedule=AssetOrTimeSchedule(
        assets=AssetAny(asset("gold.product_totals")),
        timetable=CronTriggerTimetable("0 * * * *", timezone="UTC"),
    ),
    start_date=pendulum.datetime(2026, 1, 1, tz="UTC"),
    catchup=False,
    max_active_runs=1,
    dagrun_timeout=timedelta(minutes=180),
    tags=["headwater", "serving", "sales"],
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
        inlets=[asset("gold.product_totals")],
    )
    build_marts = StepOperator(task_id="build_marts")
    write_documents = StepOperator(task_id="write_documents")
    validate_serving = StepOperator(task_id="validate_serving")
    update_control_document = StepOperator(
        task_id="update_control_document",
        inlets=[asset("gold.product_totals")],
        outlets=[
            asset("marts.sales_products"),
            asset("marts.sales_summary"),
            asset("serving_control/sales"),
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
