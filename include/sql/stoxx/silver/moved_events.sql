/*
description: >
  One row for each bar that takes over a dividend or a split from a day with no close, or a dividend from a day when the
  exchange was shut. The price shows it only then.
key: [symbol, date]
*/
with delivered as (
    select
        symbol,
        date,
        close,
        dividends,
        stock_splits
    from bronze.file_prices
    union all
    select
        symbol,
        date,
        close,
        dividends,
        stock_splits
    from bronze.yahoo_prices
),

days as (
    select
        coalesce(changes.symbol, d.symbol) as symbol,
        d.date,
        d.close,
        d.dividends,
        d.stock_splits
    from delivered as d
    left join bronze.ticker_changes as changes on d.symbol = changes.old_symbol and d.date < changes.date
),

events as (
    select
        days.symbol,
        days.date,
        listings.calendar,
        max(days.dividends) as dividends,
        max(case when days.close is null then nullif(days.stock_splits, 0) end) as stock_splits
    from days
    inner join bronze.listings as listings on days.symbol = listings.symbol
    inner join bronze.calendar_days as c on listings.calendar = c.calendar and days.date = c.date
    where (days.close is null or days.dividends > 0) and (days.close is null or not c.is_open)
    group by days.symbol, days.date, listings.calendar
),

placed as (
    select
        events.symbol,
        events.dividends,
        events.stock_splits,
        min(bars.date) as date
    from events
    inner join days as bars on events.symbol = bars.symbol and events.date <= bars.date
    inner join bronze.calendar_days as c on events.calendar = c.calendar and bars.date = c.date
    where bars.close is not null and c.is_open
    group by events.symbol, events.date, events.dividends, events.stock_splits
)

select
    symbol,
    date,
    sum(dividends) as dividends,
    max(stock_splits) as stock_splits
from placed
group by symbol, date
