/*
description: One row for each gap, with the last bar before it, as quoted.
key: [symbol, date]
columns:
  bar_date: The day of the last bar before the gap.
  close: The close of bar_date, as silver.bars has it.
  sessions_since_bar: The number of sessions since bar_date, counting this one.
*/
-- Along a run of gaps, the session number and the count of gaps rise together.
with runs as (
    select
        symbol,
        date,
        calendar,
        session_number,
        session_number - row_number() over (partition by symbol order by date) as run
    from silver.gaps
),

gaps as (
    select
        symbol,
        date,
        calendar,
        session_number,
        min(session_number) over (partition by symbol, run) - 1 as bar_session_number
    from runs
)

select
    gaps.symbol,
    gaps.date,
    bars.date as bar_date,
    bars.close,
    gaps.session_number - gaps.bar_session_number as sessions_since_bar
from gaps
inner join silver.calendar_days as days
    on gaps.calendar = days.calendar and gaps.bar_session_number = days.session_number and days.is_open
inner join silver.bars as bars on gaps.symbol = bars.symbol and days.date = bars.date
