/*
description: >
  One row for each currency and rate. A file's beats Yahoo's. It is the newest until the day before next_date, and
  good enough for a level until the day before expiry_date: for a week, but not into a longer hole.
key: [currency, date]
columns:
  date: The day that the rate is for. 1900-01-01 for the euro's one row.
  next_date: The day of the currency's next rate. 9999-12-31 for the last.
  expiry_date: The first day on which a level cannot use this rate.
  change: The change in per_eur from the rate before, as a fraction. Null for the first.
  is_suspect: Whether it moved by over a factor of 1.3, or by over 1.15 with an opposite move of over 1.15 next to it.
checks:
  - expect: per_eur > 0
*/
with rates as (
    select
        coalesce(f.currency, y.currency) as currency,
        coalesce(f.date, y.date) as date,
        coalesce(f.per_eur, y.per_eur) as per_eur
    from bronze.file_fx as f
    full outer join bronze.yahoo_fx as y on f.currency = y.currency and f.date = y.date
    where coalesce(f.currency, y.currency) <> 'EUR'
    union all
    select
        'EUR' as currency,
        date '1900-01-01' as date,
        cast(1 as double) as per_eur
),

neighbours as (
    select
        currency,
        date,
        per_eur,
        lead(date) over days as next_date,
        per_eur / lag(per_eur) over days as step,
        lead(per_eur) over days / per_eur as next_step,
        lag(per_eur) over days / lag(per_eur, 2) over days as previous_step
    from rates
    window days as (partition by currency order by date)
)

select
    currency,
    date,
    per_eur,
    coalesce(next_date, date '9999-12-31') as next_date,
    case
        when currency = 'EUR' then date '9999-12-31'
        when next_date is null then date + 8
        when next_date <= date + 7 then next_date
        else date + 1
    end as expiry_date,
    step - 1 as change,
    case
        when abs(ln(step)) > ln(1.3) then true
        -- Both ways of a spike, since an index may count only one.
        when step > 1.15 and least(previous_step, next_step) < 1 / 1.15 then true
        when step < 1 / 1.15 and greatest(previous_step, next_step) > 1.15 then true
        else false
    end as is_suspect
from neighbours
