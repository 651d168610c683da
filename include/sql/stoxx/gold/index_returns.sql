/*
description: One row for each index and counted day, with its members' weighted returns and yields.
key: [index_key, date]
columns:
  price_return: The index's return since the counted day before, as a fraction, without dividends. 0 on the first day.
  gross_return: The same as price_return, with ordinary dividends.
  member_count: The number of members that are weighed on this day.
  estimated_count: How many of them use shares or fundamentals from a later snapshot.
  earnings_yield: The mean of 1 / forward P/E by closing weight, among the members that have one.
  book_to_price: The mean of book / price by closing weight, among the members that have one.
  unclear_book_weight: The fraction of the closing weight whose price / book is left out for unclear units.
  dividend_yield: The mean dividend yield by closing weight, among the members that have one, as a fraction.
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
