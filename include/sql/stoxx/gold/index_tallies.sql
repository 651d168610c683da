/*
description: >
  One row for each day of an index, with how many members can be weighed and are not halted, and how much of their
  weight has a bar.
key: [index_key, date]
incremental:
  by: [index_key]
  date: date
  look_back: {gold.member_days: 0 days}
*/
select
    index_key,
    date,
    count(*) as member_count,
    count(case when left_out_for is null and not is_halted then 1 end) as weighed_count,
    count(case when left_out_for = 'no_rate' then 1 end) as no_rate_count,
    sum(case when left_out_for is null and is_covered then size else 0 end)
    / sum(case when left_out_for is null and not is_halted then size end) as covered_weight
from gold.member_days
where is_member
group by index_key, date
