/*
description: >
  One row for each index, counted day and member weighed. `weight` is from the previous close, and gives the day's
  return. `close_weight` is where the day's moves left it. Each review sets the weights to their targets, within
  the cap, and they drift between.
key: [index_key, date, symbol]
columns:
  weight: The fraction of the index at the previous close, after any review, which weighs this day's return.
  close_weight: The fraction of the index at this day's close. With daily rebalancing it is `weight`.
  price_return: >-
    The member's return since the counted day before, as a fraction, in the index's currency and without dividends. A
    corporate action is no return.
  gross_return: The same as price_return, with the ordinary dividends that went ex in that time.
  currency_effect: The part of price_return that the exchange rate made.
  is_review: Whether a review set this day's weights to their targets, within the cap.
  is_estimated: Whether the vendor's share count for the previous close is from a later snapshot.
checks:
  - not_null: [weight, close_weight, price_return, gross_return]
  - name: weights sum to 1
    sql: |
      select index_key, date, sum(weight) as total
      from gold.index_weights
      group by index_key, date
      having abs(sum(weight) - 1) > 1e-9
*/
-- As index providers do, a corporate action lowers the previous close, so that it is no return.
with pairs as (
    select
        days.index_key,
        days.date,
        days.previous_date,
        days.period_start,
        today.symbol,
        today.price,
        was.price * today.price_factor_to_date / was.price_factor_to_date as previous_price,
        (today.dividends_to_date - was.dividends_to_date) * today.rate as dividends,
        today.rate / was.rate as rate_ratio,
        today.size as size_today,
        was.size as size_before,
        was.size / was.price * today.share_factor_to_date / was.share_factor_to_date as shares,
        today.split_factor,
        today.price_factor_to_date,
        was.is_estimated
    from gold.counted_days as days
    inner join gold.member_days as today on days.index_key = today.index_key and days.date = today.date
    inner join gold.member_days as was
        on days.index_key = was.index_key and days.previous_date = was.date and today.symbol = was.symbol
    where
        today.is_member and today.left_out_for is null and was.left_out_for is null
        -- No period is longer. With that stated, here and below, a new day is built from its own period alone.
        and days.date between days.period_start and days.period_start + 97
),

-- A weight moves with `size`. Only equal and custom weights have a target of their own.
moves as (
    select
        p.index_key,
        p.date,
        p.previous_date,
        p.period_start,
        p.symbol,
        indices.rebalance,
        coalesce(indices.cap, 1) as cap,
        case
            when indices.rebalance = 'daily' then p.size_today
            when indices.rebalance is not null then p.previous_price / p.price_factor_to_date
            when indices.weighting = 'price' then p.previous_price * p.split_factor
            else p.previous_price * p.shares
        end as size,
        case when indices.rebalance is not null then p.size_today end as own_target,
        p.price / p.previous_price - 1 as price_return,
        (p.price + p.dividends) / p.previous_price - 1 as gross_return,
        p.price / p.previous_price * (1 - 1 / p.rate_ratio) as currency_effect,
        p.is_estimated,
        case
            when indices.rebalance is not null and p.size_today <> p.size_before then null
            else lag(p.date) over (partition by p.index_key, p.period_start, p.symbol order by p.date)
        end as last_weighed_alike
    from pairs as p
    inner join silver.indices as indices on p.index_key = indices.index_key
),

-- A review comes with each period, and whenever a member joins or leaves those that are weighed, or gets a new target.
reviews as (
    select
        index_key,
        period_start,
        date,
        case
            when
                count(case when last_weighed_alike = previous_date then 1 end) = count(*)
                and lag(count(*)) over (partition by index_key, period_start order by date) = count(*)
                then null
            else date
        end as review_date
    from moves
    group by index_key, period_start, date
),

periods as (
    select
        index_key,
        period_start,
        date,
        max(review_date) over (partition by index_key, period_start order by date) as review_date
    from reviews
),

targets as (
    select
        m.index_key,
        m.period_start,
        m.date,
        m.symbol,
        m.size,
        m.cap,
        coalesce(m.own_target, m.size) as target
    from moves as m
    inner join reviews
        on m.index_key = reviews.index_key and m.period_start = reviews.period_start and m.date = reviews.date
    where reviews.review_date is not null
),

-- Capping the k largest leaves the rest to share 1 - k * cap in proportion to their target. Capping again and
-- again until no weight exceeds the cap ends at the k that gives the rest the most weight for their target.
candidates as (
    select
        index_key,
        period_start,
        date,
        symbol,
        size,
        cap,
        target,
        (1 - cap * (
            row_number() over (partition by index_key, period_start, date order by target desc, symbol asc) - 1
        ))
        / sum(target) over (
            partition by index_key, period_start, date order by target asc, symbol desc
            rows between unbounded preceding and current row
        ) as weight_per_target
    from targets
),

factors as (
    select
        index_key,
        period_start,
        date as review_date,
        symbol,
        least(target, cap / max(weight_per_target) over (partition by index_key, period_start, date)) / size as factor
    from candidates
),

weights as (
    select
        m.index_key,
        m.date,
        m.symbol,
        m.rebalance,
        m.size * f.factor / sum(m.size * f.factor) over (partition by m.index_key, m.date) as weight,
        m.price_return,
        m.gross_return,
        m.currency_effect,
        m.is_estimated,
        periods.review_date
    from moves as m
    inner join periods
        on m.index_key = periods.index_key and m.period_start = periods.period_start and m.date = periods.date
    -- Each has one. An outer join keeps a planner from first pairing every day with every review.
    left join factors as f
        on m.index_key = f.index_key
            and m.period_start = f.period_start
            and periods.review_date = f.review_date
            and m.date >= f.review_date
            and m.symbol = f.symbol
    where m.date between m.period_start and m.period_start + 97
)

select
    index_key,
    date,
    symbol,
    weight,
    case
        when rebalance = 'daily' then weight
        else weight * (1 + price_return) / sum(weight * (1 + price_return)) over (partition by index_key, date)
    end as close_weight,
    price_return,
    gross_return,
    currency_effect,
    case when date = review_date then true else false end as is_review,
    is_estimated
from weights
