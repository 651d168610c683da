/*
description: >
  One row for each version of a symbol's name, sector, country and currency. A version holds from
  from_date to the day before next_date, and the first one also stands for all earlier days.
key: [symbol, from_date]
columns:
  from_date: The first day of this version. 1900-01-01 for the first.
  next_date: The first day of the next version. 9999-12-31 for the last.
  name: The company's full name, or else its short name, or else its ticker.
  sector: The last sector that the vendor gave. Null until it gives one.
  country: The last country that the vendor gave for the company. Null until it gives one.
  currency: The currency that the share trades in, as a whole unit (GBP for pence). Null if unknown.
  quotes_per_unit: 100 where quotes are in hundredths of the currency, such as pence, and else 1.
checks:
  - expect: from_date < next_date
*/
with symbols as (
    select symbol from bronze.listings
    union distinct
    select symbol from silver.spans
    union distinct
    select symbol from silver.snapshots
),

-- Each count names the run of snapshots that share the last value given, since keys come and go.
snapshots as (
    select
        symbols.symbol,
        coalesce(f.date, date '1900-01-01') as date,
        coalesce(f.long_name, f.short_name) as name,
        f.sector,
        f.country,
        f.currency,
        count(coalesce(f.long_name, f.short_name)) over (partition by symbols.symbol order by f.date) as name_run,
        count(f.sector) over (partition by symbols.symbol order by f.date) as sector_run,
        count(f.country) over (partition by symbols.symbol order by f.date) as country_run,
        count(f.currency) over (partition by symbols.symbol order by f.date) as currency_run
    from symbols
    left join silver.snapshots as f on symbols.symbol = f.symbol
),

filled as (
    select
        s.symbol,
        s.date,
        coalesce(max(s.name) over (partition by s.symbol, s.name_run), s.symbol) as name,
        max(s.sector) over (partition by s.symbol, s.sector_run) as sector,
        max(s.country) over (partition by s.symbol, s.country_run) as country,
        coalesce(
            listings.declared_currency,
            max(s.currency) over (partition by s.symbol, s.currency_run),
            max(case when s.currency_run = 1 then s.currency end) over (partition by s.symbol),
            fetches.currency,
            listings.suffix_currency
        ) as quote_currency
    from snapshots as s
    left join bronze.listings as listings on s.symbol = listings.symbol
    left join bronze.yahoo_fetches as fetches on s.symbol = fetches.symbol and fetches.kind = 'prices'
),

signed as (
    select
        symbol,
        date,
        name,
        sector,
        country,
        quote_currency,
        concat(name, '|', sector, '|', country, '|', quote_currency) as signature
    from filled
),

versions as (
    select
        symbol,
        date,
        name,
        sector,
        country,
        quote_currency
    from signed
    qualify signature <> coalesce(lag(signature) over (partition by symbol order by date), '')
)

select
    symbol,
    case when date = min(date) over (partition by symbol) then date '1900-01-01' else date end as from_date,
    coalesce(lead(date) over (partition by symbol order by date), date '9999-12-31') as next_date,
    name,
    sector,
    country,
    case
        when quote_currency in ('GBp', 'GBX') then 'GBP'
        when quote_currency in ('ZAc', 'ZAC') then 'ZAR'
        when quote_currency = 'ILA' then 'ILS'
        else quote_currency
    end as currency,
    case when quote_currency in ('GBp', 'GBX', 'ZAc', 'ZAC', 'ILA') then 100 else 1 end as quotes_per_unit
from versions
