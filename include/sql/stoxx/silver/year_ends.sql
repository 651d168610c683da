/*
description: One row for each symbol and year with a price in the second half of December, with the last of those.
key: [symbol, year]
columns:
  year: The calendar year that the close ends.
  date: The year's last day with a price, from 16 December on.
*/
select
    symbol,
    year(date) as year,
    date,
    close
from silver.prices
where month(date) = 12 and day(date) > 15
qualify row_number() over (partition by symbol, year(date) order by date desc) = 1
