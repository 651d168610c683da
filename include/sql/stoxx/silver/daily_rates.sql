/*
description: >
  One row for each currency and day on which a level can use a rate of it. The euro has one wherever another has.
key: [currency, date]
columns:
  date: The day on which the rate is used, which is up to a week after the one that it is for.
*/
with rates as (
    select
        fx.currency,
        fx.date + ages.days as date,
        fx.per_eur
    from silver.fx_rates as fx
    cross join (values (0), (1), (2), (3), (4), (5), (6), (7)) as ages (days)
    where fx.currency <> 'EUR' and fx.date + ages.days < fx.expiry_date
)

select
    currency,
    date,
    per_eur
from rates
union all
select distinct
    'EUR' as currency,
    date,
    cast(1 as double) as per_eur
from rates
