/*
description: >
  One row for each reported split. jump_date is set where the closes still jump by about its ratio, so that the rows
  before are on the old basis, or jump the other way, so that it was applied twice. Dividing those rows by jump_ratio
  mends them. It is unclear if its own day's move could be either that or a real one. For a day from previous_date to
  the day before the split, `factor` is how many of today's shares one share has become.
key: [symbol, date]
columns:
  date: The day of the bar that reports the split.
  ratio: The shares that one share becomes. Under 1 for a reverse split.
  jump_date: The day on which the delivered closes jump because of the split. Null if no such jump is found.
  jump_ratio: "What the prices before jump_date are divided by: `ratio`, or 1 / ratio if it was applied twice."
  is_unclear: Whether its own day's move could be either the split or a real move.
  previous_date: The day of the symbol's split before. 1900-01-01 for the first.
  factor: The product of this split's ratio and those of all later ones.
checks:
  - expect: ratio > 0 and factor > 0
*/
with split_symbols as (
    select distinct symbol
    from silver.bar_months
    where split_count > 0
),

-- A seam is where one delivery ends and another begins, and so where the basis is most likely to change.
bars as (
    select
        p.symbol,
        p.date,
        p.stock_splits,
        p.delivery,
        p.is_split_applied,
        p.later_split_on,
        coalesce(lag(p.later_split_on) over (partition by p.symbol order by p.date), date '1900-01-01')
            as later_split_before,
        min(p.date) over (partition by p.symbol, p.delivery) as delivery_start,
        row_number() over (partition by p.symbol order by p.date) as bar_number,
        ln(p.close / lag(p.close) over (partition by p.symbol order by p.date)) as log_change,
        case when p.delivery <> lag(p.delivery) over (partition by p.symbol order by p.date) then 1 else 0 end
            as seams
    from silver.bars as p
    inner join split_symbols on p.symbol = split_symbols.symbol
),

-- Vendors sometimes report one split on two days.
reported as (
    select
        symbol,
        date,
        bar_number,
        delivery,
        is_split_applied,
        stock_splits as ratio,
        ln(nullif(stock_splits, 0)) as log_ratio,
        abs(log_change - ln(nullif(stock_splits, 0))) as residual_if_doubled
    from bars
    where stock_splits not in (0, 1)
    qualify bar_number - lag(bar_number, 1, -99) over (partition by symbol, stock_splits order by date) > 10
),

-- The residual is the move that would be left if the split were undone on that day.
candidates as (
    select
        r.symbol,
        r.date,
        bars.date as jump_date,
        bars.seams,
        abs(r.log_ratio) as log_size,
        abs(bars.log_change + r.log_ratio) as residual
    from reported as r
    inner join bars on r.symbol = bars.symbol
    where
        abs(bars.log_change + r.log_ratio) < abs(bars.log_change)
        -- Yahoo misses a split far less often than a day's move looks like one under 11:10.
        and (bars.seams = 1 or abs(r.log_ratio) > 0.09 or not coalesce(r.is_split_applied, false))
        and (
            abs(r.bar_number - bars.bar_number) <= 10
            -- The delivery that reports a split is often adjusted from its own first bar, however early that is.
            or (bars.date = bars.delivery_start and bars.delivery = r.delivery and bars.date < r.date)
            or (bars.later_split_on >= r.date and bars.later_split_before < r.date and bars.date < r.date)
        )
),

-- An ordinary day can look like a small split. So one under 3:2 is looked for only on its day and at earlier seams,
-- and a crash must not pass for one under 5:2.
fits as (
    select
        symbol,
        date,
        jump_date,
        residual,
        case
            when residual > ln(1.25) then 0
            when jump_date = date and seams = 1 then 1
            when residual > log_size / 4 then 0
            when jump_date = date or (jump_date < date and seams = 1) then 1
            when log_size > 0.9 or (log_size > 0.4 and residual < 0.05) then 1
            else 0
        end as fit
    from candidates
),

best_fits as (
    select
        symbol,
        date,
        jump_date,
        fit
    from fits
    where fit = 1 or jump_date = date
    qualify 1 = row_number() over (
            partition by symbol, date
            order by fit desc, case when jump_date = date then 0 else residual end asc, jump_date asc
        )
),

-- A share can really fall by half on the day of its reverse split, so the ratio must be met closely.
doubled as (
    select
        symbol,
        date,
        case when abs(log_ratio) > 0.2 and residual_if_doubled < 0.05 then 1 else 0 end as fit
    from reported
    where abs(log_ratio) > 0.09 and residual_if_doubled < abs(log_ratio) / 2
)

select
    r.symbol,
    r.date,
    r.ratio,
    case
        when best_fits.fit = 1 then best_fits.jump_date
        when doubled.fit = 1 then r.date
    end as jump_date,
    case when best_fits.fit is null and doubled.fit = 1 then 1 / r.ratio else r.ratio end as jump_ratio,
    case when coalesce(best_fits.fit, doubled.fit) = 0 then true else false end as is_unclear,
    coalesce(lag(r.date) over (partition by r.symbol order by r.date), date '1900-01-01') as previous_date,
    exp(sum(r.log_ratio) over (partition by r.symbol order by r.date desc)) as factor
from reported as r
left join best_fits on r.symbol = best_fits.symbol and r.date = best_fits.date
left join doubled on r.symbol = doubled.symbol and r.date = doubled.date
