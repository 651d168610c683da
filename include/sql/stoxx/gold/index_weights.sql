/*
description: >
  One row for each index, counted day and member weighed. `weight` is from the previous close, and gives the day's
  return. `close_weight` is where the day's moves left it. The cap is applied on each review, and weights drift between.
key: [index_key, date, symbol]
incremental:
  by: [index_key]
  date: date
  look_back:
    gold.counted_days: gold.counted_days.weighed_from
    gold.member_days: gold.counted_days.weighed_from
checks:
  - not_null: [weight, close_weight, price_return, gross_return]
  - name: weights sum to 1
    only_changed: true
    sql: |
      select index_key, date, sum(weight) as total
      from gold.index_weights
      group by index_key, date
      having abs(sum(weight) - 1) > 1e-9
*/
with moves as (
    select
        days.index_key,
        days.date,
        days.previous_date,
        days.review_quarter,
        today.symbol,
        indices.weighting,
        coalesce(indices.cap, 1) as cap,
        case when indices.weighting = 'price' then was.price * today.split_factor else was.size end as size,
        today.price / was.price - 1 as price_return,
        (today.price + (today.dividends_to_date - was.dividends_to_date) * today.rate) / was.price - 1
            as gross_return,
        was.is_estimated,
        lag(days.date) over (partition by days.index_key, today.symbol order by days.date) as last_weighed_date
    from gold.counted_days as days
    inner join silver.indices as indices on days.index_key = indices.index_key
    inner join gold.member_days as today on days.index_key = today.index_key and days.date = today.date
    inner join gold.member_days as was
        on days.index_key = was.index_key and days.previous_date = was.date and today.symbol = was.symbol
    where today.is_member and today.left_out_for is null and was.left_out_for is null
),

-- A review comes with each quarter, and whenever a member joins or leaves those that are weighed.
reviews as (
    select
        index_key,
        date,
        case
            when
                count(case when last_weighed_date = previous_date then 1 end) = count(*)
                and lag(count(*)) over (partition by index_key order by date) = count(*)
                and lag(review_quarter) over (partition by index_key order by date) = review_quarter
                then null
            else date
        end as review_date
    from moves
    group by index_key, date, review_quarter
),

periods as (
    select
        index_key,
        date,
        max(review_date) over (partition by index_key order by date) as review_date
    from reviews
),

-- Capping the k largest leaves the rest to share 1 - k * cap in proportion to their size. Capping again and
-- again until no weight exceeds the cap ends at the k that gives the rest the most weight for their size.
candidates as (
    select
        m.index_key,
        m.date,
        m.symbol,
        m.size,
        m.cap,
        (1 - m.cap * (row_number() over (partition by m.index_key, m.date order by m.size desc, m.symbol asc) - 1))
        / sum(m.size) over (
            partition by m.index_key, m.date order by m.size asc, m.symbol desc
            rows between unbounded preceding and current row
        ) as weight_per_size
    from moves as m
    inner join reviews on m.index_key = reviews.index_key and m.date = reviews.review_date
),

cap_factors as (
    select
        index_key,
        date as review_date,
        symbol,
        least(1, cap / size / max(weight_per_size) over (partition by index_key, date)) as cap_factor
    from candidates
),

weights as (
    select
        m.index_key,
        m.date,
        m.symbol,
        m.weighting,
        m.size * f.cap_factor / sum(m.size * f.cap_factor) over (partition by m.index_key, m.date) as weight,
        m.price_return,
        m.gross_return,
        m.is_estimated,
        periods.review_date
    from moves as m
    inner join periods on m.index_key = periods.index_key and m.date = periods.date
    inner join cap_factors as f
        on m.index_key = f.index_key and periods.review_date = f.review_date and m.symbol = f.symbol
)

select
    index_key,
    date,
    symbol,
    weight,
    case
        when weighting = 'equal' then weight
        else weight * (1 + price_return) / sum(weight * (1 + price_return)) over (partition by index_key, date)
    end as close_weight,
    price_return,
    gross_return,
    case when date = review_date then true else false end as is_review,
    is_estimated
from weights
