/*
description: One row for each symbol whose data is missing or not all put to use, and why.
key: [symbol, kind]
columns:
  symbol: The ticker or, in a notice on Yahoo's rates, the currency.
  kind: What sort of notice it is, such as no_index, closed_day or yahoo_prices.
  message: The notice, as `headwater status` prints it.
notice: message
*/
select
    symbol,
    'no_index' as kind,
    concat(symbol, ' has prices, and is in no index.') as message
from silver.spans
where
    calendar is null
    and symbol not in (select changes.old_symbol from bronze.ticker_changes as changes)
    and symbol not in (select coalesce(indices.benchmark, '') from silver.indices as indices)

union all

select distinct
    symbol,
    'unused_action' as kind,
    concat(symbol, ' has a corporate action in _actions.yaml, and is in no index.') as message
from bronze.corporate_actions
where symbol not in (select listings.symbol from bronze.listings as listings)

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

union all

select
    symbol,
    concat('yahoo_doubt_', kind) as kind,
    concat(symbol, ' is fetched in full until Yahoo mends it: ', doubt, '.') as message
from bronze.yahoo_fetches
where doubt is not null

union all

select
    symbol,
    'ignored_float' as kind,
    concat(symbol, ' has a floatShares on ', date, ' that cannot be right. Give the member a `float`.') as message
from silver.shares
where is_float_ignored and next_date = date '9999-12-31'

union all

select
    mixed.symbol,
    'unclear_multiple' as kind,
    concat(
        mixed.symbol, ' has its price and its accounts in different units, and ', mixed.unclear_count,
        ' multiple(s) of ', mixed.date, ' could be in either, and are left out.',
        ' Rates for both currencies may settle it.'
    ) as message
from silver.mixed_multiples as mixed
where mixed.unclear_count > 0 and not exists (
        select 1 from silver.mixed_multiples as later
        where later.symbol = mixed.symbol and later.date > mixed.date
    )
