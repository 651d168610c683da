/*
description: One row for each session without a bar, between a symbol's first bar and its last.
key: [symbol, date]
columns:
  date: A session on which the symbol has no bar.
incremental:
  by: [symbol]
  date: date
  look_back: {silver.bars: 0 days, silver.calendar_days: 0 days}
  ranges:
    silver.spans: [first_date, last_date]
*/
select
    spans.symbol,
    days.date,
    days.calendar,
    days.session_number
from silver.spans as spans
inner join silver.calendar_days as days
    on spans.calendar = days.calendar and days.date between spans.first_date and spans.last_date
left join silver.bars as bars on spans.symbol = bars.symbol and days.date = bars.date
where days.is_open and bars.symbol is null
