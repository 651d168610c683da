/*
description: >
  One row for each day of an index, with how many members can be weighed, are halted and have a bar, and how much
  of the weight that is not halted has one.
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
    count(case when left_out_for is null then 1 end) as weighed_count,
    count(case when left_out_for is null and is_halted then 1 end) as halted_count,
    count(case when left_out_for is null and is_covered then 1 end) as covered_count,
    count(case when left_out_for = 'no_rate' then 1 end) as no_rate_count,
    sum(case when left_out_for is null and is_covered then size else 0 end)
    / sum(case when left_out_for is null and not is_halted then size end) as covered_weight
from gold.member_days
where is_member
group by index_key, date
