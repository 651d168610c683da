/*
description: >
  One row for each row of silver.prices, with its changes and means. Each needs its whole window, within 180 days.
  Earlier closes are reduced by what corporate actions have handed out since.
key: [symbol, date]
columns:
  change_1d: The change in price over one session, as a fraction, in the share's currency and without dividends.
  change_5d: The change in price over five sessions, as a fraction, in the share's currency and without dividends.
  change_ytd: >-
    The change in price since last year's end, as a fraction, in the share's currency and without dividends. Null
    without a price from the second half of that December.
  mean_close_30: >-
    The mean close of the last 30 sessions, in the share's currency, allowing for splits and corporate actions. Null
    unless all lie within 180 days.
  mean_close_90: >-
    The mean close of the last 90 sessions, in the share's currency, allowing for splits and corporate actions. Null
    unless all lie within 180 days.
*/
with closes as (
    select
        p.symbol,
        p.date,
        p.close,
        coalesce(actions.price_factor_to_date, 1) as factor,
        p.close / coalesce(actions.price_factor_to_date, 1) as worth
    from silver.prices as p
    left join silver.actions as actions
        on p.symbol = actions.symbol and p.date >= actions.date and p.date < actions.next_date
),

windows as (
    select
        symbol,
        date,
        close,
        factor,
        worth,
        date - 180 as horizon,
        lag(date) over sessions as date_1d,
        lag(date, 5) over sessions as date_5d,
        lag(date, 29) over sessions as start_30,
        lag(worth) over sessions as worth_1d,
        lag(worth, 5) over sessions as worth_5d,
        sum(worth) over (partition by symbol order by date rows between 29 preceding and current row) as sum_30
    from closes
    window sessions as (partition by symbol order by date)
),

-- A server adds up a moving frame of doubles anew for each row, so the long sum is made of three short ones.
sums as (
    select
        *,
        lag(start_30, 60) over sessions as start_90,
        sum_30 + lag(sum_30, 30) over sessions + lag(sum_30, 60) over sessions as sum_90
    from windows
    window sessions as (partition by symbol order by date)
),

year_ends as (
    select
        y.symbol,
        y.year,
        y.date,
        y.close / coalesce(actions.price_factor_to_date, 1) as worth
    from silver.year_ends as y
    left join silver.actions as actions
        on
            y.symbol = actions.symbol
            and y.close_date between actions.date and y.date
            and y.close_date < actions.next_date
)

select
    w.symbol,
    w.date,
    w.close,
    case when w.date_1d >= w.horizon then w.worth / w.worth_1d - 1 end as change_1d,
    case when w.date_5d >= w.horizon then w.worth / w.worth_5d - 1 end as change_5d,
    w.worth / year_ends.worth - 1 as change_ytd,
    case when w.start_30 >= w.horizon then w.sum_30 / 30 * w.factor end as mean_close_30,
    case when w.start_90 >= w.horizon then w.sum_90 / 90 * w.factor end as mean_close_90
from sums as w
left join year_ends on w.symbol = year_ends.symbol and year(w.date) - 1 = year_ends.year and w.date > year_ends.date
