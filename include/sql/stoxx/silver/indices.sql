/*
description: One row for each index definition.
key: [index_key]
columns:
  rebalance: "How often equal or custom weights are set again: daily, monthly or quarterly. Null for other weightings."
checks:
  - expect: weighting in ('float_cap', 'cap', 'price', 'equal', 'custom')
*/
select
    index_key,
    name,
    currency,
    weighting,
    cap,
    case when weighting in ('equal', 'custom') then coalesce(rebalance, 'daily') end as rebalance,
    base_date,
    base_level,
    benchmark,
    is_simulated,
    is_example
from bronze.indices
