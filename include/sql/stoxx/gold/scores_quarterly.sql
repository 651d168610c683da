/*
description: >
  One row for each index, member and date with a fundamentals snapshot, from the newest fiscal quarter known
  on that date. A flag is null where its inputs are missing.
key: [index_key, symbol, date]
columns:
  quality_score: >-
    The mean z-score, by sector, of gross and operating margin, return on equity, free cash flow yield and negated debt
    / equity. Higher is better.
  quality_count: How many z-scores are in quality_score. 0 if there is none.
  quality_rank: The dense rank of quality_score in the index, where 1 is best. Null without a score.
  is_illiquid: Whether the current ratio is under 1.
  is_leveraged: Whether debt / equity is over 200%, or negative.
  is_burning_cash: Whether free cash flow is negative.
  is_shrinking: Whether revenue and earnings are both falling.
  flag_count: How many of the four flags are raised. Null if none of them can be told.
  health: "By the flags raised: healthy (0), watch (1), warning (2) or critical (more). `unknown` if none can be told."
  governance_score: 10 less the mean of the governance risks given, so from 0 to 9. Higher is better.
  governance_rank: The dense rank of governance_score in the index, where 1 is best. Null without a score.
checks:
  - expect: health in ('healthy', 'watch', 'warning', 'critical', 'unknown')
*/
with flags as (
    select
        i.index_key,
        i.symbol,
        i.date,
        i.sector,
        q.quarter_end,
        10 - q.mean_risk as governance_score,
        case when q.current_ratio < 1 then 1 when q.current_ratio >= 1 then 0 end as illiquid,
        -- Negative debt / equity means negative equity.
        case when q.debt_to_equity between 0 and 2 then 0 when q.debt_to_equity is not null then 1 end as leveraged,
        case when q.free_cashflow < 0 then 1 when q.free_cashflow >= 0 then 0 end as burning_cash,
        case
            when q.revenue_growth < 0 and q.earnings_growth < 0 then 1
            when q.revenue_growth >= 0 or q.earnings_growth >= 0 then 0
        end as shrinking
    from gold.score_inputs as i
    left join silver.signals_quarterly as q
        on i.symbol = q.symbol
            and i.quarter_known_date = q.known_date
            and i.date between q.known_date and q.next_date
),

counted as (
    select
        *,
        case
            when coalesce(illiquid, leveraged, burning_cash, shrinking) is not null
                then coalesce(illiquid, 0) + coalesce(leveraged, 0) + coalesce(burning_cash, 0) + coalesce(shrinking, 0)
        end as flag_count
    from flags
)

select
    c.index_key,
    c.symbol,
    c.date,
    c.sector,
    c.quarter_end,
    quality.points as quality_score,
    coalesce(quality.part_count, 0) as quality_count,
    quality.rank as quality_rank,
    cast(c.illiquid as boolean) as is_illiquid,
    cast(c.leveraged as boolean) as is_leveraged,
    cast(c.burning_cash as boolean) as is_burning_cash,
    cast(c.shrinking as boolean) as is_shrinking,
    c.flag_count,
    case
        when c.flag_count is null then 'unknown'
        when c.flag_count = 0 then 'healthy'
        when c.flag_count = 1 then 'watch'
        when c.flag_count = 2 then 'warning'
        else 'critical'
    end as health,
    c.governance_score,
    case
        when c.governance_score is not null
            then dense_rank() over (partition by c.index_key, c.date order by coalesce(c.governance_score, -1e9) desc)
    end as governance_rank
from counted as c
left join gold.scores as quality
    on c.index_key = quality.index_key
        and c.symbol = quality.symbol
        and c.date = quality.date
        and quality.score = 'quality'
