/*
description: >
  One row for each symbol and date with a real bar, as quoted. A file's bar beats Yahoo's, so that a file can
  correct it. `delivery` is 0 for Yahoo, whose history is always on one basis.
key: [symbol, date]
incremental:
  by: [symbol]
  date: date
  look_back: {bronze.file_prices: 0 days, bronze.yahoo_prices: 0 days, silver.rebased_bars: 0 days}
checks:
  - expect: close > 0
*/
select
    f.symbol,
    f.date,
    f.open / coalesce(rebased.factor, 1) as open,
    f.high / coalesce(rebased.factor, 1) as high,
    f.low / coalesce(rebased.factor, 1) as low,
    f.close / coalesce(rebased.factor, 1) as close,
    coalesce(f.volume * coalesce(rebased.factor, 1), y.volume) as volume,
    coalesce(f.dividends / coalesce(rebased.factor, 1), y.dividends) as dividends,
    coalesce(f.stock_splits, y.stock_splits) as stock_splits,
    f._delivery as delivery
from bronze.file_prices as f
left join bronze.yahoo_prices as y on f.symbol = y.symbol and f.date = y.date
left join silver.rebased_bars as rebased on f.symbol = rebased.symbol and f.date = rebased.date

union all

select
    y.symbol,
    y.date,
    y.open,
    y.high,
    y.low,
    y.close,
    y.volume,
    y.dividends,
    y.stock_splits,
    0 as delivery
from bronze.yahoo_prices as y
left join bronze.file_prices as f on y.symbol = f.symbol and y.date = f.date
where f.symbol is null
