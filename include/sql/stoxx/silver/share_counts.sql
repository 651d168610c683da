/*
description: >
  One row for each snapshot's count of shares, and of floating shares, on the newest split basis and without the shares
  that rights issues have added. A count is plausible if it is within a quarter of the last one that was confirmed.
key: [symbol, measure, date]
incremental: {by: [symbol]}
*/
with reported as (
    select
        symbol,
        'shares' as measure,
        date,
        shares
    from silver.signals_daily
    where shares > 0
    union all
    select
        symbol,
        'float' as measure,
        date,
        float_shares as shares
    from silver.signals_daily
    where float_shares > 0
),

rebased as (
    select
        r.symbol,
        r.measure,
        r.date,
        r.shares * coalesce(splits.factor, 1) / coalesce(actions.share_factor_to_date, 1) as shares
    from reported as r
    left join silver.splits as splits
        on r.symbol = splits.symbol and r.date >= splits.previous_date and r.date < splits.date
    left join silver.actions as actions
        on r.symbol = actions.symbol and r.date >= actions.date and r.date < actions.next_date
),

steps as (
    select
        symbol,
        measure,
        date,
        shares,
        lag(date) over snapshots as previous_date,
        ln(shares / lag(shares) over snapshots) as step,
        ln(lead(shares) over snapshots / shares) as next_step,
        ln(lead(shares, 2) over snapshots / lead(shares) over snapshots) as step_after_next,
        ln(shares / first_value(shares) over snapshots) as distance_from_first
    from rebased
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
        next_step,
        step_after_next,
        count(case when abs(step) > ln(1.25) then 1 end) over (partition by symbol, measure order by date) as run,
        count(case when abs(distance_from_first) <= ln(1.25) then 1 end) over (partition by symbol, measure)
            as count_like_first
    from steps
),

-- The first snapshot has none to agree with. It is trusted, unless it is far from the next two and stays alone.
starts as (
    select
        symbol,
        measure,
        case when abs(next_step) > ln(3) and abs(step_after_next) <= ln(1.25) and count_like_first = 1 then 1 else 0 end
            as trusted_run
    from runs
    where previous_date is null
),

-- A second snapshot confirms a change. One by a factor of three or more needs five, or a month.
confirmations as (
    select
        r.symbol,
        r.measure,
        r.date,
        r.shares,
        r.previous_date,
        r.step,
        r.next_step,
        case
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
        previous_date,
        step,
        next_step,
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
    case when next_step is null then true else false end as is_newest,
    -- Where shares were added, and not by mistake: the earliest day on which that can have happened. Vendors lag.
    case
        when measure = 'shares' and step between ln(1.2) and ln(5) and coalesce(next_step, 0) > -step / 2
            then least(previous_date, date - 45)
    end as added_since
from numbered
