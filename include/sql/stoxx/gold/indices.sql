/*
description: One row for each defined index, with whether it is held back from publication, old or incomplete.
key: [index_key]
columns:
  is_held: Whether the index is held back from publication, and keeps any snapshot that it last published.
  held_because: The first finding that holds the index. Null if it is not held.
  hold_message: That finding with its remedy, for operators. Null if it is not held, or is an unused example.
  has_no_prices: Whether it is held for having no prices yet.
  is_old: Whether the index is held, or later days have begun to come and are left out.
  is_incomplete: >-
    Whether the newest level leaves a member out, or uses an old price, an old rate, or shares that are old or
    unconfirmed.
*/
with holds as (
    select
        index_key,
        kind,
        finding,
        message
    from gold.index_status
    where is_held
    qualify 1 = row_number() over (
            partition by index_key order by case when kind in ('no_prices', 'no_data') then 1 else 0 end, date, subject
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
    holds.message as hold_message,
    case when holds.kind = 'no_prices' then true else false end as has_no_prices,
    case when effects.old_count > 0 then true else false end as is_old,
    case when effects.incomplete_count > 0 then true else false end as is_incomplete
from silver.indices as indices
left join holds on indices.index_key = holds.index_key
left join effects on indices.index_key = effects.index_key
