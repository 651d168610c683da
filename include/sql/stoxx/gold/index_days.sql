/*
description: >
  One row for each index and day on which a member's exchange is open. A day is complete when no rate is missing,
  80% of the members can be weighed and are not halted, and 95% of their weight has a bar for its exchange's latest
  session. No return may span the end of a year or a change of members, so the day before either needs bars for only
  half, once a later day has begun. Such days count, if the base date does.
key: [index_key, date]
columns:
  ends_members: Whether it is the index's last day before a change of members.
  is_complete: >-
    Whether no rate is missing, 80% of members can be weighed and are not halted, and covered_weight is 95% or more.
  is_counted: >-
    Whether the day has a level: it is complete, or is needed to end a year or a set of members. No day counts if the
    base date does not.
  previous_date: The last earlier day that is complete or needed, from which the return is taken. Null if there is none.
*/
with days as (
    select
        index_key,
        date,
        lead(date) over (partition by index_key order by date) as next_date,
        member_count,
        weighed_count,
        halted_count,
        covered_count,
        no_rate_count,
        covered_weight
    from gold.index_tallies
),

-- Of each set of members.
first_days as (
    select
        index_key,
        from_date as date
    from silver.members
    union distinct
    select
        index_key,
        until_date + 1 as date
    from silver.members
    where until_date < date '9999-12-31'
),

changes as (
    select distinct
        days.index_key,
        days.date
    from days
    inner join first_days on days.index_key = first_days.index_key
    where first_days.date > days.date and first_days.date <= days.next_date
),

judged as (
    select
        d.index_key,
        d.date,
        d.member_count,
        d.weighed_count,
        d.no_rate_count,
        d.covered_weight,
        case when changes.date is null then false else true end as ends_members,
        case
            when d.no_rate_count > 0 or d.weighed_count * 5 < d.member_count * 4 then 'no'
            when (d.weighed_count - d.halted_count) * 5 >= d.member_count * 4 and d.covered_weight > 0.95 - 1e-9
                then 'complete'
            when d.covered_count * 2 < d.member_count then 'no'
            when changes.date is not null or year(d.next_date) > year(d.date) then 'needed'
            else 'no'
        end as usability
    from days as d
    left join changes on d.index_key = changes.index_key and d.date = changes.date
),

usable as (
    select
        index_key,
        date,
        member_count,
        weighed_count,
        no_rate_count,
        covered_weight,
        ends_members,
        case when usability = 'complete' then true else false end as is_complete,
        case when usability <> 'no' then date end as usable_date
    from judged
)

select
    u.index_key,
    u.date,
    u.member_count,
    u.weighed_count,
    u.no_rate_count,
    u.covered_weight,
    u.ends_members,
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
