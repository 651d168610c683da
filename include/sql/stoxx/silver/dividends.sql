/*
description: One row for each dividend, with the sum of the symbol's so far. That holds until the day before next_date.
key: [symbol, date]
*/
select
    symbol,
    date,
    coalesce(lead(date) over (partition by symbol order by date), date '9999-12-31') as next_date,
    sum(dividends) over (partition by symbol order by date) as dividends_to_date
from silver.prices
where dividends > 0
