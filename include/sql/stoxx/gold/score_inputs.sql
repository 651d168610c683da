/*
description: >
  One row for each index, date on which a member has a fundamentals snapshot, and member: which of its snapshots
  were the newest then, and the figures that need an exchange rate. Dates end before the first suspect jump.
key: [index_key, symbol, date]
columns:
  date: The day scored, on which some member of the index has a fundamentals snapshot.
  snapshot_date: The day of the member's newest snapshot by then. Null if it has none.
  quarter_known_date: The day on which its newest quarterly figures by then became known. Null if it has none.
  market_cap: The whole company's worth, in the currency of its closes. Null without a figure or a rate.
  market_cap_usd: The whole company's worth, in US dollars. Null without a figure or a rate.
  free_cashflow_yield: Free cash flow / market cap, both in one currency, as a fraction.
checks:
  - expect: snapshot_date <= date and quarter_known_date <= date
*/
with first_jumps as (
    select
        index_key,
        min(date) as date
    from silver.suspect_jumps
    group by index_key
),

days as (
    select distinct
        members.index_key,
        s.date
    from silver.members as members
    inner join silver.signals_daily as s
        on members.symbol = s.symbol and s.date between members.from_date and members.until_date
    left join first_jumps on members.index_key = first_jumps.index_key
    where s.date < coalesce(first_jumps.date, date '9999-12-31')
),

dates as (
    select distinct date from silver.signals_daily
),

rates as (
    select
        dates.date,
        fx.currency,
        fx.per_eur
    from dates
    inner join silver.fx_rates as fx on dates.date >= fx.date and dates.date < fx.next_date
)

select
    days.index_key,
    members.symbol,
    days.date,
    securities.sector,
    d.date as snapshot_date,
    q.known_date as quarter_known_date,
    d.market_cap * case when d.currency = securities.currency then 1 else quoted.per_eur / own.per_eur end
        as market_cap,
    d.market_cap * case when d.currency = 'USD' then 1 else usd.per_eur / own.per_eur end as market_cap_usd,
    q.free_cashflow / d.market_cap
    * case when d.currency = q.financial_currency then 1 else own.per_eur / financial.per_eur end
        as free_cashflow_yield
from days
inner join silver.members as members
    on days.index_key = members.index_key and days.date between members.from_date and members.until_date
inner join silver.securities as securities
    on members.symbol = securities.symbol and days.date >= securities.from_date and days.date < securities.next_date
left join silver.signals_daily as d on members.symbol = d.symbol and days.date >= d.date and days.date < d.next_date
left join silver.signals_quarterly as q
    on members.symbol = q.symbol and days.date >= q.known_date and days.date < q.next_date
left join rates as own on days.date = own.date and d.currency = own.currency
left join rates as quoted on days.date = quoted.date and securities.currency = quoted.currency
left join rates as usd on days.date = usd.date and usd.currency = 'USD'
left join rates as financial on days.date = financial.date and q.financial_currency = financial.currency
