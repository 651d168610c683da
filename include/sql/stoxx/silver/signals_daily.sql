/*
description: >
  One row for each fundamentals snapshot, with what moves daily. Ratios are fractions, not percents.
  It is the newest snapshot until the day before next_date. From from_date, the first also stands for earlier days.
key: [symbol, date]
incremental: {by: [symbol]}
checks:
  - expect: dividend_yield >= 0
*/
with snapshots as (
    select
        f.symbol,
        f.date,
        s.currency,
        f.current_price,
        f.current_price / s.quotes_per_unit as price,
        nullif(f.market_cap, 0) as market_cap,
        nullif(f.shares_outstanding, 0) as shares_outstanding,
        f.float_shares,
        -- A multiple this close to zero is a vendor's error, and would invert to a huge yield.
        case when abs(f.forward_pe) > 0.05 then f.forward_pe end as forward_pe,
        case when abs(f.price_to_book) > 0.05 then f.price_to_book end as price_to_book,
        case when abs(f.enterprise_to_ebitda) > 0.05 then f.enterprise_to_ebitda end as ev_to_ebitda,
        coalesce(f.dividend_yield / 100, case when f.current_price is not null then 0 end) as dividend_yield,
        f.beta,
        f.change_52_weeks,
        f.sp_change_52_weeks,
        f.fifty_day_average,
        f.two_hundred_day_average,
        f.fifty_two_week_high,
        f.target_median_price,
        f.recommendation_mean
    from silver.snapshots as f
    inner join silver.securities as s on f.symbol = s.symbol and f.date >= s.from_date and f.date < s.next_date
)

select
    symbol,
    date,
    case when date = min(date) over (partition by symbol) then date '1900-01-01' else date end as from_date,
    coalesce(lead(date) over (partition by symbol order by date), date '9999-12-31') as next_date,
    currency,
    price,
    market_cap,
    -- sharesOutstanding counts one class only, so it is the last resort.
    coalesce(market_cap / price, shares_outstanding) as shares,
    float_shares,
    forward_pe,
    price_to_book,
    1 / forward_pe as earnings_yield,
    1 / price_to_book as book_to_price,
    1 / ev_to_ebitda as ebitda_to_ev,
    dividend_yield,
    beta,
    change_52_weeks,
    change_52_weeks - sp_change_52_weeks as excess_change_52_weeks,
    current_price / nullif(fifty_day_average, 0) as price_to_mean_50,
    current_price / nullif(two_hundred_day_average, 0) as price_to_mean_200,
    current_price / nullif(fifty_two_week_high, 0) as price_to_high,
    nullif(target_median_price, 0) / current_price - 1 as target_upside,
    recommendation_mean
from snapshots
