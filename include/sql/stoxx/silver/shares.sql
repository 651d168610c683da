/*
description: >
  One row for each snapshot that gives a share count, on the newest split basis. It holds from from_date
  to the day before next_date, and the first one also stands, as an estimate, for all earlier days.
key: [symbol, date]
incremental: {by: [symbol]}
checks:
  - expect: shares > 0 and float_factor between 0.1 and 1
*/
select
    s.symbol,
    s.date,
    case when s.date = min(s.date) over (partition by s.symbol) then date '1900-01-01' else s.date end as from_date,
    coalesce(lead(s.date) over (partition by s.symbol order by s.date), date '9999-12-31') as next_date,
    s.shares * coalesce(splits.factor, 1) as shares,
    case when s.float_shares / s.shares between 0.1 and 1 then s.float_shares / s.shares else 1 end as float_factor
from silver.signals_daily as s
left join silver.splits as splits
    on s.symbol = splits.symbol and s.date >= splits.previous_date and s.date < splits.date
where s.shares is not null
