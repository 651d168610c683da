# Rendered by `headwater render` from include/sql/sales/gold. Edit that, not this.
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
    dag_id="transform_sales_gold",
    description="Builds and checks the gold tables of sales, and releases them together.",
    schedule=AssetOrTimeSchedule(
        assets=AssetAny(asset("silver.sales")),
        timetable=CronTriggerTimetable("0 * * * *", timezone="UTC"),
    ),
    start_date=pendulum.datetime(2026, 1, 1, tz="UTC"),
    catchup=False,
    max_active_runs=1,
    dagrun_timeout=timedelta(minutes=180),
    tags=["headwater", "transform", "gold", "sales"],
    default_args={
        "owner": "data-platform",
        "pool": "headwater_transform",
        "retries": 3,
        "retry_delay": timedelta(seconds=30),
        "retry_exponential_backoff": 2,
        "retry_policy": RETRY_PASSING_FAULTS,
        "execution_timeout": timedelta(minutes=30),
        "on_failure_callback": report_failure,
    },
) as dag:
    plan = StepOperator(task_id="plan")
    gold_product_totals = StepOperator(
        task_id="product_totals",
        inlets=[asset("silver.sales")],
    )
    release = StepOperator(
        task_id="release",
        inlets=[asset("silver.sales")],
        outlets=[asset("gold.product_totals")],
    )

    plan >> gold_product_totals
    gold_product_totals >> release

# After the tasks, or each would get a copy of the form for Airflow to validate at every parse.
dag.params.update(trigger_form())
describe(dag, __file__)
