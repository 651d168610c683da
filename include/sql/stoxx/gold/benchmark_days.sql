/*
description: >
  One row for each day with a level of both an index and its benchmark. `gap` is in the index's points, with the
  benchmark scaled to meet it on their first day. A day is an outlier if the two returns differ by over 0.1%, and by
  over six times their deviation on the 250 days before, of which there must be 20. One of over 25% is a fault of
  the benchmark's, and no part of a deviation.
key: [index_key, date]
columns:
  date: A day on which both the index and its benchmark have a level.
  benchmark_level: The benchmark's published level, in its own points.
  difference: The index's return less the benchmark's since the row before, as a fraction. Null on the first day.
  gap: The level less the benchmark's, in the index's points, with the benchmark scaled to meet it on their first day.
  tracking_error: >-
    The sample deviation of all daily differences from the benchmark's return so far × √252, as a fraction. Those over
    25% are left out.
  usual_difference: The sample deviation of the differences on the 250 days before, without those over 25%.
  is_outlier: Whether the difference is over 25% or, after 20 earlier ones, over both 0.1% and 6 × usual_difference.
  is_newest: Whether it is the last day on which both have a level.
checks:
  - name: the last two weeks are in step with the benchmark
    severity: warning
    sql: |
      select days.index_key, days.date, days.difference, days.usual_difference
      from gold.benchmark_days as days
      inner join gold.benchmark_days as newest on days.index_key = newest.index_key and days.date > newest.date - 14
      where days.is_outlier and newest.is_newest
*/
with levels as (
    select
        p.index_key,
        p.date,
        p.level,
        b.close as benchmark_level,
        p.level / lag(p.level) over days - b.close / lag(b.close) over days as difference,
        p.level - b.close * first_value(p.level / b.close) over days as gap,
        row_number() over days as day_number
    from silver.indices as indices
    inner join gold.index_performance as p on indices.index_key = p.index_key
    inner join silver.prices as b on indices.benchmark = b.symbol and p.date = b.date
    where not b.is_filled
    window days as (partition by p.index_key order by p.date)
),

deviations as (
    select
        index_key,
        date,
        level,
        benchmark_level,
        difference,
        gap,
        day_number,
        case when abs(difference) <= 0.25 then difference end as possible_difference,
        sqrt(252.0) * stddev(possible_difference) over (partition by index_key order by date) as tracking_error,
        stddev(possible_difference) over (
            partition by index_key order by date rows between 250 preceding and 1 preceding
        ) as usual_difference
    from levels
)

select
    index_key,
    date,
    level,
    benchmark_level,
    difference,
    gap,
    tracking_error,
    usual_difference,
    case
        when abs(difference) > 0.25 then true
        when day_number > 21 and abs(difference) > greatest(0.001, 6 * usual_difference) then true
        else false
    end as is_outlier,
    case when date = max(date) over (partition by index_key) then true else false end as is_newest
from deviations
