select item, shop, price from {{ source('silver', 'stock') }}
