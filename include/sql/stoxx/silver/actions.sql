/*
description: >
  One row for each day on which holders get more than an ordinary dividend: a special one, a spin-off or rights. The
  previous close times price_factor is what the day's close compares with, and `dividends` is what is left as ordinary.
  A payout that the close does not show is suspect. The factors to date hold until the day before next_date.
key: [symbol, date]
columns:
  date: The ex-date or, if that has no bar, the next day with one.
  next_date: The day of the symbol's next row. 9999-12-31 for the last.
  dividends: What is left of the day's dividend per share as ordinary, on the basis of silver.prices.
  price_factor: What the previous close is multiplied by, so that the action is no return.
  price_factor_to_date: The product of the symbol's price factors up to and including this one.
  share_factor_to_date: How many shares one share has become through the rights issues up to and including this day.
  expected_fall: The fall that the action and the dividend imply, as a fraction of the previous close.
  suspect_for: >-
    `action` or `dividend` if the close does not show it, `impossible` if it is worth the whole price, or null.
checks:
  - expect: price_factor > 0 and share_factor_to_date >= 1
*/
-- An action on a day without a bar counts on the next day with one.
with placed as (
    select
        a.symbol,
        min(p.date) as date,
        a.special_dividend / coalesce(splits.factor, 1) as special_dividend,
        a.spun_off_value / coalesce(splits.factor, 1) as spun_off_value,
        a.rights_ratio,
        a.rights_price / coalesce(splits.factor, 1) as rights_price
    from bronze.corporate_actions as a
    inner join silver.prices as p on a.symbol = p.symbol and a.date <= p.date
    left join silver.splits as splits
        on a.symbol = splits.symbol and a.date >= splits.previous_date and a.date < splits.date
    where not p.is_filled
    group by a.symbol, a.date, a.special_dividend, a.spun_off_value, a.rights_ratio, a.rights_price, splits.factor
),

declared as (
    select
        symbol,
        date,
        sum(coalesce(special_dividend, 0) + coalesce(spun_off_value, 0)) as payout,
        count(spun_off_value) as spin_offs,
        sum(coalesce(rights_ratio, 0)) as rights_ratio,
        sum(rights_ratio * rights_price) / sum(rights_ratio) as rights_price
    from placed
    group by symbol, date
),

ex_days as (
    select
        symbol,
        date,
        close,
        dividends
    from silver.prices
    where dividends > 0
    union distinct
    select
        p.symbol,
        p.date,
        p.close,
        p.dividends
    from declared
    inner join silver.prices as p on declared.symbol = p.symbol and declared.date = p.date
),

events as (
    select
        p.symbol,
        p.date,
        p.close,
        p.dividends,
        least(
            lag(p.dividends) over (partition by p.symbol order by p.date),
            lead(p.dividends) over (partition by p.symbol order by p.date)
        ) as usual_dividend,
        declared.payout,
        declared.spin_offs,
        declared.rights_ratio,
        declared.rights_price
    from ex_days as p
    left join declared on p.symbol = declared.symbol and p.date = declared.date
),

-- From here on, each amount is a share of the previous close.
sized as (
    select
        e.symbol,
        e.date,
        was.close as previous_close,
        1 - e.close / was.close as fall,
        e.dividends / was.close as dividend,
        e.usual_dividend / was.close as usual_dividend,
        e.payout / s.quotes_per_unit / was.close as declared_payout,
        e.rights_price / s.quotes_per_unit / was.close as rights_price,
        e.rights_ratio,
        e.spin_offs
    from events as e
    inner join silver.securities as s on e.symbol = s.symbol and e.date >= s.from_date and e.date < s.next_date
    inner join bronze.listings as listings on e.symbol = listings.symbol
    inner join silver.calendar_days as days on listings.calendar = days.calendar and e.date - 1 = days.date
    inner join silver.prices as was on e.symbol = was.symbol and days.session_date = was.date
    where e.dividends > 0.04 * e.close or e.payout is not null
),

paid as (
    select
        symbol,
        date,
        previous_close,
        fall,
        dividend,
        usual_dividend,
        declared_payout,
        rights_price,
        spin_offs,
        -- Nobody takes up an offer above the market.
        case when rights_price < 1 - declared_payout then rights_ratio else 0 end as new_shares,
        case
            when declared_payout is not null then declared_payout
            when dividend > 0.15 and dividend < 1 and fall > dividend / 2 then dividend
            else 0
        end as payout
    from sized
),

adjusted as (
    select
        symbol,
        date,
        previous_close,
        fall,
        usual_dividend,
        declared_payout,
        new_shares,
        -- A vendor may list the payout among its dividends. An ordinary one can be worth more than a small spin-off.
        case
            when dividend < 0.9 * payout then dividend
            when spin_offs > 0 and payout < 0.1 and dividend > 1.1 * payout then dividend
            else greatest(dividend - payout, 0)
        end as dividend,
        (1 - payout + new_shares * coalesce(rights_price, 0)) / (1 + new_shares) as price_factor
    from paid
),

judged as (
    select
        symbol,
        date,
        previous_close,
        dividend,
        new_shares,
        case when price_factor > 0 then price_factor else 1 end as price_factor,
        1 - price_factor + dividend as expected_fall,
        case
            when price_factor <= 0 or dividend >= 1 then 'impossible'
            when fall > (1 - price_factor + dividend) / 2 then null
            when declared_payout is not null and price_factor < 0.95 then 'action'
            when dividend > 0.15 or (dividend > 0.05 and dividend > 20 * nullif(usual_dividend, 0)) then 'dividend'
        end as suspect_for
    from adjusted
)

select
    symbol,
    date,
    coalesce(lead(date) over (partition by symbol order by date), date '9999-12-31') as next_date,
    dividend * previous_close as dividends,
    price_factor,
    exp(sum(ln(price_factor)) over (partition by symbol order by date)) as price_factor_to_date,
    exp(sum(ln(1 + new_shares)) over (partition by symbol order by date)) as share_factor_to_date,
    expected_fall,
    suspect_for
from judged
where price_factor <> 1 or suspect_for is not null
