/*
description: One row for each index, on its newest day. The publication adds its top ten, weights and notices.
key: [index_key]
columns:
  first_date: The index's first day with a level.
  date: The index's newest day with a level, which the figures are for.
  return_since_start: The change in `level` since first_date, as a fraction.
  max_drawdown: The deepest fall of `level` from an earlier high since first_date, as a fraction from -1 to 0.
  benchmark_date: The last day on which both the index and its benchmark have a level. Null if there is none.
checks:
  - not_null: [name, date, level]
*/
with extents as (
    select
        index_key,
        min(date) as first_date,
        max(date) as last_date,
        min(drawdown) as max_drawdown
    from marts.index_history
    group by index_key
)

select
    indices.index_key,
    indices.name,
    indices.currency,
    indices.weighting,
    indices.rebalance,
    indices.cap,
    indices.is_simulated,
    extents.first_date,
    p.date,
    p.level,
    p.gross_level,
    p.daily_return,
    p.return_30d,
    p.return_90d,
    p.return_ytd,
    h.base_100 / 100 - 1 as return_since_start,
    p.volatility_30d,
    h.volatility_regime,
    h.drawdown,
    extents.max_drawdown,
    p.member_count,
    p.forward_pe,
    p.price_to_book,
    p.dividend_yield,
    p.is_estimated,
    indices.is_old,
    indices.is_incomplete,
    indices.held_because,
    indices.benchmark,
    tracking.date as benchmark_date,
    tracking.gap as benchmark_gap,
    tracking.tracking_error
from gold.indices as indices
inner join extents on indices.index_key = extents.index_key
inner join gold.index_performance as p on extents.index_key = p.index_key and extents.last_date = p.date
inner join marts.index_history as h on p.index_key = h.index_key and p.date = h.date
left join gold.benchmark_days as tracking on indices.index_key = tracking.index_key and tracking.is_newest
