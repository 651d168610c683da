select shop, count(*) as item_count, sum(price) as total, false as is_held
from {{ ref('items') }}
group by shop
