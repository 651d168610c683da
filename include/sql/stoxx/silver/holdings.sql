/*
description: >
  One row for each index and symbol that is ever a member, with what the index holds of it other than the vendor's
  count: its own shares and float, on the basis of silver.reported_shares, or the part of the company that is its
  class.
key: [index_key, symbol]
columns:
  shares: The definition's own count, adjusted for splits and without what rights issues added. Null if it has none.
  class_share: The fraction of the company that this class is, if another of its classes is a member too. Else 1.
  share_of_float: >-
    What the vendor's float factor is divided by: class_share if its float is of this class alone, else 1.
  needs_date: Whether the definition's count has no date, though the symbol has had a split or a rights issue.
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
        members.index_key,
        members.from_date,
        members.until_date,
        s.symbol,
        s.date,
        s.next_date,
        s.shares,
        s.market_cap,
        s.class_share,
        s.float_shares
    from silver.signals_daily as s
    inner join silver.members as members on s.symbol = members.symbol
    where s.class_share < 0.98
),

siblings as (
    select
        one.index_key,
        one.symbol,
        one.class_share,
        -- Yahoo's float is that of the whole company too, and so the same for both. Another vendor's may not be.
        case
            when abs(nullif(one.float_shares, 0) / nullif(other.float_shares, 0) - 1) > 0.01 then one.class_share
            when abs(one.float_shares / one.shares / one.class_share - 1) < 0.01 then one.class_share
            else 1
        end as share_of_float
    from classes as one
    inner join classes as other
        on
            one.index_key = other.index_key
            and one.symbol <> other.symbol
            and one.date < other.next_date
            and one.next_date > other.date
            and one.from_date <= other.until_date
            and one.until_date >= other.from_date
    where
        one.class_share + other.class_share between 0.8 and 1.05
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
    coalesce(siblings.share_of_float, 1) as share_of_float,
    case when listed.shares > 0 and listed.shares_date is null and recounts.symbol is not null then true else false end
        as needs_date
from listed
left join siblings on listed.index_key = siblings.index_key and listed.symbol = siblings.symbol
left join recounts on listed.symbol = recounts.symbol
left join silver.splits as splits
    on listed.symbol = splits.symbol and listed.shares_date >= splits.previous_date and listed.shares_date < splits.date
left join silver.actions as actions
    on listed.symbol = actions.symbol and listed.shares_date >= actions.date and listed.shares_date < actions.next_date
