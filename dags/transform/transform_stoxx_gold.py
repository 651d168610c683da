# Rendered by `headwater render` from include/sql/stoxx/gold. Edit that, not this.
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
    dag_id="transform_stoxx_gold",
    description="Builds and checks the gold tables of stoxx, and releases them together.",
    schedule=AssetOrTimeSchedule(
        assets=AssetAny(
            asset("silver.actions"),
            asset("silver.calendar_days"),
            asset("silver.carried_closes"),
            asset("silver.daily_rates"),
            asset("silver.dividends"),
            asset("silver.fx_rates"),
            asset("silver.holdings"),
            asset("silver.indices"),
            asset("silver.members"),
            asset("silver.price_trends"),
            asset("silver.prices"),
            asset("silver.securities"),
            asset("silver.share_counts"),
            asset("silver.shares"),
            asset("silver.signals_daily"),
            asset("silver.signals_quarterly"),
            asset("silver.spans"),
            asset("silver.suspect_jumps"),
        ),
        timetable=CronTriggerTimetable("0 * * * *", timezone="UTC"),
    ),
    start_date=pendulum.datetime(2026, 1, 1, tz="UTC"),
    catchup=False,
    max_active_runs=1,
    dagrun_timeout=timedelta(minutes=180),
    tags=["headwater", "transform", "gold", "stoxx"],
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
    gold_index_calendar = StepOperator(
        task_id="index_calendar",
        inlets=[
            asset("silver.calendar_days"),
            asset("silver.indices"),
            asset("silver.members"),
            asset("silver.spans"),
            asset("silver.suspect_jumps"),
        ],
    )
    gold_score_inputs = StepOperator(
        task_id="score_inputs",
        inlets=[
            asset("silver.fx_rates"),
            asset("silver.members"),
            asset("silver.securities"),
            asset("silver.signals_daily"),
            asset("silver.signals_quarterly"),
            asset("silver.suspect_jumps"),
        ],
    )
    gold_member_days = StepOperator(
        task_id="member_days",
        inlets=[
            asset("silver.actions"),
            asset("silver.calendar_days"),
            asset("silver.daily_rates"),
            asset("silver.dividends"),
            asset("silver.holdings"),
            asset("silver.indices"),
            asset("silver.members"),
            asset("silver.prices"),
            asset("silver.shares"),
            asset("silver.spans"),
        ],
    )
    gold_score_parts = StepOperator(
        task_id="score_parts",
        inlets=[
            asset("silver.signals_daily"),
            asset("silver.signals_quarterly"),
        ],
    )
    gold_index_tallies = StepOperator(task_id="index_tallies")
    gold_scores = StepOperator(task_id="scores")
    gold_index_days = StepOperator(
        task_id="index_days",
        inlets=[
            asset("silver.indices"),
            asset("silver.members"),
        ],
    )
    gold_scores_quarterly = StepOperator(
        task_id="scores_quarterly",
        inlets=[asset("silver.signals_quarterly")],
    )
    gold_counted_days = StepOperator(
        task_id="counted_days",
        inlets=[asset("silver.indices")],
    )
    gold_member_findings = StepOperator(
        task_id="member_findings",
        inlets=[
            asset("silver.calendar_days"),
            asset("silver.carried_closes"),
            asset("silver.holdings"),
            asset("silver.indices"),
            asset("silver.members"),
            asset("silver.share_counts"),
            asset("silver.spans"),
        ],
    )
    gold_index_weights = StepOperator(
        task_id="index_weights",
        inlets=[asset("silver.indices")],
    )
    gold_index_returns = StepOperator(
        task_id="index_returns",
        inlets=[asset("silver.signals_daily")],
    )
    gold_index_performance = StepOperator(
        task_id="index_performance",
        inlets=[asset("silver.indices")],
    )
    gold_benchmark_days = StepOperator(
        task_id="benchmark_days",
        inlets=[
            asset("silver.indices"),
            asset("silver.prices"),
        ],
    )
    gold_constituents = StepOperator(
        task_id="constituents",
        inlets=[
            asset("silver.price_trends"),
            asset("silver.securities"),
        ],
    )
    gold_member_months = StepOperator(task_id="member_months")
    gold_scores_daily = StepOperator(
        task_id="scores_daily",
        inlets=[
            asset("silver.price_trends"),
            asset("silver.signals_daily"),
        ],
    )
    gold_index_status = StepOperator(
        task_id="index_status",
        inlets=[
            asset("silver.fx_rates"),
            asset("silver.indices"),
            asset("silver.suspect_jumps"),
        ],
    )
    gold_country_weights = StepOperator(task_id="country_weights")
    gold_attribution = StepOperator(
        task_id="attribution",
        inlets=[
            asset("silver.indices"),
            asset("silver.securities"),
        ],
    )
    gold_indices = StepOperator(
        task_id="indices",
        inlets=[asset("silver.indices")],
    )
    release = StepOperator(
        task_id="release",
        inlets=[
            asset("silver.actions"),
            asset("silver.calendar_days"),
            asset("silver.carried_closes"),
            asset("silver.daily_rates"),
            asset("silver.dividends"),
            asset("silver.fx_rates"),
            asset("silver.holdings"),
            asset("silver.indices"),
            asset("silver.members"),
            asset("silver.price_trends"),
            asset("silver.prices"),
            asset("silver.securities"),
            asset("silver.share_counts"),
            asset("silver.shares"),
            asset("silver.signals_daily"),
            asset("silver.signals_quarterly"),
            asset("silver.spans"),
            asset("silver.suspect_jumps"),
        ],
        outlets=[
            asset("gold.attribution"),
            asset("gold.benchmark_days"),
            asset("gold.constituents"),
            asset("gold.counted_days"),
            asset("gold.country_weights"),
            asset("gold.index_calendar"),
            asset("gold.index_days"),
            asset("gold.index_performance"),
            asset("gold.index_returns"),
            asset("gold.index_status"),
            asset("gold.index_tallies"),
            asset("gold.index_weights"),
            asset("gold.indices"),
            asset("gold.member_days"),
            asset("gold.member_findings"),
            asset("gold.member_months"),
            asset("gold.score_inputs"),
            asset("gold.score_parts"),
            asset("gold.scores"),
            asset("gold.scores_daily"),
            asset("gold.scores_quarterly"),
        ],
    )

    plan >> gold_index_calendar
    plan >> gold_score_inputs
    gold_index_calendar >> gold_member_days
    gold_score_inputs >> gold_score_parts
    gold_member_days >> gold_index_tallies
    gold_score_parts >> gold_scores
    gold_index_tallies >> gold_index_days
    gold_scores >> gold_scores_quarterly
    gold_index_days >> gold_counted_days
    gold_index_days >> gold_member_findings
    gold_counted_days >> gold_index_weights
    gold_index_weights >> gold_index_returns
    gold_index_returns >> gold_index_performance
    gold_index_performance >> gold_benchmark_days
    gold_index_performance >> gold_constituents
    gold_index_performance >> gold_member_months
    [gold_index_performance, gold_scores] >> gold_scores_daily
    [gold_benchmark_days, gold_member_findings] >> gold_index_status
    gold_constituents >> gold_country_weights
    gold_member_months >> gold_attribution
    gold_index_status >> gold_indices
    [
        gold_scores_quarterly,
        gold_scores_daily,
        gold_country_weights,
        gold_attribution,
        gold_indices,
    ] >> release

# After the tasks, or each would get a copy of the form for Airflow to validate at every parse.
dag.params.update(trigger_form())
describe(dag, __file__)
