/*
description: One row for each member of an index on its newest day. One that cannot be weighed has no weight.
key: [index_key, symbol]
columns:
  date: The index's newest day with a level.
  sector: The vendor's sector, or `Unknown`.
  country: The company's country according to the vendor, or `Unknown`.
  weight: The member's fraction of the index at the newest close. Null if it cannot be weighed.
  price_date: The session of its own exchange that `close` and the changes are for. Null if it has no bar yet.
checks:
  - not_null: [name, sector, country]
*/
with newest as (
    select
        index_key,
        max(date) as date
    from gold.index_performance
    group by index_key
)

select
    m.index_key,
    m.symbol,
    m.date,
    s.name,
    coalesce(s.sector, 'Unknown') as sector,
    coalesce(s.country, 'Unknown') as country,
    s.currency,
    w.close_weight as weight,
    t.date as price_date,
    t.close,
    t.change_1d,
    t.change_5d,
    t.change_ytd
from newest
inner join gold.member_days as m on newest.index_key = m.index_key and newest.date = m.date
inner join silver.securities as s on m.symbol = s.symbol and m.date >= s.from_date and m.date < s.next_date
left join gold.index_weights as w on m.index_key = w.index_key and m.date = w.date and m.symbol = w.symbol
left join silver.price_trends as t on m.symbol = t.symbol and m.price_date = t.date
where m.is_member
