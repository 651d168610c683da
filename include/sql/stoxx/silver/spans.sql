/*
description: >
  One row for each symbol with bars: the first and last that are used, and those on days when its exchange was shut.
  A symbol that is in no index has no calendar, and uses all it has.
key: [symbol]
columns:
  calendar: The calendar of the symbol's exchange. Null if it is in no index.
  first_date: The day of the first bar that is used. Null if none is.
  last_date: The day of the last bar that is used. Null if none is.
  unused_count: The number of bars on days with no session, which are left out.
  first_unused_date: The day of the first bar that is left out, if any.
  last_unused_date: The day of the last bar that is left out, if any.
*/
with bars as (
    select
        p.symbol,
        listings.calendar,
        case when listings.calendar is null or days.is_open then p.date end as used_date,
        case when listings.calendar is null or days.is_open then null else p.date end as unused_date
    from silver.bars as p
    left join bronze.listings as listings on p.symbol = listings.symbol
    left join bronze.calendar_days as days on listings.calendar = days.calendar and p.date = days.date
)

select
    symbol,
    calendar,
    min(used_date) as first_date,
    max(used_date) as last_date,
    count(unused_date) as unused_count,
    min(unused_date) as first_unused_date,
    max(unused_date) as last_unused_date
from bars
group by symbol, calendar
