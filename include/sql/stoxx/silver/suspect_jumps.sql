/*
description: >
  One row for each suspect close or exchange rate that an index's level would count, and that nobody has accepted.
  The symbol of a rate is its currency.
key: [index_key, symbol, date]
columns:
  symbol: The member's ticker, or the currency of an exchange rate.
  date: The day of the suspect close or rate.
  change_1d: The change from the close or the rate before, as a fraction.
*/
with suspects as (
    select
        members.index_key,
        moves.symbol,
        moves.date,
        moves.change_1d,
        moves.evidence,
        moves.remedy
    from silver.suspect_moves as moves
    inner join silver.members as members
        on moves.symbol = members.symbol and moves.date between members.from_date and members.until_date
    union all
    select
        members.index_key,
        fx.currency as symbol,
        fx.date,
        fx.change as change_1d,
        'that is too much for an exchange rate' as evidence,
        'Deliver the right rate to the fx folder' as remedy
    from silver.fx_rates as fx
    inner join silver.members as members on fx.date between members.from_date and members.until_date
    inner join silver.indices as indices on members.index_key = indices.index_key
    inner join silver.securities as s on members.symbol = s.symbol and fx.date >= s.from_date and fx.date < s.next_date
    inner join silver.spans as spans on members.symbol = spans.symbol and fx.date > spans.first_date
    where fx.is_suspect and s.currency <> indices.currency and fx.currency in (s.currency, indices.currency)
),

accepted as (
    select
        symbol,
        date
    from bronze.accepted_jumps
    union all
    select
        coalesce(changes.symbol, moves.symbol) as symbol,
        moves.date
    from bronze.accepted_moves as moves
    left join bronze.ticker_changes as changes on moves.symbol = changes.old_symbol and moves.date < changes.date
)

select
    s.index_key,
    s.symbol,
    s.date,
    s.change_1d,
    s.evidence,
    s.remedy
from suspects as s
inner join silver.indices as indices on s.index_key = indices.index_key
left join accepted on s.symbol = accepted.symbol and s.date = accepted.date
where accepted.symbol is null and (indices.base_date is null or s.date > indices.base_date)
qualify row_number() over (partition by s.index_key, s.symbol, s.date order by s.evidence) = 1
