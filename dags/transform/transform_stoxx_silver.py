# Rendered by `headwater render` from include/sql/stoxx/silver. Edit that, not this.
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
    dag_id="transform_stoxx_silver",
    description="Builds and checks the silver tables of stoxx, and releases them together.",
    schedule=AssetOrTimeSchedule(
        assets=AssetAny(
            asset("bronze.accepted_jumps"),
            asset("bronze.accepted_moves"),
            asset("bronze.calendar_days"),
            asset("bronze.corporate_actions"),
            asset("bronze.file_fundamentals"),
            asset("bronze.file_fx"),
            asset("bronze.file_prices"),
            asset("bronze.indices"),
            asset("bronze.listings"),
            asset("bronze.members"),
            asset("bronze.ticker_changes"),
            asset("bronze.yahoo_fetches"),
            asset("bronze.yahoo_fundamentals"),
            asset("bronze.yahoo_fx"),
            asset("bronze.yahoo_prices"),
        ),
        timetable=CronTriggerTimetable("0 * * * *", timezone="UTC"),
    ),
    start_date=pendulum.datetime(2026, 1, 1, tz="UTC"),
    catchup=False,
    max_active_runs=1,
    dagrun_timeout=timedelta(minutes=180),
    tags=["headwater", "transform", "silver", "stoxx"],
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
    silver_calendar_days = StepOperator(
        task_id="calendar_days",
        inlets=[asset("bronze.calendar_days")],
    )
    silver_moved_events = StepOperator(
        task_id="moved_events",
        inlets=[
            asset("bronze.calendar_days"),
            asset("bronze.file_prices"),
            asset("bronze.listings"),
            asset("bronze.ticker_changes"),
            asset("bronze.yahoo_prices"),
        ],
    )
    silver_rebased_bars = StepOperator(
        task_id="rebased_bars",
        inlets=[
            asset("bronze.file_prices"),
            asset("bronze.yahoo_prices"),
        ],
    )
    silver_renamed_bars = StepOperator(
        task_id="renamed_bars",
        inlets=[
            asset("bronze.file_prices"),
            asset("bronze.ticker_changes"),
            asset("bronze.yahoo_prices"),
        ],
    )
    silver_fx_rates = StepOperator(
        task_id="fx_rates",
        inlets=[
            asset("bronze.file_fx"),
            asset("bronze.yahoo_fx"),
        ],
    )
    silver_members = StepOperator(
        task_id="members",
        inlets=[
            asset("bronze.listings"),
            asset("bronze.members"),
        ],
    )
    silver_indices = StepOperator(
        task_id="indices",
        inlets=[asset("bronze.indices")],
    )
    silver_snapshots = StepOperator(
        task_id="snapshots",
        inlets=[
            asset("bronze.file_fundamentals"),
            asset("bronze.ticker_changes"),
            asset("bronze.yahoo_fundamentals"),
        ],
    )
    silver_bars = StepOperator(
        task_id="bars",
        inlets=[
            asset("bronze.file_prices"),
            asset("bronze.yahoo_prices"),
        ],
    )
    silver_daily_rates = StepOperator(task_id="daily_rates")
    silver_signals_quarterly = StepOperator(task_id="signals_quarterly")
    silver_bar_months = StepOperator(
        task_id="bar_months",
        inlets=[
            asset("bronze.calendar_days"),
            asset("bronze.listings"),
        ],
    )
    silver_spans = StepOperator(task_id="spans")
    silver_splits = StepOperator(task_id="splits")
    silver_gaps = StepOperator(task_id="gaps")
    silver_securities = StepOperator(
        task_id="securities",
        inlets=[
            asset("bronze.listings"),
            asset("bronze.yahoo_fetches"),
        ],
    )
    silver_carried_closes = StepOperator(task_id="carried_closes")
    silver_mixed_multiples = StepOperator(task_id="mixed_multiples")
    silver_prices = StepOperator(
        task_id="prices",
        inlets=[
            asset("bronze.calendar_days"),
            asset("bronze.listings"),
        ],
    )
    silver_actions = StepOperator(
        task_id="actions",
        inlets=[
            asset("bronze.corporate_actions"),
            asset("bronze.listings"),
        ],
    )
    silver_year_ends = StepOperator(task_id="year_ends")
    silver_dividends = StepOperator(task_id="dividends")
    silver_price_trends = StepOperator(task_id="price_trends")
    silver_signals_daily = StepOperator(task_id="signals_daily")
    silver_holdings = StepOperator(task_id="holdings")
    silver_reported_shares = StepOperator(task_id="reported_shares")
    silver_share_counts = StepOperator(task_id="share_counts")
    silver_shares = StepOperator(task_id="shares")
    silver_suspect_moves = StepOperator(task_id="suspect_moves")
    silver_symbol_notices = StepOperator(
        task_id="symbol_notices",
        inlets=[
            asset("bronze.corporate_actions"),
            asset("bronze.listings"),
            asset("bronze.ticker_changes"),
            asset("bronze.yahoo_fetches"),
        ],
    )
    silver_suspect_jumps = StepOperator(
        task_id="suspect_jumps",
        inlets=[
            asset("bronze.accepted_jumps"),
            asset("bronze.accepted_moves"),
            asset("bronze.ticker_changes"),
        ],
    )
    release = StepOperator(
        task_id="release",
        inlets=[
            asset("bronze.accepted_jumps"),
            asset("bronze.accepted_moves"),
            asset("bronze.calendar_days"),
            asset("bronze.corporate_actions"),
            asset("bronze.file_fundamentals"),
            asset("bronze.file_fx"),
            asset("bronze.file_prices"),
            asset("bronze.indices"),
            asset("bronze.listings"),
            asset("bronze.members"),
            asset("bronze.ticker_changes"),
            asset("bronze.yahoo_fetches"),
            asset("bronze.yahoo_fundamentals"),
            asset("bronze.yahoo_fx"),
            asset("bronze.yahoo_prices"),
        ],
        outlets=[
            asset("silver.actions"),
            asset("silver.bar_months"),
            asset("silver.bars"),
            asset("silver.calendar_days"),
            asset("silver.carried_closes"),
            asset("silver.daily_rates"),
            asset("silver.dividends"),
            asset("silver.fx_rates"),
            asset("silver.gaps"),
            asset("silver.holdings"),
            asset("silver.indices"),
            asset("silver.members"),
            asset("silver.mixed_multiples"),
            asset("silver.moved_events"),
            asset("silver.price_trends"),
            asset("silver.prices"),
            asset("silver.rebased_bars"),
            asset("silver.renamed_bars"),
            asset("silver.reported_shares"),
            asset("silver.securities"),
            asset("silver.share_counts"),
            asset("silver.shares"),
            asset("silver.signals_daily"),
            asset("silver.signals_quarterly"),
            asset("silver.snapshots"),
            asset("silver.spans"),
            asset("silver.splits"),
            asset("silver.suspect_jumps"),
            asset("silver.suspect_moves"),
            asset("silver.symbol_notices"),
            asset("silver.year_ends"),
        ],
    )

    plan >> silver_calendar_days
    plan >> silver_moved_events
    plan >> silver_rebased_bars
    plan >> silver_renamed_bars
    plan >> silver_fx_rates
    plan >> silver_members
    plan >> silver_indices
    plan >> silver_snapshots
    [silver_moved_events, silver_rebased_bars, silver_renamed_bars] >> silver_bars
    silver_fx_rates >> silver_daily_rates
    silver_snapshots >> silver_signals_quarterly
    silver_bars >> silver_bar_months
    silver_bar_months >> silver_spans
    silver_bar_months >> silver_splits
    [silver_calendar_days, silver_spans] >> silver_gaps
    [silver_snapshots, silver_spans] >> silver_securities
    silver_gaps >> silver_carried_closes
    [silver_fx_rates, silver_securities] >> silver_mixed_multiples
    [silver_carried_closes, silver_securities, silver_splits] >> silver_prices
    silver_prices >> silver_actions
    silver_prices >> silver_year_ends
    silver_actions >> silver_dividends
    [silver_actions, silver_year_ends] >> silver_price_trends
    [silver_dividends, silver_mixed_multiples] >> silver_signals_daily
    [silver_members, silver_signals_daily] >> silver_holdings
    silver_signals_daily >> silver_reported_shares
    silver_reported_shares >> silver_share_counts
    silver_share_counts >> silver_shares
    [silver_price_trends, silver_share_counts] >> silver_suspect_moves
    [silver_indices, silver_shares] >> silver_symbol_notices
    [silver_indices, silver_members, silver_suspect_moves] >> silver_suspect_jumps
    [
        silver_daily_rates,
        silver_signals_quarterly,
        silver_holdings,
        silver_symbol_notices,
        silver_suspect_jumps,
    ] >> release

# After the tasks, or each would get a copy of the form for Airflow to validate at every parse.
dag.params.update(trigger_form())
describe(dag, __file__)
