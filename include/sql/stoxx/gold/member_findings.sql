/*
description: One row for each thing that is wrong with the members of an index. gold.index_status explains the columns.
key: [index_key, kind, subject]
columns:
  kind: What sort of finding it is, such as left_out, halted or unconfirmed_shares.
  subject: "What it is about: a symbol, a date or the index."
  date: The day that it is about, such as that of the last bar or count. Null if there is none.
  effect: "What it does to the index: held, incomplete or past."
  finding: What is wrong, in a sentence for the index's readers.
  remedy: What to do about it. Null where no advice is given.
*/
with extents as (
    select
        index_key,
        min(case when is_counted then date end) as first_counted_date,
        max(case when is_counted then date end) as last_counted_date,
        max(date) as last_date
    from gold.index_days
    group by index_key
),

current_members as (
    select
        m.index_key,
        m.symbol,
        m.date,
        m.bar_date,
        m.left_out_for,
        m.is_halted
    from gold.member_days as m
    inner join extents as e on m.index_key = e.index_key and m.date = e.last_date
    where m.is_member
),

vendors_counts as (
    select
        m.index_key,
        m.symbol,
        m.date,
        counts.date as count_date,
        counts.is_plausible
    from current_members as m
    inner join silver.indices as indices on m.index_key = indices.index_key
    inner join silver.holdings as holdings on m.index_key = holdings.index_key and m.symbol = holdings.symbol
    inner join silver.share_counts as counts on m.symbol = counts.symbol and counts.is_newest
    where
        (counts.measure = 'shares' and indices.weighting in ('cap', 'float_cap') and holdings.shares is null)
        or (counts.measure = 'float' and indices.weighting = 'float_cap' and holdings.float_factor is null)
)

select
    index_key,
    'left_out' as kind,
    symbol as subject,
    date,
    'incomplete' as effect,
    case left_out_for
        when 'no_bar' then concat(symbol, ' is left out: it has no bar yet.')
        else concat(symbol, ' is left out: no fundamentals give its shares.')
    end as finding,
    cast(null as text) as remedy
from current_members
where left_out_for <> 'no_rate'

union all

select
    index_key,
    'halted' as kind,
    symbol as subject,
    bar_date as date,
    'incomplete' as effect,
    concat(symbol, ' has had no bar since ', bar_date, ', and stays at that price.') as finding,
    'If it has left the index, give it an `until`.' as remedy
from current_members
where is_halted and left_out_for is null

union all

select
    m.index_key,
    'carried' as kind,
    m.symbol as subject,
    m.bar_date as date,
    'incomplete' as effect,
    concat(m.symbol, ' counts on ', m.date, ' with its close of ', m.bar_date, '.') as finding,
    cast(null as text) as remedy
from gold.member_days as m
inner join extents as e on m.index_key = e.index_key and m.date = e.last_counted_date
where m.is_member and m.left_out_for is null and not m.is_covered and not m.is_halted

union all

select
    index_key,
    'unconfirmed_shares' as kind,
    symbol as subject,
    max(count_date) as date,
    'incomplete' as effect,
    concat(
        symbol, ' has a share count on ', max(count_date), ' that is far from the one before, which counts instead.'
    ) as finding,
    'Later snapshots can confirm it, or you can give the member its `shares` or `float`.' as remedy
from vendors_counts
where not is_plausible
group by index_key, symbol

union all

select
    index_key,
    'old_shares' as kind,
    index_key as subject,
    min(count_date) as date,
    'incomplete' as effect,
    concat(
        count(distinct symbol), ' member(s) are weighed by shares that are over half a year old, the oldest from ',
        min(count_date), '.'
    ) as finding,
    'Add newer fundamentals.' as remedy
from vendors_counts
where count_date < date - 183
group by index_key

union all

select
    index_key,
    'undated_shares' as kind,
    symbol as subject,
    cast(null as date) as date,
    'held' as effect,
    concat('the shares given for ', symbol, ' could be from before its split or rights issue, or after.') as finding,
    'Write them as shares: {count: …, date: …}.' as remedy
from silver.holdings
where needs_date

union all

select
    d.index_key,
    'unseen_change' as kind,
    cast(d.date as text) as subject,
    d.date,
    'held' as effect,
    concat('its members change after ', d.date, ', which lacks a rate or most of its bars.') as finding,
    'Deliver those, or move the change to a day that has them.' as remedy
from gold.index_days as d
inner join extents as e on d.index_key = e.index_key
where d.ends_members and not d.is_counted and d.date between e.first_counted_date and e.last_counted_date

union all

select
    members.index_key,
    'no_earlier_price' as kind,
    members.symbol as subject,
    min(greatest(members.from_date, spans.first_date)) as date,
    'past' as effect,
    concat(
        members.symbol, ' joins on ', min(greatest(members.from_date, spans.first_date)),
        ' with no price from just before, so its first move cannot be told.'
    ) as finding,
    'Deliver that price, declare its ticker change in _actions.yaml, or set `from` to its second day.' as remedy
from silver.members as members
inner join extents as e on members.index_key = e.index_key
inner join silver.spans as spans on members.symbol = spans.symbol
left join silver.calendar_days as days on members.calendar = days.calendar and members.from_date - 1 = days.date
left join silver.carried_closes as carried on members.symbol = carried.symbol and days.session_date = carried.date
where
    greatest(members.from_date, spans.first_date) > e.first_counted_date
    and (spans.first_date between members.from_date and members.until_date or carried.symbol is not null)
group by members.index_key, members.symbol
