/*
description: One row for each close that is probably not to be compared with the one before, with the evidence.
key: [symbol, date]
columns:
  date: The day of the suspect close.
  change_1d: >-
    The change from the close before, as a fraction. It allows for a corporate action unless that is the suspect.
  evidence: Why the move is suspect, as a clause of the status message.
  remedy: What to do if the move was not real.
*/
with large_moves as (
    select
        symbol,
        date,
        change_1d
    from silver.price_trends
    where 1 + change_1d > 1.25 or 1 + change_1d < 0.9
),

-- More is to be expected of a share that has been halted, or has swung by as much in the days before.
settings as (
    select
        m.symbol,
        m.date,
        1 + m.change_1d as ratio,
        p.sessions_since_bar as halted_sessions,
        max(p.close) over (partition by m.symbol, m.date) / min(p.close) over (partition by m.symbol, m.date) as swing
    from large_moves as m
    left join silver.prices as p on m.symbol = p.symbol and p.date between m.date - 16 and m.date - 1
    where abs(ln(1 + m.change_1d)) > ln(1.4)
    qualify row_number() over (partition by m.symbol, m.date order by p.date desc) = 1
),

currencies as (
    select
        symbol,
        from_date,
        currency,
        lag(currency) over (partition by symbol order by from_date) as previous_currency
    from silver.securities
),

signs as (
    select
        c.symbol,
        min(p.date) as date,
        0 as rank,
        concat('its currency changed from ', c.previous_currency, ' to ', c.currency) as evidence,
        'Give the member its `currency`' as remedy,
        1 as price_factor
    from currencies as c
    inner join silver.prices as p
        on c.symbol = p.symbol and c.currency = p.currency and p.date between c.from_date and c.from_date + 16
    where c.currency <> c.previous_currency
    group by c.symbol, c.from_date, c.currency, c.previous_currency
    union all
    select
        symbol,
        date,
        1 as rank,
        concat(
            case suspect_for when 'action' then 'its corporate action' else 'its payout' end,
            ' is worth ', cast(floor(expected_fall * 100 + 0.5) as bigint), '% of its price'
        ) as evidence,
        case suspect_for
            when 'action' then 'Correct _actions.yaml, or leave the action out if the closes allow for it already'
            else 'Correct the amount'
        end as remedy,
        price_factor
    from silver.actions
    where suspect_for is not null
    union all
    select
        symbol,
        date,
        2 as rank,
        'that may be its split' as evidence,
        'Correct the prices' as remedy,
        1 as price_factor
    from silver.splits
    where is_unclear
    union all
    select
        m.symbol,
        m.date,
        3 as rank,
        concat('it has more shares by ', min(counts.date)) as evidence,
        'Declare the rights issue in _actions.yaml, or deliver the split' as remedy,
        1 as price_factor
    from large_moves as m
    inner join silver.share_counts as counts
        on m.symbol = counts.symbol and m.date > counts.added_since and m.date <= counts.date
    where m.change_1d < 0
    group by m.symbol, m.date
    union all
    select
        symbol,
        date,
        4 as rank,
        'no split explains it' as evidence,
        'Correct the prices, deliver the split, or declare the corporate action in _actions.yaml' as remedy,
        1 as price_factor
    from settings
    where ratio > 1.8 or ratio < 0.55 or (coalesce(halted_sessions, 0) < 5 and coalesce(swing, 1) < 1.4)
    union all
    select
        back.symbol,
        back.date,
        5 as rank,
        concat('that undoes its move of ', max(away.date)) as evidence,
        'Correct the prices' as remedy,
        1 as price_factor
    from large_moves as back
    inner join large_moves as away on back.symbol = away.symbol and away.date between back.date - 4 and back.date - 1
    where abs(ln(1 + away.change_1d)) > ln(1.26) and abs((1 + away.change_1d) * (1 + back.change_1d) - 1) < 0.04
    group by back.symbol, back.date
)

select
    signs.symbol,
    signs.date,
    (1 + t.change_1d) * signs.price_factor - 1 as change_1d,
    signs.evidence,
    signs.remedy
from signs
inner join silver.price_trends as t on signs.symbol = t.symbol and signs.date = t.date
where t.change_1d is not null
qualify row_number() over (partition by signs.symbol, signs.date order by signs.rank) = 1
