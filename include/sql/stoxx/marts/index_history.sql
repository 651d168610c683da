/*
description: One row for each index and date.
key: [index_key, date]
columns:
  year: The calendar year of the day, by which the history is split into documents.
  base_100: "`level`, scaled to be 100 on the index's first day."
  drawdown: How far `level` is below its highest so far, as a fraction from -1 to 0.
  volatility_regime: "By volatility_30d: low under 15%, normal under 30%, else high. Null where that is null."
checks:
  - expect: drawdown between -1 and 0
*/
select
    index_key,
    date,
    year(date) as year,
    level,
    gross_level,
    100 * level / first_value(level) over (partition by index_key order by date) as base_100,
    daily_return,
    level / max(level) over (partition by index_key order by date) - 1 as drawdown,
    volatility_30d,
    case
        when volatility_30d < 0.15 then 'low'
        when volatility_30d < 0.30 then 'normal'
        when volatility_30d >= 0.30 then 'high'
    end as volatility_regime
from gold.index_performance
