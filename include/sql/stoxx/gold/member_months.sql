/*
description: >
  One row for each index, month and member weighed in it, with the points that it added to the level, and those of them
  that its exchange rate did.
key: [index_key, date, symbol]
columns:
  date: Thirty days after the first of the month, and so on or after its last day, in the same year.
  points: The points that the member added to `level` in the month. Negative if it took some away.
  currency_points: The part of `points` that its exchange rate made.
*/
with days as (
    select
        index_key,
        date,
        make_date(year(date), month(date), 1) + 30 as month_end,
        level / (1 + coalesce(daily_return, 0)) as previous_level
    from gold.index_performance
)

select
    w.index_key,
    days.month_end as date,
    w.symbol,
    sum(days.previous_level * w.weight * w.price_return) as points,
    sum(days.previous_level * w.weight * w.currency_effect) as currency_points
from gold.index_weights as w
inner join days on w.index_key = days.index_key and w.date = days.date
where days.date between days.month_end - 30 and days.month_end
group by w.index_key, days.month_end, w.symbol
