/*
description: One row for each symbol whose data is missing or not all put to use, and why.
key: [symbol, kind]
notice: message
*/
select
    symbol,
    'no_index' as kind,
    concat(symbol, ' has prices, and is in no index.') as message
from silver.spans
where calendar is null

union all

select
    symbol,
    'unknown_suffix' as kind,
    concat(symbol, ' has an unknown suffix, so every weekday is a session. Give the member a calendar.') as message
from bronze.listings
where calendar = 'weekdays'

union all

select
    symbol,
    'closed_day' as kind,
    concat(
        symbol, ' has ', unused_count, ' bar(s) on days with no session of ', calendar,
        ', from ', first_unused_date, ' to ', last_unused_date, '. They are left out.'
    ) as message
from silver.spans
where unused_count > 0

union all

select
    symbol,
    concat('yahoo_', kind) as kind,
    concat(symbol, ' keeps the ', kind, ' that it has: ', error, '.') as message
from bronze.yahoo_fetches
where is_failing
