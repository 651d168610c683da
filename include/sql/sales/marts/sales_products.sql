/*
description: One row for each product.
key: [product]
columns:
  report: Always `totals`, the id of the published document.
*/
select
    'totals' as report,
    product,
    sale_count,
    quantity,
    amount
from gold.product_totals
