/*
description: >
  One row for each symbol and month with bars. Other models read these, so that a new day need not read every bar.
key: [symbol, date]
columns:
  date: Thirty days after the first of the month, and so on or after its last day.
  calendar: The calendar of the symbol's exchange. Null if it is in no index.
  first_date: The day of the month's first bar that is used. Null if none is.
  last_date: The day of the month's last bar that is used. Null if none is.
  unused_count: The number of the month's bars on days with no session.
  first_unused_date: The day of the first of those, if any.
  last_unused_date: The day of the last of those, if any.
  split_count: The number of the month's bars that report a split.
*/
with bars as (
    select
        p.symbol,
        p.date as bar_date,
        make_date(year(p.date), month(p.date), 1) + 30 as month_end,
        p.stock_splits,
        listings.calendar,
        case when listings.calendar is null or days.is_open then p.date end as used_date,
        case when listings.calendar is null or days.is_open then null else p.date end as unused_date
    from silver.bars as p
    left join bronze.listings as listings on p.symbol = listings.symbol
    left join bronze.calendar_days as days on listings.calendar = days.calendar and p.date = days.date
)

select
    symbol,
    month_end as date,
    calendar,
    min(used_date) as first_date,
    max(used_date) as last_date,
    count(unused_date) as unused_count,
    min(unused_date) as first_unused_date,
    max(unused_date) as last_unused_date,
    count(case when stock_splits not in (0, 1) then 1 end) as split_count
from bars
where bar_date between month_end - 30 and month_end
group by symbol, month_end, calendar
