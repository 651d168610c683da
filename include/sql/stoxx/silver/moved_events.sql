/*
description: >
  One row for each bar that takes over a dividend or a split from a day with no close, or a dividend from a day when the
  exchange was shut. The price shows it only then. One that finds no bar within a year is left out.
key: [symbol, date]
columns:
  symbol: The company's ticker today, as Yahoo writes it.
  date: The day of the bar that takes the dividend or the split over.
  dividends: The sum of the dividends per share that move to this bar, as quoted. Null or 0 if none does.
  stock_splits: The shares that one share becomes in the splits that move to this bar. Null if none does.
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
        ticker,
        date,
        calendar,
        dividends,
        stock_splits,
        ticker as bar_ticker
    from events
    union all
    select
        symbol,
        ticker,
        date,
        calendar,
        dividends,
        stock_splits,
        symbol as bar_ticker
    from events
    where symbol <> ticker
),

bars as (
    select
        symbol,
        date
    from bronze.file_prices
    where close is not null
    union all
    select
        symbol,
        date
    from bronze.yahoo_prices
),

next_bars as (
    select
        e.symbol,
        e.date as reported_date,
        e.dividends,
        e.stock_splits,
        bars.date
    from tickers as e
    inner join bars on e.bar_ticker = bars.symbol and bars.date between e.date and e.date + 366
    inner join bronze.calendar_days as c on e.calendar = c.calendar and bars.date = c.date
    where c.is_open
    qualify row_number() over (partition by e.symbol, e.ticker, e.date order by bars.date) = 1
),

-- What two tickers of a symbol report alike counts once.
placed as (
    select distinct
        symbol,
        reported_date,
        dividends,
        stock_splits,
        date
    from next_bars
)

select
    symbol,
    date,
    sum(dividends) as dividends,
    -- Not every engine has `product`. The same ratio on two days is one split that was reported twice.
    case
        when min(stock_splits) < max(stock_splits) then round(exp(sum(distinct ln(stock_splits))), 12)
        else max(stock_splits)
    end as stock_splits
from placed
group by symbol, date
