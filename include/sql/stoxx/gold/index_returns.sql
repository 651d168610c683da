/*
description: One row for each index and counted day, with its members' weighted returns and yields.
key: [index_key, date]
incremental:
  by: [index_key]
  date: date
  look_back: {gold.index_weights: 0 days}
  ranges:
    silver.signals_daily: [from_date, next_date]
*/
select
    w.index_key,
    w.date,
    sum(w.weight * w.price_return) as price_return,
    sum(w.weight * w.gross_return) as gross_return,
    count(*) as member_count,
    count(case when w.is_estimated or s.date > w.date then 1 end) as estimated_count,
    sum(w.close_weight * s.earnings_yield)
    / sum(case when s.earnings_yield is not null then w.close_weight end) as earnings_yield,
    sum(w.close_weight * s.book_to_price)
    / sum(case when s.book_to_price is not null then w.close_weight end) as book_to_price,
    sum(case when s.is_book_unclear then w.close_weight else 0 end) as unclear_book_weight,
    sum(w.close_weight * s.dividend_yield)
    / sum(case when s.dividend_yield is not null then w.close_weight end) as dividend_yield
from gold.index_weights as w
left join silver.signals_daily as s on w.symbol = s.symbol and w.date >= s.from_date and w.date < s.next_date
group by w.index_key, w.date
