/*
description: One row for each product.
key: [product]
*/
select
    'totals' as report,
    product,
    sale_count,
    quantity,
    amount
from gold.product_totals
