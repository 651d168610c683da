/*
description: One row for each index and counted day. A return spans any incomplete days before it.
key: [index_key, date]
columns:
  level: The price index in points, in the index's currency and without dividends.
  gross_level: The index in points with ordinary dividends reinvested, from the same base as `level`.
  daily_return: The change in `level` since the counted day before, as a fraction. Null on the first day.
  return_30d: The change in `level` over 30 counted days, as a fraction. Null until there are that many.
  return_90d: The change in `level` over 90 counted days, as a fraction. Null until there are that many.
  return_ytd: The change in `level` since last year's last day, as a fraction. Null if that day has no level.
  volatility_30d: The sample deviation of the last 30 daily returns × √252, as a fraction. Null until there are 30.
  forward_pe: The weighted harmonic mean of the members' forward P/E. Null unless it is positive.
  price_to_book: >-
    The weighted harmonic mean of the members' price / book. Null if it is not positive, or is unclear for a tenth of
    the weight.
  is_estimated: Whether any member's shares or fundamentals are from a later snapshot, for want of an earlier one.
checks:
  - not_null: [level, gross_level]
  - expect: level > 0
*/
with levels as (
    select
        d.index_key,
        d.date,
        row_number() over (partition by d.index_key order by d.date) as day_number,
        indices.base_level * exp(sum(ln(1 + d.price_return)) over (partition by d.index_key order by d.date))
            as level,
        indices.base_level * exp(sum(ln(1 + d.gross_return)) over (partition by d.index_key order by d.date))
            as gross_level,
        d.price_return,
        d.member_count,
        d.estimated_count,
        d.earnings_yield,
        d.book_to_price,
        d.unclear_book_weight,
        d.dividend_yield
    from gold.index_returns as d
    inner join silver.indices as indices on d.index_key = indices.index_key
),

last_days as (
    select
        index_key,
        max(date) as date
    from gold.index_days
    group by index_key, year(date)
),

-- Where a year's last day does not count, the next year has no start.
year_ends as (
    select
        levels.index_key,
        year(levels.date) as year,
        levels.level
    from levels
    inner join last_days on levels.index_key = last_days.index_key and levels.date = last_days.date
)

select
    l.index_key,
    l.date,
    l.level,
    l.gross_level,
    case when l.day_number > 1 then l.price_return end as daily_return,
    l.level / lag(l.level, 30) over (partition by l.index_key order by l.date) - 1 as return_30d,
    l.level / lag(l.level, 90) over (partition by l.index_key order by l.date) - 1 as return_90d,
    l.level / year_ends.level - 1 as return_ytd,
    case
        when l.day_number > 30
            then sqrt(252.0) * stddev(l.price_return) over (
                    partition by l.index_key order by l.date rows between 29 preceding and current row
                )
    end as volatility_30d,
    l.member_count,
    case when l.earnings_yield > 0 then 1 / l.earnings_yield end as forward_pe,
    case when l.book_to_price > 0 and l.unclear_book_weight < 0.1 then 1 / l.book_to_price end as price_to_book,
    l.dividend_yield,
    case when l.estimated_count > 0 then true else false end as is_estimated
from levels as l
left join year_ends on l.index_key = year_ends.index_key and year(l.date) - 1 = year_ends.year
