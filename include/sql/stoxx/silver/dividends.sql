/*
description: >
  One row for each dividend, with the sum of the symbol's ordinary ones so far. That holds until the day before
  next_date.
key: [symbol, date]
columns:
  date: The ex-date, or the day of the bar that the dividend was moved to.
  next_date: The day of the symbol's next dividend. 9999-12-31 for the last.
  dividends_to_date: >-
    The sum of the ordinary dividends per share up to and including this one, on the basis of silver.prices.
*/
-- Vendors sometimes report one dividend on two days.
with paid as (
    select
        symbol,
        date,
        dividends
    from silver.prices
    where dividends > 0
    qualify coalesce(lag(date) over (partition by symbol, dividends order by date), date '1900-01-01') < date - 4
)

select
    p.symbol,
    p.date,
    coalesce(lead(p.date) over (partition by p.symbol order by p.date), date '9999-12-31') as next_date,
    sum(coalesce(actions.dividends, p.dividends)) over (partition by p.symbol order by p.date) as dividends_to_date
from paid as p
left join silver.actions as actions on p.symbol = actions.symbol and p.date = actions.date
