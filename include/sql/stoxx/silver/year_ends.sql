/*
description: One row for each symbol and year with a price in the second half of December, with the last of those.
key: [symbol, date]
columns:
  date: The last day of the year.
  year: The calendar year that the close ends.
  close_date: The year's last day with a price, from 16 December on.
*/
with closes as (
    select
        symbol,
        make_date(year(date), 12, 31) as year_end,
        date as close_date,
        close
    from silver.prices
)

select
    symbol,
    year_end as date,
    year(year_end) as year,
    close_date,
    close
from closes
where close_date between year_end - 15 and year_end
qualify row_number() over (partition by symbol, year_end order by close_date desc) = 1
