/*
description: >
  One row for each snapshot whose price is in other units than its accounts, with its multiples in one unit. Yahoo
  converts some and not others. Of the two readings, the one is taken that is three times nearer to a usual multiple.
  If neither is, or the rate is missing and the multiple is not a usual one, it is null.
key: [symbol, date]
columns:
  forward_pe: Price / forecast earnings, both in one unit. Null if missing or unclear.
  price_to_book: Price / book value, both in one unit. Null if missing or unclear.
  ev_to_ebitda: Enterprise value / EBITDA, both in one unit. Null if missing or unclear.
  unclear_count: How many of the three multiples the snapshot gives, and are null here.
*/
with snapshots as (
    select
        f.symbol,
        f.date,
        f.forward_pe,
        f.price_to_book,
        f.enterprise_to_ebitda,
        case when f.return_on_equity > 0.03 then 16 * f.return_on_equity else 2.5 end as usual_price_to_book,
        s.quotes_per_unit,
        case when f.financial_currency <> s.currency then financial.per_eur / own.per_eur else 1 end as rate
    from silver.snapshots as f
    inner join silver.securities as s on f.symbol = s.symbol and f.date >= s.from_date and f.date < s.next_date
    left join silver.fx_rates as own on s.currency = own.currency and f.date >= own.date and f.date < own.next_date
    left join silver.fx_rates as financial
        on f.financial_currency = financial.currency and f.date >= financial.date and f.date < financial.next_date
    where f.financial_currency <> s.currency or s.quotes_per_unit <> 1
),

-- Forecast earnings are in the currency of the price, and the enterprise value is never in pence.
multiples as (
    select
        symbol,
        date,
        'forward_pe' as name,
        forward_pe as written,
        1.0 / quotes_per_unit as factor,
        16 as usual
    from snapshots
    union all
    select
        symbol,
        date,
        'price_to_book' as name,
        price_to_book as written,
        rate / quotes_per_unit as factor,
        usual_price_to_book as usual
    from snapshots
    union all
    select
        symbol,
        date,
        'ev_to_ebitda' as name,
        enterprise_to_ebitda as written,
        rate as factor,
        10 as usual
    from snapshots
),

readings as (
    select
        symbol,
        date,
        name,
        written,
        factor,
        abs(ln(abs(nullif(written, 0)) / usual)) as distance,
        abs(ln(abs(nullif(written, 0)) * factor / usual)) as converted_distance
    from multiples
),

chosen as (
    select
        symbol,
        date,
        name,
        written,
        case
            when factor is null and distance < ln(3) then written
            -- Between two currencies of like value, nothing can tell.
            when abs(ln(factor)) < ln(3) then written
            when converted_distance - distance > ln(3) then written
            when distance - converted_distance > ln(3) then written * factor
        end as multiple
    from readings
)

select
    symbol,
    date,
    max(case when name = 'forward_pe' then multiple end) as forward_pe,
    max(case when name = 'price_to_book' then multiple end) as price_to_book,
    max(case when name = 'ev_to_ebitda' then multiple end) as ev_to_ebitda,
    count(written) - count(multiple) as unclear_count
from chosen
group by symbol, date
