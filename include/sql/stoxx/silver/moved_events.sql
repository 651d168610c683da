/*
description: >
  One row for each bar that takes over a dividend or a split from a day with no close, or a dividend from a day when the
  exchange was shut. The price shows it only then. One that finds no bar within a year is left out.
key: [symbol, date]
columns:
  symbol: The company's ticker today, as Yahoo writes it.
  date: The day of the bar that takes the dividend or the split over.
  dividends: The sum of the dividends per share that move to this bar, as quoted. Null or 0 if none does.
  stock_splits: The shares that one share becomes in the split that moves to this bar. Null if none does.
incremental:
  date: date
  look_back: {bronze.file_prices: 366 days, bronze.yahoo_prices: 366 days, bronze.calendar_days: 366 days}
*/
with reported as (
    select
        symbol,
        date,
        close,
        dividends,
        stock_splits
    from bronze.file_prices
    where dividends > 0 or close is null
    union all
    select
        symbol,
        date,
        close,
        dividends,
        stock_splits
    from bronze.yahoo_prices
    where dividends > 0
),

events as (
    select
        listings.symbol,
        r.symbol as ticker,
        r.date,
        listings.calendar,
        max(r.dividends) as dividends,
        max(case when r.close is null then nullif(r.stock_splits, 0) end) as stock_splits
    from reported as r
    left join bronze.ticker_changes as changes on r.symbol = changes.old_symbol and r.date < changes.date
    inner join bronze.listings as listings on coalesce(changes.symbol, r.symbol) = listings.symbol
    inner join bronze.calendar_days as c on listings.calendar = c.calendar and r.date = c.date
    where r.close is null or not c.is_open
    group by listings.symbol, r.symbol, r.date, listings.calendar
),

-- The next bar may be under the same ticker, or under today's.
tickers as (
    select
        symbol,
        ticker
    from events
    union distinct
    select
        symbol,
        symbol as ticker
    from events
),

bars as (
    select
        tickers.symbol,
        f.date
    from tickers
    inner join bronze.file_prices as f on tickers.ticker = f.symbol
    where f.close is not null
    union all
    select
        tickers.symbol,
        y.date
    from tickers
    inner join bronze.yahoo_prices as y on tickers.ticker = y.symbol
),

placed as (
    select
        events.symbol,
        events.dividends,
        events.stock_splits,
        min(bars.date) as date
    from events
    inner join bars on events.symbol = bars.symbol and bars.date between events.date and events.date + 366
    inner join bronze.calendar_days as c on events.calendar = c.calendar and bars.date = c.date
    where c.is_open
    group by events.symbol, events.date, events.dividends, events.stock_splits
)

select
    symbol,
    date,
    sum(dividends) as dividends,
    max(stock_splits) as stock_splits
from placed
group by symbol, date
