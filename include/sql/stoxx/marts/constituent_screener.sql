/*
description: One row for each current member of an index, with the index's newest scores.
key: [index_key, symbol]
columns:
  scores_date: >-
    The index's newest day with scores, which market_cap and the multiples are for too. Null if the member was not
    scored then.
  size_bucket: >-
    By market cap in US dollars: mega from 200 billion, large from 10, mid from 2, else small. Null if unknown.
  health: >-
    By how many of four flags are raised (current ratio under 1, debt / equity over 200% or negative, negative free cash
    flow, revenue and earnings falling): healthy (0), watch (1), warning (2), critical (more) or unknown.
checks:
  - expect: weight between 0 and 1
*/
with newest_scores as (
    select
        index_key,
        max(date) as date
    from gold.scores_daily
    group by index_key
)

select
    c.index_key,
    c.symbol,
    c.name,
    c.sector,
    c.country,
    c.currency,
    c.weight,
    c.price_date,
    c.close,
    c.change_1d,
    c.change_5d,
    c.change_ytd,
    d.date as scores_date,
    d.market_cap,
    case
        when d.market_cap_usd >= 200e9 then 'mega'
        when d.market_cap_usd >= 10e9 then 'large'
        when d.market_cap_usd >= 2e9 then 'mid'
        when d.market_cap_usd < 2e9 then 'small'
    end as size_bucket,
    d.forward_pe,
    d.price_to_book,
    d.dividend_yield,
    d.value_score,
    d.value_rank,
    d.momentum_score,
    d.momentum_rank,
    d.sentiment_score,
    d.sentiment_rank,
    d.composite_score,
    d.composite_rank,
    d.is_fallen_favourite,
    q.quality_score,
    q.quality_rank,
    q.governance_score,
    q.governance_rank,
    coalesce(q.health, 'unknown') as health
from gold.constituents as c
left join newest_scores as n on c.index_key = n.index_key
left join gold.scores_daily as d on c.index_key = d.index_key and c.symbol = d.symbol and n.date = d.date
left join gold.scores_quarterly as q on c.index_key = q.index_key and c.symbol = q.symbol and n.date = q.date
