/*
description: One row for each product.
key: [product]
columns:
  sale_count: The number of sales of the product.
  quantity: The number of units, over all sales of the product.
  amount: Price × quantity, summed over all sales of the product.
checks:
  - relationship: {columns: [product], to: silver.sales}
  - row_count_change: {max_drop: 0.5}
    severity: warning
*/
select
    product,
    count(*) as sale_count,
    sum(quantity) as quantity,
    cast(sum(amount) as decimal(28, 2)) as amount
from silver.sales
group by product
