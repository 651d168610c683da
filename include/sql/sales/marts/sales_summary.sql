/*
description: One row, for all products together, once there is a sale.
key: [report]
*/
select
    report,
    count(*) as product_count,
    sum(sale_count) as sale_count,
    sum(quantity) as quantity,
    sum(amount) as amount
from marts.sales_products
group by report
