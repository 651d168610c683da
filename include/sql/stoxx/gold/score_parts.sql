/*
description: >
  One row for each part of each score that a member has a value for, with its z-score among its peers: the index or,
  for value and quality, the sector if that has 3 values. Fewer than 3 values, or all equal, give no z-score.
key: [index_key, symbol, date, part]
columns:
  score: "The score that the part is of: value, momentum, sentiment or quality."
  part: The figure that is compared, such as earnings_yield.
  measure: The figure's value, negated for recommendation and low_leverage so that higher is better.
  peer_sector: The sector that it is compared within. Null where it is compared with the whole index.
  z_score: Sample deviations above the peers' mean. Null with fewer than 3 values, or if all are equal.
*/
with parts as (
    select
        listed.score,
        listed.part
    from (
        values
        ('value', 'earnings_yield'),
        ('value', 'book_to_price'),
        ('value', 'ebitda_to_ev'),
        ('value', 'dividend_yield'),
        ('momentum', 'excess_change_52_weeks'),
        ('momentum', 'price_to_mean_50'),
        ('momentum', 'price_to_mean_200'),
        ('momentum', 'price_to_high'),
        ('sentiment', 'target_upside'),
        ('sentiment', 'recommendation'),
        ('quality', 'gross_margin'),
        ('quality', 'operating_margin'),
        ('quality', 'return_on_equity'),
        ('quality', 'free_cashflow_yield'),
        ('quality', 'low_leverage')
    ) as listed (score, part)
),

-- Higher is better for every part.
measures as (
    select
        i.index_key,
        i.symbol,
        i.date,
        parts.score,
        parts.part,
        case when parts.score in ('value', 'quality') then i.sector end as sector,
        case parts.part
            when 'earnings_yield' then d.earnings_yield
            when 'book_to_price' then d.book_to_price
            when 'ebitda_to_ev' then d.ebitda_to_ev
            when 'dividend_yield' then d.dividend_yield
            when 'excess_change_52_weeks' then d.excess_change_52_weeks
            when 'price_to_mean_50' then d.price_to_mean_50
            when 'price_to_mean_200' then d.price_to_mean_200
            when 'price_to_high' then d.price_to_high
            when 'target_upside' then d.target_upside
            when 'recommendation' then -d.recommendation_mean
            when 'gross_margin' then q.gross_margin
            when 'operating_margin' then q.operating_margin
            when 'return_on_equity' then q.return_on_equity
            when 'free_cashflow_yield' then i.free_cashflow_yield
            when 'low_leverage' then case when q.debt_to_equity >= 0 then -q.debt_to_equity end
        end as measure
    from gold.score_inputs as i
    cross join parts
    left join silver.signals_daily as d
        on i.symbol = d.symbol and i.snapshot_date = d.date and i.date >= d.date and i.date < d.next_date
    left join silver.signals_quarterly as q
        on i.symbol = q.symbol
            and i.quarter_known_date = q.known_date
            and i.date between q.known_date and q.next_date
),

peered as (
    select
        index_key,
        symbol,
        date,
        score,
        part,
        sector,
        measure,
        case when count(sector) over (partition by index_key, date, part, sector) >= 3 then sector else '' end
            as peers
    from measures
    where measure is not null
),

-- A member of a large sector is compared within it, and still counts in the index for everyone else.
memberships as (
    select
        index_key,
        date,
        part,
        '' as peers,
        measure
    from peered
    union all
    select
        index_key,
        date,
        part,
        peers,
        measure
    from peered
    where peers <> ''
),

spreads as (
    select
        index_key,
        date,
        part,
        peers,
        avg(measure) as mean,
        stddev(measure) as deviation
    from memberships
    group by index_key, date, part, peers
    having count(*) >= 3 and min(measure) < max(measure)
)

select
    p.index_key,
    p.symbol,
    p.date,
    p.score,
    p.part,
    p.measure,
    nullif(p.peers, '') as peer_sector,
    (p.measure - s.mean) / nullif(s.deviation, 0) as z_score
from peered as p
left join spreads as s
    on p.index_key = s.index_key and p.date = s.date and p.part = s.part and p.peers = s.peers
