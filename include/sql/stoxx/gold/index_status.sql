/*
description: >
  One row for each thing that keeps an index from being whole and current. None of them fails a run, or touches another
  index. Its effect is that the index is `held` at its last published snapshot, that its level is `old`, that its newest
  level is `incomplete`, or that something is missing in its `past`. The finding is for readers, the remedy for you.
key: [index_key, kind, subject]
columns:
  kind: What sort of finding it is, such as suspect_jump, missing_rate or halted.
  subject: "What it is about: a symbol, a currency, a date, a symbol and a date, or the index."
  date: The day that it is about, such as that of a move, or of the last bar or count. Null if there is none.
  effect: The index is `held`, its level is `old`, its newest level is `incomplete`, or it concerns the `past`.
  is_held: Whether this finding holds the index at its last published snapshot.
  finding: What is wrong, in a sentence for the index's readers.
  message: The index, the finding and any remedy, as `headwater status` prints them. Null for an unused example.
notice: message
*/
with extents as (
    select
        indices.index_key,
        indices.currency,
        indices.base_date,
        indices.benchmark,
        min(case when d.is_counted then d.date end) as first_counted_date,
        max(case when d.is_counted then d.date end) as last_counted_date,
        max(d.date) as last_date
    from silver.indices as indices
    left join gold.index_days as d on indices.index_key = d.index_key
    group by indices.index_key, indices.currency, indices.base_date, indices.benchmark
),

rates_in_use as (
    select distinct
        e.index_key,
        fx.currency,
        fx.date as rate_date,
        m.date
    from gold.member_days as m
    inner join extents as e on m.index_key = e.index_key and m.date = e.last_counted_date
    inner join silver.fx_rates as fx
        on fx.currency in (m.currency, e.currency) and m.date >= fx.date and m.date < fx.next_date
    where m.is_member and m.currency <> e.currency and fx.currency <> 'EUR'
),

findings as (
    select
        index_key,
        case when last_date is null then 'no_prices' else 'no_data' end as kind,
        index_key as subject,
        base_date as date,
        'held' as effect,
        case
            when last_date is null then 'no prices yet.'
            when base_date is null then 'no day is complete yet.'
            else concat('its base date ', base_date, ' is not a complete trading day.')
        end as finding,
        cast(null as text) as remedy
    from extents
    where last_counted_date is null

    union all

    select
        index_key,
        'suspect_jump' as kind,
        concat(symbol, ' ', date) as subject,
        date,
        'held' as effect,
        concat(
            symbol, ' moved by ', cast(floor(change_1d * 100 + 0.5) as bigint), '% on ', date, ', and ', evidence, '.'
        ) as finding,
        concat(remedy, '. If it was real, run: headwater accept ', symbol, ' ', date) as remedy
    from silver.suspect_jumps

    union all

    select
        m.index_key,
        'missing_rate' as kind,
        coalesce(m.currency, m.symbol) as subject,
        max(m.date) as date,
        case when max(m.date) > e.last_counted_date then 'old' else 'past' end as effect,
        case
            when m.currency is null then concat(min(m.symbol), ' has no known currency.')
            else concat(
                    'no rate from ', m.currency, ' to ', e.currency, ', so ', count(distinct m.date), ' day(s) from ',
                    min(m.date), ' to ', max(m.date), ' are left out.'
                )
        end as finding,
        case when m.currency is null then 'Give the member one.' else 'Add rates to the fx folder.' end as remedy
    from gold.index_days as d
    inner join gold.member_days as m on d.index_key = m.index_key and d.date = m.date
    inner join extents as e on m.index_key = e.index_key
    where d.no_rate_count > 0 and m.is_member and m.left_out_for = 'no_rate'
    group by m.index_key, coalesce(m.currency, m.symbol), m.currency, e.currency, e.last_counted_date

    union all

    select
        index_key,
        'old_rate' as kind,
        currency as subject,
        rate_date as date,
        'incomplete' as effect,
        concat(date, ' uses the ', currency, ' rate of ', rate_date, '.') as finding,
        'Add newer rates to the fx folder.' as remedy
    from rates_in_use
    where rate_date < date - 4

    union all

    select
        d.index_key,
        'incomplete' as kind,
        cast(min(d.date) as text) as subject,
        min(d.date) as date,
        case when d.previous_date = e.last_counted_date then 'old' else 'past' end as effect,
        case
            when count(*) = 1 then concat(min(d.date), ' is left out for want of bars.')
            else concat(count(*), ' days from ', min(d.date), ' to ', max(d.date), ' are left out for want of bars.')
        end as finding,
        cast(null as text) as remedy
    from gold.index_days as d
    inner join extents as e on d.index_key = e.index_key
    where not d.is_counted and d.no_rate_count = 0 and d.date > e.first_counted_date
    group by d.index_key, d.previous_date, e.last_counted_date

    union all

    select
        index_key,
        'partial_day' as kind,
        cast(date as text) as subject,
        date,
        'past' as effect,
        concat(
            date, case when ends_members then ' is the last before a change of members' else ' ends its year' end,
            ', so it counts with the last closes of those that lack a bar.'
        ) as finding,
        cast(null as text) as remedy
    from gold.index_days
    where is_counted and not is_complete

    union all

    select
        index_key,
        'benchmark_outlier' as kind,
        index_key as subject,
        max(date) as date,
        'past' as effect,
        concat('its return is far from its benchmark on ', count(*), ' day(s), the last on ', max(date), '.')
            as finding,
        'gold.benchmark_days has them.' as remedy
    from gold.benchmark_days
    where is_outlier
    group by index_key

    union all

    select
        e.index_key,
        'benchmark' as kind,
        e.benchmark as subject,
        newest.date,
        'past' as effect,
        concat('its benchmark ', e.benchmark, ' has no level after ', coalesce(newest.date, e.first_counted_date), '.')
            as finding,
        'Deliver its levels like prices, under that symbol.' as remedy
    from extents as e
    left join gold.benchmark_days as newest on e.index_key = newest.index_key and newest.is_newest
    where e.benchmark is not null and coalesce(newest.date, date '1900-01-01') < e.last_counted_date - 7

    union all

    select
        index_key,
        kind,
        subject,
        date,
        effect,
        finding,
        remedy
    from gold.member_findings
)

select
    f.index_key,
    f.kind,
    f.subject,
    f.date,
    f.effect,
    case when f.effect = 'held' then true else false end as is_held,
    f.finding,
    case
        when f.kind <> 'no_prices' or indices.is_example is null
            then concat(
                    f.index_key, case when f.effect = 'held' then ' is held: ' else ': ' end, f.finding, ' ' || f.remedy
                )
    end as message
from findings as f
inner join silver.indices as indices on f.index_key = indices.index_key
