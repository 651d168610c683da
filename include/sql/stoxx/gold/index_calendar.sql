/*
description: >
  One row for each index and day on which a member's exchange is open, as far as its members have prices. Days end
  before the first suspect jump. No member's last price on a day is from before prices_from.
key: [index_key, date]
columns:
  date: A day on which a member's exchange is open.
  prices_from: "How far back last prices are looked for: 60 days, or to a member's last bar if that is earlier."
*/
with reach as (
    select
        members.index_key,
        coalesce(indices.base_date, min(spans.first_date)) as first_date,
        max(case when members.until_date < spans.last_date then members.until_date else spans.last_date end)
            as last_date
    from silver.members as members
    inner join silver.spans as spans on members.symbol = spans.symbol
    inner join silver.indices as indices on members.index_key = indices.index_key
    group by members.index_key, indices.base_date
),

first_jumps as (
    select
        index_key,
        min(date) as date
    from silver.suspect_jumps
    group by index_key
),

exchanges as (
    select
        members.index_key,
        members.calendar,
        members.from_date,
        members.until_date,
        min(spans.last_date) as earliest_end
    from silver.members as members
    left join silver.spans as spans on members.symbol = spans.symbol
    group by members.index_key, members.calendar, members.from_date, members.until_date
)

select
    e.index_key,
    d.date,
    least(d.date - 60, min(e.earliest_end)) as prices_from
from exchanges as e
inner join reach on e.index_key = reach.index_key
inner join silver.calendar_days as d
    on e.calendar = d.calendar and d.date between e.from_date and e.until_date
left join first_jumps on e.index_key = first_jumps.index_key
where
    d.date between reach.first_date and reach.last_date
    -- The calendars go back decades, and this leaves those out before the join.
    and d.date >= (select min(earliest.first_date) from reach as earliest)
    and d.date < coalesce(first_jumps.date, date '9999-12-31')
group by e.index_key, d.date
having count(case when d.is_open then 1 end) > 0
