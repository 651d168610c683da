/*
description: >
  One row for each symbol and date with a real bar, as quoted. A file's bar beats Yahoo's, so that a file can
  correct it. `delivery` is 0 for Yahoo, whose history is always on one basis, and -1 for an earlier ticker.
key: [symbol, date]
columns:
  open: The day's first price, on the basis of `close`.
  high: The day's highest price, on the basis of `close`.
  low: The day's lowest price, on the basis of `close`.
  close: >-
    As quoted (pence in London), and not adjusted for dividends. Its split basis is its delivery's, or Yahoo's if it is
    in silver.rebased_bars.
  volume: The number of shares traded, on the split basis of `close`.
  dividends: The dividend per share that goes ex on this bar or was moved to it, on the basis of `close`.
  stock_splits: The shares that one share becomes in a split on this bar or moved to it. 0 or null without one.
  delivery: The number of the file's delivery. 0 for Yahoo, and -1 for an earlier ticker.
  later_split_on: The day of the last split that the bar's file reports after it. Null if none, or not from a file.
  is_split_applied: On a split's bar, whether Yahoo has adjusted the delivery for it. True on all of Yahoo's own bars.
checks:
  - expect: close > 0
*/
with bars as (
    select
        f.symbol,
        f.date,
        f.open,
        f.high,
        f.low,
        f.close,
        coalesce(f.volume * coalesce(rebased.factor, 1), y.volume) as volume,
        coalesce(
            f.dividends / coalesce(rebased.factor, 1), y.dividends, f.implied_dividends / coalesce(rebased.factor, 1)
        ) as dividends,
        coalesce(f.stock_splits, y.stock_splits) as stock_splits,
        coalesce(rebased.factor, 1) as factor,
        f._delivery as delivery,
        f.later_split_on,
        f.is_split_applied
    from bronze.file_prices as f
    left join bronze.yahoo_prices as y on f.symbol = y.symbol and f.date = y.date
    left join silver.rebased_bars as rebased on f.symbol = rebased.symbol and f.date = rebased.date
    where f.close is not null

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
        1 as factor,
        0 as delivery,
        cast(null as date) as later_split_on,
        true as is_split_applied
    from bronze.yahoo_prices as y
    left join bronze.file_prices as f on y.symbol = f.symbol and y.date = f.date
    where f.close is null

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
        1 as factor,
        -1 as delivery,
        cast(null as date) as later_split_on,
        false as is_split_applied
    from silver.renamed_bars
)

select
    bars.symbol,
    bars.date,
    bars.open / bars.factor as open,
    bars.high / bars.factor as high,
    bars.low / bars.factor as low,
    bars.close / bars.factor as close,
    bars.volume,
    -- Not their sum: the vendor may have moved the same dividend already.
    greatest(bars.dividends, moved.dividends) as dividends,
    case
        when bars.stock_splits not in (0, moved.stock_splits) then moved.stock_splits * bars.stock_splits
        else coalesce(moved.stock_splits, bars.stock_splits)
    end as stock_splits,
    bars.delivery,
    bars.later_split_on,
    bars.is_split_applied
from bars
left join silver.moved_events as moved on bars.symbol = moved.symbol and bars.date = moved.date
