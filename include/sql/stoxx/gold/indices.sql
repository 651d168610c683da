/*
description: One row for each defined index, with whether it is held back from publication, old or incomplete.
key: [index_key]
*/
with holds as (
    select
        index_key,
        finding
    from gold.index_status
    where is_held
    qualify 1 = row_number() over (
            partition by index_key order by case when kind = 'no_data' then 1 else 0 end, date, subject
        )
),

effects as (
    select
        index_key,
        count(case when effect in ('held', 'old') then 1 end) as old_count,
        count(case when effect = 'incomplete' then 1 end) as incomplete_count
    from gold.index_status
    group by index_key
)

select
    indices.index_key,
    indices.name,
    indices.currency,
    indices.weighting,
    indices.rebalance,
    indices.cap,
    indices.benchmark,
    indices.is_simulated,
    case when holds.index_key is null then false else true end as is_held,
    holds.finding as held_because,
    case when effects.old_count > 0 then true else false end as is_old,
    case when effects.incomplete_count > 0 then true else false end as is_incomplete
from silver.indices as indices
left join holds on indices.index_key = holds.index_key
left join effects on indices.index_key = effects.index_key
