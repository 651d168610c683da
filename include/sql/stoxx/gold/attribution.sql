/*
description: >
  One row for each index, period up to its newest day, and member, sector or currency. Within each of these three, the
  contributions add up to the index's return. currency_effect is the part of one that exchange rates made.
key: [index_key, period, dimension, name]
columns:
  period: "The span up to the index's newest day: day, year_to_date or since_start."
  dimension: "What the return is split by: member, sector or currency."
  name: The member's ticker, or the sector or currency that members have on the newest day, which may be `Unknown`.
  contribution: What it added to index_return, as a fraction of the level at the period's start.
  currency_effect: The part of the contribution that exchange rates made.
  index_return: The change in the index's `level` over the period, as a fraction, without dividends.
checks:
  - name: contributions add up to the index's return
    sql: |
      select index_key, period, dimension, sum(contribution) as total
      from gold.attribution
      group by index_key, period, dimension, index_return
      having abs(sum(contribution) - index_return) > 1e-8 * (1 + abs(index_return))
*/
with newest as (
    select
        p.index_key,
        p.date,
        coalesce(p.daily_return, 0) as daily_return,
        p.return_ytd,
        p.level / (1 + p.return_ytd) as level_at_year_end,
        p.level,
        indices.base_level
    from gold.index_performance as p
    inner join silver.indices as indices on p.index_key = indices.index_key
    qualify p.date = max(p.date) over (partition by p.index_key)
),

member_years as (
    select
        index_key,
        symbol,
        year(date) as year,
        sum(points) as points,
        sum(currency_points) as currency_points
    from gold.member_months
    group by index_key, symbol, year(date)
),

contributions as (
    select
        w.index_key,
        'day' as period,
        w.symbol,
        w.weight * w.price_return as contribution,
        w.weight * w.currency_effect as currency_effect,
        newest.daily_return as index_return
    from newest
    inner join gold.index_weights as w on newest.index_key = w.index_key and newest.date = w.date
    union all
    select
        y.index_key,
        'year_to_date' as period,
        y.symbol,
        y.points / newest.level_at_year_end as contribution,
        y.currency_points / newest.level_at_year_end as currency_effect,
        newest.return_ytd as index_return
    from newest
    inner join member_years as y on newest.index_key = y.index_key and year(newest.date) = y.year
    where newest.return_ytd is not null
    union all
    select
        y.index_key,
        'since_start' as period,
        y.symbol,
        y.points / newest.base_level as contribution,
        y.currency_points / newest.base_level as currency_effect,
        newest.level / newest.base_level - 1 as index_return
    from newest
    inner join member_years as y on newest.index_key = y.index_key
),

named as (
    select
        c.index_key,
        c.period,
        dimensions.dimension,
        case dimensions.dimension
            when 'member' then c.symbol
            when 'sector' then coalesce(s.sector, 'Unknown')
            else coalesce(s.currency, 'Unknown')
        end as name,
        c.contribution,
        c.currency_effect,
        c.index_return
    from contributions as c
    inner join newest on c.index_key = newest.index_key
    inner join silver.securities as s
        on c.symbol = s.symbol and newest.date >= s.from_date and newest.date < s.next_date
    cross join (values ('member'), ('sector'), ('currency')) as dimensions (dimension)
)

select
    index_key,
    period,
    dimension,
    name,
    sum(contribution) as contribution,
    sum(currency_effect) as currency_effect,
    max(index_return) as index_return
from named
group by index_key, period, dimension, name
