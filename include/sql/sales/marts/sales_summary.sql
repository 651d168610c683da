/*
description: One row, for all products together, once there is a sale.
key: [report]
columns:
  product_count: The number of products that have a sale.
  sale_count: The number of sales of all products.
  quantity: The number of units, over all sales.
  amount: Price × quantity, summed over all sales.
*/
select
    report,
    count(*) as product_count,
    sum(sale_count) as sale_count,
    sum(quantity) as quantity,
    sum(amount) as amount
from marts.sales_products
group by report
