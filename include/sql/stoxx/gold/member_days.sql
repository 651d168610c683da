/*
description: >
  One row for each day of an index and symbol that is ever a member: its last price in the index currency, its size,
  and why it cannot be weighed. A member with no bar for ten sessions is halted, and stays at its last price.
key: [index_key, date, symbol]
columns:
  is_member: Whether the symbol is in the index on this day.
  price_date: Its exchange's latest session by this day, but no later than its last bar. Null before its first bar.
  rate: Units of the index's currency for one of the share's. Null where a rate is missing.
  price: The close of price_date in the index's currency, adjusted for splits and not for dividends.
  dividends_to_date: >-
    The sum of its ordinary dividends per share so far, in the share's currency and adjusted for splits.
  price_factor_to_date: The product of the price factors of its corporate actions so far. 1 if it has had none.
  share_factor_to_date: How many shares one share has become through rights issues so far. 1 if it has had none.
  size: >-
    What its uncapped weight is in proportion to: its market cap, floating market cap or price as traded, in the index's
    currency, or its set weight.
  is_covered: Whether it has a bar for its exchange's latest session.
  is_halted: Whether it has had no bar for ten sessions or more.
  is_estimated: Whether the vendor's share count is from a later snapshot, for want of an earlier one.
  left_out_for: "Why it cannot be weighed: no_bar, no_shares or no_rate. Null if it can."
checks:
  - expect: price > 0 and size > 0
*/
with sessions as (
    select
        days.index_key,
        days.date,
        days.prices_from,
        holdings.symbol,
        holdings.shares,
        holdings.float_factor,
        holdings.class_share,
        holdings.share_of_float,
        case
            when d.session_date > ended.last_date then ended.last_date
            when d.session_date >= started.first_date then d.session_date
        end as price_date,
        case when d.session_date > ended.last_date then d.session_number - last_day.session_number else 0 end
            as sessions_past_end
    from gold.index_calendar as days
    inner join silver.holdings as holdings on days.index_key = holdings.index_key
    inner join silver.calendar_days as d on holdings.calendar = d.calendar and days.date = d.date
    -- Each new bar moves a last_date. Read apart from first_date, that reaches only the days after it.
    left join silver.spans as started on holdings.symbol = started.symbol and days.date >= started.first_date
    left join silver.spans as ended on holdings.symbol = ended.symbol and days.date > ended.last_date
    left join silver.calendar_days as last_day
        on holdings.calendar = last_day.calendar and ended.last_date = last_day.date and days.date >= last_day.date
),

quotes as (
    select
        s.index_key,
        s.date,
        s.symbol,
        s.price_date,
        p.bar_date,
        p.close,
        p.currency,
        p.split_factor,
        coalesce(dividends.dividends_to_date, 0) as dividends_to_date,
        coalesce(actions.price_factor_to_date, 1) as price_factor_to_date,
        coalesce(actions.share_factor_to_date, 1) as share_factor_to_date,
        p.sessions_since_bar + s.sessions_past_end as sessions_since_bar,
        case when p.currency = indices.currency then 1 else index_rate.per_eur / own_rate.per_eur end as rate,
        indices.weighting,
        coalesce(s.shares, shares.shares * s.class_share) * coalesce(actions.share_factor_to_date, 1) as shares,
        case
            when indices.weighting = 'float_cap'
                then coalesce(s.float_factor, least(shares.float_factor / s.share_of_float, 1))
            else 1
        end as float_factor,
        case when s.shares is null then shares.date end as shares_date
    from sessions as s
    inner join silver.indices as indices on s.index_key = indices.index_key
    left join silver.prices as p
        on s.symbol = p.symbol and s.price_date = p.date and p.date between s.prices_from and s.date
    left join silver.dividends as dividends
        on s.symbol = dividends.symbol and s.date >= dividends.date and s.date < dividends.next_date
    left join silver.actions as actions
        on s.symbol = actions.symbol and s.date >= actions.date and s.date < actions.next_date
    left join silver.daily_rates as own_rate on s.date = own_rate.date and p.currency = own_rate.currency
    left join silver.daily_rates as index_rate on s.date = index_rate.date and indices.currency = index_rate.currency
    left join silver.shares as shares
        on s.symbol = shares.symbol and s.date >= shares.from_date and s.date < shares.next_date
)

select
    q.index_key,
    q.date,
    q.symbol,
    case when members.symbol is null then false else true end as is_member,
    q.price_date,
    q.bar_date,
    q.currency,
    q.rate,
    q.close * q.rate as price,
    q.split_factor,
    q.dividends_to_date,
    q.price_factor_to_date,
    q.share_factor_to_date,
    case
        when q.weighting in ('equal', 'custom') then coalesce(members.set_weight, 1)
        when q.weighting = 'price' then q.close * q.rate * q.split_factor
        else q.close * q.rate * q.shares * q.float_factor
    end as size,
    case when q.sessions_since_bar = 0 then true else false end as is_covered,
    case when q.sessions_since_bar >= 10 then true else false end as is_halted,
    case when q.shares_date > q.date then true else false end as is_estimated,
    case
        when q.close is null then 'no_bar'
        -- What it did before it joined is no part of the index.
        when q.sessions_since_bar >= 10 and (members.symbol is null or q.bar_date < members.from_date - 14)
            then 'no_bar'
        when q.weighting in ('cap', 'float_cap') and q.shares is null then 'no_shares'
        when q.rate is null then 'no_rate'
    end as left_out_for
from quotes as q
left join silver.members as members
    on
        q.index_key = members.index_key
        and q.symbol = members.symbol
        and q.date between members.from_date and members.until_date
