/*
description: >
  One row for each fundamentals snapshot, with what moves daily. Ratios are fractions, not percents.
  It is the newest snapshot until the day before next_date. From from_date, the first also stands for earlier days.
key: [symbol, date]
columns:
  from_date: The snapshot's date. 1900-01-01 for the symbol's first.
  next_date: The day of the symbol's next snapshot. 9999-12-31 for the last.
  price: The price at the snapshot, in whole units of `currency`, and not adjusted for later splits.
  market_cap: The whole company's worth, in whole units of `currency`. Null if missing or 0.
  shares: "The company's shares on that day: market_cap / price, or else sharesOutstanding / the last class_share."
  class_share: "The fraction of the company that this class is: sharesOutstanding × price / market_cap."
  forward_pe: Price / forecast earnings, negative for a loss. Null if missing, unclear in its units, or within ±0.05.
  price_to_book: Price / book value. Null if missing, unclear in its units, or within ±0.05.
  earnings_yield: 1 / forward_pe, as a fraction.
  book_to_price: 1 / price_to_book.
  ebitda_to_ev: EBITDA / enterprise value. Null if its inverse is missing, unclear in its units, or within ±0.05.
  is_book_unclear: Whether the snapshot's price / book is left out because its units cannot be told.
  dividend_yield: >-
    A year's dividends / price, as a fraction. 0 for a company that pays none. Null if unknown or over 50%.
  excess_change_52_weeks: The price's change over 52 weeks less the S&P 500's, as a fraction.
  price_to_mean_50: The price / the vendor's 50-day mean, so 1 is at the mean.
  price_to_mean_200: The price / the vendor's 200-day mean, so 1 is at the mean.
  price_to_high: The price / the vendor's 52-week high, so 1 is at the high.
  target_upside: How far the analysts' median target is above the price, as a fraction.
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
        nullif(f.shares_outstanding, 0) / nullif(f.market_cap, 0) * f.current_price / s.quotes_per_unit as class_share,
        greatest(
            count(nullif(f.shares_outstanding * f.market_cap * f.current_price, 0))
                over (partition by f.symbol order by f.date),
            1
        ) as class_run,
        f.float_shares,
        case when mixed.symbol is null then f.forward_pe else mixed.forward_pe end as forward_pe,
        case when mixed.symbol is null then f.price_to_book else mixed.price_to_book end as price_to_book,
        case when mixed.symbol is null then f.enterprise_to_ebitda else mixed.ev_to_ebitda end as ev_to_ebitda,
        case when mixed.symbol is not null and mixed.price_to_book is null then f.price_to_book end as unclear_book,
        case
            when f.dividend_yield > 50 then null
            when f.dividend_yield is not null then f.dividend_yield / 100
            when f.gives_yields and f.current_price is not null and paid.symbol is null then 0
        end as dividend_yield,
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
    left join silver.mixed_multiples as mixed on f.symbol = mixed.symbol and f.date = mixed.date
    left join silver.dividends as paid
        on f.symbol = paid.symbol and f.date between paid.date and paid.date + 370 and f.date < paid.next_date
)

select
    symbol,
    date,
    case when date = min(date) over (partition by symbol) then date '1900-01-01' else date end as from_date,
    coalesce(lead(date) over (partition by symbol order by date), date '9999-12-31') as next_date,
    currency,
    price,
    market_cap,
    -- sharesOutstanding counts one class only, so it is the last resort, and stands for as much as it last did.
    coalesce(
        market_cap / price, shares_outstanding / coalesce(max(class_share) over (partition by symbol, class_run), 1)
    ) as shares,
    class_share,
    float_shares,
    -- A multiple this close to zero is a vendor's error, and would invert to a huge yield.
    case when abs(forward_pe) > 0.05 then forward_pe end as forward_pe,
    case when abs(price_to_book) > 0.05 then price_to_book end as price_to_book,
    case when abs(forward_pe) > 0.05 then 1 / forward_pe end as earnings_yield,
    case when abs(price_to_book) > 0.05 then 1 / price_to_book end as book_to_price,
    case when abs(ev_to_ebitda) > 0.05 then 1 / ev_to_ebitda end as ebitda_to_ev,
    case when unclear_book is null then false else true end as is_book_unclear,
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
