/*
description: >
  One row for each session of a symbol's exchange, from its first bar to its last, in whole units of its
  currency and on its newest split basis. A gap carries the last close. close * split_factor is the price as traded.
key: [symbol, date]
columns:
  date: A session of the symbol's exchange, or any day with a bar if it is in no index.
  open: The day's first price, on the basis of `close`. Null in a gap.
  high: The day's highest price, on the basis of `close`. Null in a gap.
  low: The day's lowest price, on the basis of `close`. Null in a gap.
  close: In whole units of the share's currency, adjusted for splits and not for dividends. A gap carries the last.
  volume: The number of shares traded, adjusted for splits. Null in a gap.
  dividends: The vendor's dividend per share, special or not, on its ex-date and the basis of `close`. 0 if none.
  split_factor: How many of today's shares one share of this day has become.
  is_filled: Whether the session has no bar, and carries the last close.
  bar_date: The day of the bar that the close is from.
  sessions_since_bar: The number of sessions since bar_date. 0 on a day with a bar.
checks:
  - not_null: [close, split_factor]
  - expect: close > 0
*/
with rescalings as (
    select
        symbol,
        jump_date,
        coalesce(lag(jump_date) over (partition by symbol order by jump_date), date '1900-01-01') as from_date,
        exp(sum(sum(ln(jump_ratio))) over (partition by symbol order by jump_date desc)) as factor
    from silver.splits
    where jump_date is not null
    group by symbol, jump_date
),

-- A symbol that is in no index has no calendar, and keeps just the bars it has.
sessions as (
    select
        p.symbol,
        p.date,
        p.date as bar_date,
        p.open,
        p.high,
        p.low,
        p.close,
        p.volume,
        p.dividends,
        0 as sessions_since_bar
    from silver.bars as p
    left join bronze.listings as listings on p.symbol = listings.symbol
    left join bronze.calendar_days as days on listings.calendar = days.calendar and p.date = days.date
    where listings.calendar is null or days.is_open
    union all
    select
        symbol,
        date,
        bar_date,
        null as open,
        null as high,
        null as low,
        close,
        null as volume,
        null as dividends,
        sessions_since_bar
    from silver.carried_closes
),

scaled as (
    select
        p.symbol,
        p.date,
        p.bar_date,
        p.open,
        p.high,
        p.low,
        p.close,
        p.volume,
        p.dividends,
        p.sessions_since_bar,
        s.currency,
        coalesce(r.factor, 1) as factor,
        s.quotes_per_unit * coalesce(r.factor, 1) as divisor
    from sessions as p
    inner join silver.securities as s
        on p.symbol = s.symbol and p.bar_date between s.from_date and p.date and p.bar_date < s.next_date
    left join rescalings as r on p.symbol = r.symbol and p.bar_date >= r.from_date and p.bar_date < r.jump_date
)

select
    p.symbol,
    p.date,
    p.open / p.divisor as open,
    p.high / p.divisor as high,
    p.low / p.divisor as low,
    p.close / p.divisor as close,
    p.volume * p.factor as volume,
    coalesce(p.dividends / p.divisor, 0) as dividends,
    p.currency,
    coalesce(splits.factor, 1) as split_factor,
    case when p.sessions_since_bar > 0 then true else false end as is_filled,
    p.bar_date,
    p.sessions_since_bar
from scaled as p
left join silver.splits as splits
    on p.symbol = splits.symbol and p.date >= splits.previous_date and p.date < splits.date
