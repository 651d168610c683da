/*
description: >
  One row for each index and day on which a member's exchange is open. A day is complete when no rate is missing,
  80% of the members can be weighed, and 95% of their weight has a bar for its exchange's latest session. Once a year
  is over, its last day needs only half, since the next year is measured from it. Such days count if the base does.
key: [index_key, date]
*/
with days as (
    select
        index_key,
        date,
        member_count,
        weighed_count,
        no_rate_count,
        covered_weight,
        case when no_rate_count = 0 and weighed_count * 5 >= member_count * 4 then covered_weight + 1e-9 else 0 end
            as usable_weight,
        case when year(lead(date) over (partition by index_key order by date)) > year(date) then 0.5 else 0.95 end
            as needed_weight
    from gold.index_tallies
),

usable as (
    select
        index_key,
        date,
        member_count,
        weighed_count,
        no_rate_count,
        covered_weight,
        case when usable_weight > 0.95 then true else false end as is_complete,
        case when usable_weight > needed_weight then date end as usable_date
    from days
)

select
    u.index_key,
    u.date,
    u.member_count,
    u.weighed_count,
    u.no_rate_count,
    u.covered_weight,
    u.is_complete,
    case
        when u.usable_date is null then false
        when indices.base_date <> min(u.usable_date) over (partition by u.index_key) then false
        else true
    end as is_counted,
    max(u.usable_date) over (
        partition by u.index_key order by u.date rows between unbounded preceding and 1 preceding
    ) as previous_date
from usable as u
inner join silver.indices as indices on u.index_key = indices.index_key
