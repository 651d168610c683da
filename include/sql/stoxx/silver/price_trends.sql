/*
description: >
  One row for each row of silver.prices, with its changes and means. Each needs its whole window, within 180 days.
key: [symbol, date]
incremental:
  by: [symbol]
  date: date
  look_back: {silver.prices: 180 days, silver.year_ends: all}
*/
with windows as (
    select
        symbol,
        date,
        close,
        date - 180 as horizon,
        lag(date) over sessions as date_1d,
        lag(date, 5) over sessions as date_5d,
        lag(date, 29) over sessions as start_30,
        lag(date, 89) over sessions as start_90,
        lag(close) over sessions as close_1d,
        lag(close, 5) over sessions as close_5d,
        avg(close) over (partition by symbol order by date rows between 29 preceding and current row) as mean_30,
        avg(close) over (partition by symbol order by date rows between 89 preceding and current row) as mean_90
    from silver.prices
    window sessions as (partition by symbol order by date)
)

select
    w.symbol,
    w.date,
    w.close,
    case when w.date_1d >= w.horizon then w.close / w.close_1d - 1 end as change_1d,
    case when w.date_5d >= w.horizon then w.close / w.close_5d - 1 end as change_5d,
    w.close / year_ends.close - 1 as change_ytd,
    case when w.start_30 >= w.horizon then w.mean_30 end as mean_close_30,
    case when w.start_90 >= w.horizon then w.mean_90 end as mean_close_90
from windows as w
left join silver.year_ends as year_ends on w.symbol = year_ends.symbol and year(w.date) - 1 = year_ends.year
