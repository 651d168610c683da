/*
description: >
  One row for each bar that takes over a dividend or a split from a day with no close. The price shows it only then.
key: [symbol, date]
*/
with closes as (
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

placed as (
    select
        events.symbol,
        events.dividends,
        events.stock_splits,
        min(closes.date) as date
    from bronze.file_prices as events
    inner join closes on events.symbol = closes.symbol and events.date <= closes.date
    where events.close is null
    group by events.symbol, events.date, events.dividends, events.stock_splits
)

select
    symbol,
    date,
    sum(dividends) as dividends,
    max(nullif(stock_splits, 0)) as stock_splits
from placed
group by symbol, date
