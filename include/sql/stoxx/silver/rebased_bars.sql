/*
description: >
  One row for each bar of a file that is to follow Yahoo's later splits. Yahoo rescales its history after a split, and
  a file's bar from before then stays as it was written. Where it differs from Yahoo's by about the later splits, it
  follows. A bar that fills a gap or mends a wild tick has only Yahoo's bar before to go by.
key: [symbol, date]
columns:
  factor: The product of the ratios of the later splits that the bar is to follow. Its prices are divided by it.
*/
with yahoo_splits as (
    select
        symbol,
        date,
        exp(sum(ln(nullif(stock_splits, 0))) over (partition by symbol order by date desc)) as factor
    from bronze.yahoo_prices
    where stock_splits > 0
),

yahoo_closes as (
    select
        symbol,
        date,
        close,
        lead(date) over (partition by symbol order by date) as next_date
    from bronze.yahoo_prices
    where symbol in (select yahoo_splits.symbol from yahoo_splits)
)

select
    f.symbol,
    f.date,
    s.factor
from bronze.file_prices as f
inner join yahoo_closes as y on f.symbol = y.symbol and f.date between y.date and coalesce(y.next_date, y.date)
inner join yahoo_splits as s on f.symbol = s.symbol and f.date < s.date
left join bronze.yahoo_prices as same on f.symbol = same.symbol and f.date = same.date
where
    abs(ln(f.close / y.close / s.factor)) < least(ln(1.25), abs(ln(s.factor)) / 4)
    and abs(ln(f.close / y.close / s.factor)) < coalesce(abs(ln(f.close / same.close)), 1)
qualify 1 = row_number() over (partition by f.symbol, f.date order by abs(ln(f.close / y.close / s.factor)), s.date)
