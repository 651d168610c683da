/*
description: >
  One row for each index, year and member weighed in it, with the points that it added to the level, and those of them
  that its exchange rate did. `date` is the year's last day.
key: [index_key, date, symbol]
columns:
  date: 31 December of the year, also while the year is under way.
  points: The points that the member added to `level` in the year. Negative if it took some away.
  currency_points: The part of `points` that its exchange rate made.
incremental:
  by: [index_key]
  date: date
  look_back: {gold.index_weights: 366 days, gold.index_performance: 366 days}
*/
with days as (
    select
        index_key,
        date,
        make_date(year(date), 12, 31) as year_end,
        level / (1 + coalesce(daily_return, 0)) as previous_level
    from gold.index_performance
)

select
    w.index_key,
    days.year_end as date,
    w.symbol,
    sum(days.previous_level * w.weight * w.price_return) as points,
    sum(days.previous_level * w.weight * w.currency_effect) as currency_points
from gold.index_weights as w
inner join days on w.index_key = days.index_key and w.date = days.date
where days.date between days.year_end - 366 and days.year_end
group by w.index_key, days.year_end, w.symbol
