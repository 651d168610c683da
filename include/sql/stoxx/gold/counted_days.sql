/*
description: >
  One row for each counted day of an index, with its review period: a quarter, or a month. Each starts with a review,
  so a day's weights depend on nothing before weighed_from.
key: [index_key, date]
columns:
  date: A day that counts for the index, and so has a level.
  previous_date: The counted day before. On the first day, that day itself.
  review_period: Year × 12 + month of the third Friday after which the period starts.
  period_start: The first counted day of the review period.
  weighed_from: The previous_date of the period's first day, whose closes its first review uses.
*/
-- The base day is its own previous day, which gives it weights and no return.
with days as (
    select
        d.index_key,
        d.date,
        coalesce(d.previous_date, d.date) as previous_date,
        -- Months since year 0, less one until this month's third Friday has passed. 1900-01-06 was a Saturday.
        year(d.date) * 12 + month(d.date)
        - case when day(d.date) - date_diff('day', date '1900-01-06', d.date) % 7 > 15 then 0 else 1 end as months,
        case when indices.rebalance = 'monthly' then 1 else 3 end as months_a_period
    from gold.index_days as d
    inner join silver.indices as indices on d.index_key = indices.index_key
    where d.is_counted
)

select
    index_key,
    date,
    previous_date,
    months - months % months_a_period as review_period,
    min(date) over (partition by index_key, months - months % months_a_period) as period_start,
    min(previous_date) over (partition by index_key, months - months % months_a_period) as weighed_from
from days
