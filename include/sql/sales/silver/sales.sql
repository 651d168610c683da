/*
description: One row for each sale, which is known by its place in its file.
key: [file_name, line_number]
columns:
  file_name: The file that the sale came in.
  line_number: The sale's line in that file.
  amount: Price × quantity.
checks:
  - not_null: [product, amount]
  - range: {column: amount, min: 10}
*/
select
    _file as file_name,
    _line as line_number,
    product,
    price,
    quantity,
    cast(price * cast(quantity as decimal(5, 0)) as decimal(18, 2)) as amount
from bronze.sales
