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
select
    symbol,
    calendar,
    min(first_date) as first_date,
    max(last_date) as last_date,
    sum(unused_count) as unused_count,
    min(first_unused_date) as first_unused_date,
    max(last_unused_date) as last_unused_date
from silver.bar_months
group by symbol, calendar
