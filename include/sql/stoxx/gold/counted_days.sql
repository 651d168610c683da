/*
description: >
  One row for each counted day of an index, with its review quarter. Each quarter starts with a review, so a day's
  weights depend on nothing before weighed_from.
key: [index_key, date]
*/
-- The base day is its own previous day, which gives it weights and no return.
with days as (
    select
        index_key,
        date,
        coalesce(previous_date, date) as previous_date,
        -- Months since year 0, less one until this month's third Friday has passed. 1900-01-06 was a Saturday.
        year(date) * 12 + month(date)
        - case when day(date) - date_diff('day', date '1900-01-06', date) % 7 > 15 then 0 else 1 end as months
    from gold.index_days
    where is_counted
)

select
    index_key,
    date,
    previous_date,
    months - months % 3 as review_quarter,
    min(previous_date) over (partition by index_key, months - months % 3) as weighed_from
from days
