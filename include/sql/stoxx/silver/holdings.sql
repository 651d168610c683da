/*
description: >
  One row for each index and symbol that is ever a member, with what the index holds of it other than the vendor's
  count: its own shares and float, on the basis of silver.share_counts, or the part of the company that is its class.
key: [index_key, symbol]
*/
with listed as (
    select distinct
        index_key,
        symbol,
        calendar,
        shares,
        shares_date,
        float_factor
    from silver.members
),

-- Yahoo gives each class of shares the market cap of the whole company.
classes as (
    select
        listed.index_key,
        s.symbol,
        s.date,
        s.next_date,
        s.shares,
        s.market_cap,
        s.class_share
    from silver.signals_daily as s
    inner join listed on s.symbol = listed.symbol
    where s.class_share < 0.98
),

siblings as (
    select
        one.index_key,
        one.symbol,
        one.class_share
    from classes as one
    inner join classes as other
        on
            one.index_key = other.index_key
            and one.symbol <> other.symbol
            and one.date < other.next_date
            and one.next_date > other.date
    where
        one.class_share + other.class_share < 1.05
        and (abs(one.shares / other.shares - 1) < 0.005 or abs(one.market_cap / other.market_cap - 1) < 0.005)
    qualify row_number() over (partition by one.index_key, one.symbol order by one.date) = 1
),

recounts as (
    select symbol from silver.splits
    union distinct
    select symbol from silver.actions
    where share_factor_to_date > 1
)

select
    listed.index_key,
    listed.symbol,
    listed.calendar,
    listed.shares * coalesce(splits.factor, 1) / coalesce(actions.share_factor_to_date, 1) as shares,
    listed.float_factor,
    coalesce(siblings.class_share, 1) as class_share,
    case when listed.shares > 0 and listed.shares_date is null and recounts.symbol is not null then true else false end
        as needs_date
from listed
left join siblings on listed.index_key = siblings.index_key and listed.symbol = siblings.symbol
left join recounts on listed.symbol = recounts.symbol
left join silver.splits as splits
    on listed.symbol = splits.symbol and listed.shares_date >= splits.previous_date and listed.shares_date < splits.date
left join silver.actions as actions
    on listed.symbol = actions.symbol and listed.shares_date >= actions.date and listed.shares_date < actions.next_date
