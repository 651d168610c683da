/*
description: >
  One row for each index, member and date with a fundamentals snapshot, from what was known on that date.
  Weight and price changes are from the index's newest day by then, if that is within two weeks.
key: [index_key, symbol, date]
columns:
  value_score: >-
    The mean z-score, by sector, of earnings yield, book / price, EBITDA / EV and dividend yield. Higher is cheaper.
  value_count: How many z-scores are in value_score. 0 if there is none.
  value_rank: The dense rank of value_score in the index, where 1 is best. Null without a score.
  momentum_score: >-
    The mean z-score of the 52-week change less the S&P 500's, and of the price over its 50-day mean, 200-day mean and
    52-week high. Higher is stronger.
  momentum_count: How many z-scores are in momentum_score. 0 if there is none.
  momentum_rank: The dense rank of momentum_score in the index, where 1 is best. Null without a score.
  sentiment_score: The mean z-score of the upside to analysts' target and of their negated rating. Higher is better.
  sentiment_count: How many z-scores are in sentiment_score. 0 if there is none.
  sentiment_rank: The dense rank of sentiment_score in the index, where 1 is best. Null without a score.
  composite_score: The mean of those of the value, momentum and sentiment scores that are present. Higher is better.
  composite_count: How many of those three scores are in composite_score. 0 if there is none.
  composite_rank: The dense rank of composite_score in the index, where 1 is best. Null without a score.
  index_weight: The fraction of the index at its newest close by then. Null if not weighed, or that is over 14 days old.
  is_fallen_favourite: Whether analysts' mean rating is under 2.5 (a buy), and the price fell by over 10% in 52 weeks.
checks:
  - expect: composite_rank >= 1
*/
with score_days as (
    select distinct
        index_key,
        date
    from gold.score_inputs
),

closes as (
    select
        s.index_key,
        s.date,
        max(d.date) as close_date
    from score_days as s
    inner join gold.index_performance as d on s.index_key = d.index_key and d.date between s.date - 14 and s.date
    group by s.index_key, s.date
),

scores as (
    select
        index_key,
        symbol,
        date,
        max(case when score = 'value' then points end) as value_score,
        max(case when score = 'value' then part_count end) as value_count,
        max(case when score = 'value' then rank end) as value_rank,
        max(case when score = 'momentum' then points end) as momentum_score,
        max(case when score = 'momentum' then part_count end) as momentum_count,
        max(case when score = 'momentum' then rank end) as momentum_rank,
        max(case when score = 'sentiment' then points end) as sentiment_score,
        max(case when score = 'sentiment' then part_count end) as sentiment_count,
        max(case when score = 'sentiment' then rank end) as sentiment_rank,
        max(case when score = 'composite' then points end) as composite_score,
        max(case when score = 'composite' then part_count end) as composite_count,
        max(case when score = 'composite' then rank end) as composite_rank
    from gold.scores
    group by index_key, symbol, date
)

select
    i.index_key,
    i.symbol,
    i.date,
    i.sector,
    scores.value_score,
    coalesce(scores.value_count, 0) as value_count,
    scores.value_rank,
    scores.momentum_score,
    coalesce(scores.momentum_count, 0) as momentum_count,
    scores.momentum_rank,
    scores.sentiment_score,
    coalesce(scores.sentiment_count, 0) as sentiment_count,
    scores.sentiment_rank,
    scores.composite_score,
    coalesce(scores.composite_count, 0) as composite_count,
    scores.composite_rank,
    w.close_weight as index_weight,
    i.market_cap,
    i.market_cap_usd,
    d.forward_pe,
    d.price_to_book,
    d.dividend_yield,
    t.change_1d,
    t.change_5d,
    t.change_ytd,
    t.mean_close_30,
    t.mean_close_90,
    case when d.recommendation_mean < 2.5 and d.change_52_weeks < -0.1 then true else false end
        as is_fallen_favourite
from gold.score_inputs as i
left join scores on i.index_key = scores.index_key and i.symbol = scores.symbol and i.date = scores.date
left join silver.signals_daily as d
    on i.symbol = d.symbol and i.snapshot_date = d.date and i.date >= d.date and i.date < d.next_date
left join closes
    on i.index_key = closes.index_key and i.date = closes.date and closes.close_date between i.date - 14 and i.date
left join gold.index_weights as w on i.index_key = w.index_key and closes.close_date = w.date and i.symbol = w.symbol
left join gold.member_days as m on i.index_key = m.index_key and closes.close_date = m.date and i.symbol = m.symbol
left join silver.price_trends as t on m.symbol = t.symbol and m.price_date = t.date and m.date >= t.date
