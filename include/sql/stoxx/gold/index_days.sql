/*
description: >
  One row for each index and day on which a member's exchange is open. A day is complete when no rate is missing,
  80% of the members can be weighed, and 95% of their weight has a bar for its exchange's latest session.
  It counts if it is complete, and the base date is too.
key: [index_key, date]
*/
with completeness as (
    select
        index_key,
        date,
        member_count,
        weighed_count,
        no_rate_count,
        covered_weight,
        case
            when no_rate_count = 0 and weighed_count * 5 >= member_count * 4 and covered_weight > 0.95 - 1e-9
                then date
        end as complete_date
    from gold.index_tallies
)

select
    c.index_key,
    c.date,
    c.member_count,
    c.weighed_count,
    c.no_rate_count,
    c.covered_weight,
    case when c.complete_date is null then false else true end as is_complete,
    case
        when c.complete_date is null then false
        when indices.base_date <> min(c.complete_date) over (partition by c.index_key) then false
        else true
    end as is_counted,
    max(c.complete_date) over (
        partition by c.index_key order by c.date rows between unbounded preceding and 1 preceding
    ) as previous_date
from completeness as c
inner join silver.indices as indices on c.index_key = indices.index_key
