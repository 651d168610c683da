/*
description: >
  One row for each row of silver.reported_shares. A count is plausible if it is within a quarter of the last one that
  was confirmed.
key: [symbol, measure, date]
columns:
  is_plausible: Whether the count is within a factor of 1.25 of the last confirmed one, which may be itself.
  is_newest: Whether it is the symbol's last count of this measure.
  added_since: >-
    Where shares rose by over a fifth, under fivefold and for good, the day after which that is taken to have happened:
    that of the count before, or 45 days back if that is earlier. Else null.
*/
with steps as (
    select
        symbol,
        measure,
        date,
        shares,
        lag(date) over snapshots as previous_date,
        ln(shares / lag(shares) over snapshots) as step,
        ln(lead(shares) over snapshots / lag(shares) over snapshots) as lasting_step,
        ln(shares / lag(shares, 2) over snapshots) as step_from_earlier,
        ln(shares / first_value(shares) over snapshots) as step_from_first
    from silver.reported_shares
    window snapshots as (partition by symbol, measure order by date)
),

-- A run is a series of snapshots that each agree with the one before.
runs as (
    select
        symbol,
        measure,
        date,
        shares,
        previous_date,
        step,
        step_from_first,
        count(case when abs(step) > ln(1.25) then 1 end) over (partition by symbol, measure order by date) as run,
        -- Where shares were added, and no snapshot was a slip: the earliest day on which that can have happened.
        case
            when measure = 'shares' and step < ln(5) and least(step, lasting_step, step_from_earlier) > ln(1.2)
                then least(previous_date, date - 45)
        end as added_since
    from steps
),

first_runs as (
    select
        symbol,
        measure,
        count(case when run = 0 then 1 end) as first_count,
        count(case when run = 1 then 1 end) as second_count,
        count(case when run > 1 and abs(step_from_first) <= ln(1.25) then 1 end) as returns_to_first,
        max(case when run = 1 then abs(step) end) as step_between,
        date_diff('day', min(date), min(case when run = 1 then date end)) as first_days
    from runs
    group by symbol, measure
),

-- The first run has none to agree with. It is trusted, unless it is short, stays alone, and is far off or soon over.
starts as (
    select
        symbol,
        measure,
        case
            when first_count >= 5 or second_count < 2 * first_count or returns_to_first > 0 then 0
            when step_between > ln(3) or (first_count = 1 and first_days <= 7) then 1
            else 0
        end as trusted_run
    from first_runs
),

-- A second snapshot confirms a change. One by a factor of three or more needs five, or a month.
confirmations as (
    select
        r.symbol,
        r.measure,
        r.date,
        r.shares,
        r.added_since,
        case
            when r.run < starts.trusted_run then null
            when r.run = starts.trusted_run then r.shares
            when row_number() over own_run >= 2 and abs(first_value(r.step) over own_run) < ln(3) then r.shares
            when row_number() over own_run >= 5 or first_value(r.date) over own_run <= r.date - 30 then r.shares
        end as confirmed
    from runs as r
    inner join starts on r.symbol = starts.symbol and r.measure = starts.measure
    window own_run as (partition by r.symbol, r.measure, r.run order by r.date)
),

numbered as (
    select
        symbol,
        measure,
        date,
        shares,
        added_since,
        confirmed,
        count(confirmed) over (partition by symbol, measure order by date) as confirmation
    from confirmations
)

select
    symbol,
    measure,
    date,
    shares,
    case
        when abs(ln(shares / max(confirmed) over (partition by symbol, measure, confirmation))) <= ln(1.25) then true
        else false
    end as is_plausible,
    case when date = max(date) over (partition by symbol, measure) then true else false end as is_newest,
    added_since
from numbered
