/*
description: >
  One row for each close of an index's member that nobody has accepted, and that is over 1.8 or under 0.55 times
  the one before, or that a split on its day explains only in part.
key: [index_key, symbol, date]
incremental:
  by: [index_key, symbol]
  date: date
  look_back: {silver.price_trends: 0 days, silver.splits: 0 days, bronze.accepted_jumps: 0 days}
*/
select
    members.index_key,
    t.symbol,
    t.date,
    t.change_1d,
    splits.ratio as split_ratio
from silver.price_trends as t
inner join silver.members as members
    on t.symbol = members.symbol and t.date between members.from_date and members.until_date
inner join silver.indices as indices on members.index_key = indices.index_key
left join silver.splits as splits on t.symbol = splits.symbol and t.date = splits.date and splits.is_unclear
left join bronze.accepted_jumps as accepted on t.symbol = accepted.symbol and t.date = accepted.date
where
    (1 + t.change_1d > 1.8 or 1 + t.change_1d < 0.55 or splits.ratio is not null)
    and accepted.symbol is null
    and (indices.base_date is null or t.date > indices.base_date)
