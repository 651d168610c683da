/*
description: >
  One row for each day of an index and symbol that is ever a member: its last price in the index currency, if that is
  at most 60 days old, its size, and why it cannot be weighed.
key: [index_key, date, symbol]
incremental:
  by: [index_key, symbol]
  date: date
  look_back:
    gold.index_calendar: 0 days
    silver.prices: 60 days
    silver.calendar_days: all
    silver.spans: all
  ranges:
    silver.spans: [first_date, last_date]
    silver.fx_rates: [date, next_date]
    silver.shares: [from_date, next_date]
    silver.dividends: [date, next_date]
checks:
  - expect: price > 0 and size > 0
*/
with listed as (
    select distinct
        index_key,
        symbol,
        calendar
    from silver.members
),

dates as (
    select distinct date from gold.index_calendar
),

rates as (
    select
        dates.date,
        fx.currency,
        fx.per_eur
    from dates
    inner join silver.fx_rates as fx on dates.date >= fx.date and dates.date < fx.next_date
),

sessions as (
    select
        days.index_key,
        days.date,
        listed.symbol,
        case
            when d.session_date > spans.last_date then spans.last_date
            when d.session_date >= spans.first_date then d.session_date
        end as price_date,
        case when d.session_date > spans.last_date then d.session_number - last_day.session_number else 0 end
            as sessions_past_end
    from gold.index_calendar as days
    inner join listed on days.index_key = listed.index_key
    inner join silver.calendar_days as d on listed.calendar = d.calendar and days.date = d.date
    left join silver.spans as spans on listed.symbol = spans.symbol
    left join silver.calendar_days as last_day
        on listed.calendar = last_day.calendar and spans.last_date = last_day.date
),

quotes as (
    select
        s.index_key,
        s.date,
        s.symbol,
        s.price_date,
        p.close,
        p.currency,
        p.split_factor,
        coalesce(dividends.dividends_to_date, 0) as dividends_to_date,
        p.sessions_since_bar + s.sessions_past_end as sessions_since_bar,
        case when p.currency = indices.currency then 1 else index_rate.per_eur / own_rate.per_eur end as rate,
        indices.weighting,
        case indices.weighting
            when 'float_cap' then shares.shares * shares.float_factor
            when 'cap' then shares.shares
            else p.split_factor
        end as holding,
        shares.date as shares_date
    from sessions as s
    inner join silver.indices as indices on s.index_key = indices.index_key
    left join silver.prices as p on s.symbol = p.symbol and s.price_date = p.date and s.price_date >= s.date - 60
    left join silver.dividends as dividends
        on s.symbol = dividends.symbol and s.date >= dividends.date and s.date < dividends.next_date
    left join rates as own_rate on s.date = own_rate.date and p.currency = own_rate.currency
    left join rates as index_rate on s.date = index_rate.date and indices.currency = index_rate.currency
    left join silver.shares as shares
        on s.symbol = shares.symbol and s.date >= shares.from_date and s.date < shares.next_date
)

select
    q.index_key,
    q.date,
    q.symbol,
    case when members.symbol is null then false else true end as is_member,
    q.price_date,
    q.currency,
    q.rate,
    q.close * q.rate as price,
    q.split_factor,
    q.dividends_to_date,
    case when q.weighting = 'equal' then 1 else q.close * q.rate * q.holding end as size,
    case when q.sessions_since_bar = 0 then true else false end as is_covered,
    case when q.shares_date > q.date then true else false end as is_estimated,
    case
        when q.price_date is null then 'no_bar'
        when q.close is null or q.sessions_since_bar >= 10 then 'stale'
        when q.holding is null then 'no_shares'
        when q.rate is null then 'no_rate'
    end as left_out_for
from quotes as q
left join silver.members as members
    on
        q.index_key = members.index_key
        and q.symbol = members.symbol
        and q.date between members.from_date and members.until_date
