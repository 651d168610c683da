/*
description: >
  One row for each snapshot's count of shares, and of floating shares, on the newest split basis and without the shares
  that rights issues have added. For four months after either, a count that has not moved is a vendor's lag, and is
  left out.
key: [symbol, measure, date]
columns:
  measure: "What is counted: `shares` for all of them, or `float` for those freely traded."
  shares: The count, adjusted for splits and without the shares that rights issues have added.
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

bases as (
    select
        r.symbol,
        r.measure,
        r.date,
        r.shares as count_given,
        coalesce(splits.factor, 1) as split_factor,
        coalesce(actions.share_factor_to_date, 1) as share_factor,
        lag(r.shares) over snapshots as previous_count,
        ln(lag(coalesce(splits.factor, 1)) over snapshots / coalesce(splits.factor, 1)) as split_step,
        ln(coalesce(actions.share_factor_to_date, 1) / lag(coalesce(actions.share_factor_to_date, 1)) over snapshots)
            as rights_step
    from reported as r
    left join silver.splits as splits
        on r.symbol = splits.symbol and r.date >= splits.previous_date and r.date < splits.date
    left join silver.actions as actions
        on r.symbol = actions.symbol and r.date >= actions.date and r.date < actions.next_date
    window snapshots as (partition by r.symbol, r.measure order by r.date)
)

select
    symbol,
    measure,
    date,
    count_given * split_factor / share_factor as shares
from bases
window basis as (partition by symbol, measure, split_factor, share_factor order by date)
qualify
    coalesce(abs(ln(count_given / first_value(previous_count) over basis)), 1) > 0.03
    -- A split under 3:2 may be how Yahoo writes a spin-off, which adds no shares.
    or (abs(first_value(split_step) over basis) < 0.4 and first_value(rights_step) over basis < 0.06)
    or first_value(date) over basis < date - 120
