/*
description: One row for each spell of a symbol in an index. The returns of both end days count.
key: [index_key, symbol, from_date]
columns:
  set_weight: The custom weight, in proportion to the others. 1 under other weightings.
checks:
  - not_null: [calendar]
  - expect: from_date <= until_date
*/
select
    members.index_key,
    members.symbol,
    members.from_date,
    members.until_date,
    listings.calendar,
    coalesce(members.weight, 1) as set_weight,
    members.shares,
    members.shares_date,
    members.float_factor
from bronze.members as members
left join bronze.listings as listings on members.symbol = listings.symbol
