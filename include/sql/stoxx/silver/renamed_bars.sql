/*
description: One row for each day on which a company has a bar only under an earlier ticker. A file's beats Yahoo's.
key: [symbol, date]
columns:
  close: As quoted (pence in London), on the split basis that it was delivered on under the earlier ticker.
  volume: The number of shares traded, on the split basis of `close`.
  dividends: The dividend per share that goes ex on this day, listed or implied, on the basis of `close`.
*/
with tickers as (
    select old_symbol as symbol from bronze.ticker_changes
    union distinct
    select symbol from bronze.ticker_changes
),

delivered as (
    select
        symbol,
        date,
        open,
        high,
        low,
        close,
        volume,
        coalesce(dividends, implied_dividends) as dividends,
        stock_splits,
        1 as precedence
    from bronze.file_prices
    where close is not null and symbol in (select tickers.symbol from tickers)
    union all
    select
        symbol,
        date,
        open,
        high,
        low,
        close,
        volume,
        dividends,
        stock_splits,
        2 as precedence
    from bronze.yahoo_prices
    where symbol in (select tickers.symbol from tickers)
)

select
    changes.symbol,
    old.date,
    old.open,
    old.high,
    old.low,
    old.close,
    old.volume,
    old.dividends,
    old.stock_splits
from bronze.ticker_changes as changes
inner join delivered as old on changes.old_symbol = old.symbol and changes.date > old.date
left join delivered as own on changes.symbol = own.symbol and old.date = own.date
where own.symbol is null
qualify row_number() over (partition by changes.symbol, old.date order by changes.date, old.precedence) = 1
