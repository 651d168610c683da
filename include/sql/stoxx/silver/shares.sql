/*
description: >
  One row for each plausible share count, on the basis of silver.reported_shares. It holds from from_date to the day
  before next_date, and the first one also stands, as an estimate, for all earlier days. So does the float.
key: [symbol, date]
columns:
  from_date: The count's date. 1900-01-01 for the symbol's first.
  next_date: The day of the symbol's next plausible count. 9999-12-31 for the last.
  shares: The company's shares, adjusted for splits and without those that rights issues have added.
  float_factor: The fraction of shares that is freely traded, from the last usable float or else the first. 1 if none.
  is_float_ignored: Whether the snapshot's float cannot be right for its shares, and is passed over.
checks:
  - expect: shares > 0 and float_factor between 0.01 and 1
*/
with counts as (
    select
        symbol,
        date,
        max(case when measure = 'shares' then shares end) as shares,
        max(case when measure = 'float' then shares end) / max(case when measure = 'shares' then shares end)
            as float_share
    from silver.share_counts
    where is_plausible
    group by symbol, date
),

largest_splits as (
    select
        symbol,
        max(ratio) as ratio
    from silver.splits
    group by symbol
),

-- A float under a tenth can be true, unless it is what a vendor gets by missing one of the symbol's splits.
floats as (
    select
        c.symbol,
        c.date,
        c.shares,
        c.float_share,
        case
            when c.float_share between 0.1 and 1.05 then least(c.float_share, 1)
            when splits.ratio >= 3 and c.float_share * splits.ratio between 0.3 and 1.05 then null
            when c.float_share between 0.01 and 0.1 then c.float_share
        end as float_factor
    from counts as c
    left join largest_splits as splits on c.symbol = splits.symbol
    where c.shares is not null
),

runs as (
    select
        symbol,
        date,
        shares,
        float_share,
        float_factor,
        greatest(count(float_factor) over (partition by symbol order by date), 1) as float_run
    from floats
)

select
    symbol,
    date,
    case when date = min(date) over (partition by symbol) then date '1900-01-01' else date end as from_date,
    coalesce(lead(date) over (partition by symbol order by date), date '9999-12-31') as next_date,
    shares,
    coalesce(max(float_factor) over (partition by symbol, float_run), 1) as float_factor,
    case when float_share is not null and float_factor is null then true else false end as is_float_ignored
from runs
