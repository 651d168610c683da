select * from {{ ref('shop_totals') }} where total >= 500
