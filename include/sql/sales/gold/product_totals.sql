/*
description: One row for each product.
key: [product]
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
