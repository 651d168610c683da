/*
description: >
  One row for each day of an index, with how many members can be weighed, are halted and have a bar, and how much
  of the weight that is not halted has one.
key: [index_key, date]
columns:
  member_count: The number of members on this day, weighed or not.
  weighed_count: The number of members that can be weighed, including halted ones.
  halted_count: How many of those that can be weighed have had no bar for ten sessions or more.
  covered_count: How many of those that can be weighed have a bar for their exchange's latest session.
  no_rate_count: The number of members that cannot be weighed for want of an exchange rate.
  covered_weight: >-
    The fraction of the uncapped weight, halted members aside, with a bar for its exchange's latest session.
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
