/*
description: One row for each session without a bar, between a symbol's first bar and its last.
key: [symbol, date]
columns:
  date: A session on which the symbol has no bar.
*/
select
    spans.symbol,
    days.date,
    days.calendar,
    days.session_number
from silver.spans as spans
inner join silver.calendar_days as days on spans.calendar = days.calendar and spans.first_date <= days.date
-- Each new bar moves a last_date. Read apart from first_date, that reaches only the days after it.
left join silver.spans as ended on spans.symbol = ended.symbol and days.date > ended.last_date
left join silver.bars as bars on spans.symbol = bars.symbol and days.date = bars.date
where days.is_open and ended.symbol is null and bars.symbol is null
