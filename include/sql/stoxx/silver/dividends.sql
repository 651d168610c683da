/*
description: >
  One row for each dividend, with the sum of the symbol's ordinary ones so far. That holds until the day before
  next_date.
key: [symbol, date]
*/
select
    p.symbol,
    p.date,
    coalesce(lead(p.date) over (partition by p.symbol order by p.date), date '9999-12-31') as next_date,
    sum(coalesce(actions.dividends, p.dividends)) over (partition by p.symbol order by p.date) as dividends_to_date
from silver.prices as p
left join silver.actions as actions on p.symbol = actions.symbol and p.date = actions.date
where p.dividends > 0
