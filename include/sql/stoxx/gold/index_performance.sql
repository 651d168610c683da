/*
description: One row for each index and counted day. A return spans any incomplete days before it.
key: [index_key, date]
checks:
  - not_null: [level, gross_level]
  - expect: level > 0
*/
with levels as (
    select
        d.index_key,
        d.date,
        row_number() over (partition by d.index_key order by d.date) as day_number,
        lag(d.date) over (partition by d.index_key order by d.date) as previous_date,
        indices.base_level * exp(sum(ln(1 + d.price_return)) over (partition by d.index_key order by d.date))
            as level,
        indices.base_level * exp(sum(ln(1 + d.gross_return)) over (partition by d.index_key order by d.date))
            as gross_level,
        d.price_return,
        d.member_count,
        d.estimated_count,
        d.earnings_yield,
        d.book_to_price,
        d.dividend_yield
    from gold.index_returns as d
    inner join silver.indices as indices on d.index_key = indices.index_key
)

select
    index_key,
    date,
    level,
    gross_level,
    case when day_number > 1 then price_return end as daily_return,
    level / lag(level, 30) over (partition by index_key order by date) - 1 as return_30d,
    level / lag(level, 90) over (partition by index_key order by date) - 1 as return_90d,
    level / max(case when year(previous_date) < year(date) then level / (1 + price_return) end)
        over (partition by index_key, year(date))
    - 1 as return_ytd,
    case
        when day_number > 30
            then sqrt(252.0) * stddev(price_return) over (
                    partition by index_key order by date rows between 29 preceding and current row
                )
    end as volatility_30d,
    member_count,
    case when earnings_yield > 0 then 1 / earnings_yield end as forward_pe,
    case when book_to_price > 0 then 1 / book_to_price end as price_to_book,
    dividend_yield,
    case when estimated_count > 0 then true else false end as is_estimated
from levels
