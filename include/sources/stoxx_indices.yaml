# yaml-language-server: $schema=../../schemas/source.json
type: python
description: Index definitions, corporate actions, and the calendars of the members' exchanges.
schedule: "10 * * * *"
folder: indices
function: headwater.market.index_source:fetch
check: headwater.market.index_source:check

tables:
  indices:
    key: [index_key]
    apply: replace
    columns:
      index_key: text
      name: {type: text, required: true}
      currency: {type: text, required: true}
      weighting: {type: text, required: true}
      cap: double
      rebalance: text
      base_date: date
      base_level: {type: double, required: true}
      benchmark: text
      is_simulated: {type: boolean, required: true}

  members:
    key: [index_key, symbol, from_date]
    apply: replace
    columns:
      index_key: text
      symbol: text
      from_date: date
      until_date: {type: date, required: true}
      weight: double
      shares: double
      shares_date: date
      float_factor: double

  listings:
    key: [symbol]
    apply: replace
    columns:
      symbol: text
      calendar: {type: text, required: true}
      suffix_currency: text
      declared_currency: text

  calendar_days:
    key: [calendar, date]
    apply: replace
    columns:
      calendar: text
      date: date
      is_open: {type: boolean, required: true}

  accepted_jumps:
    key: [symbol, date]
    apply: replace
    columns:
      symbol: text
      date: date

  # Amounts are for one share, as quoted on that day.
  corporate_actions:
    key: [symbol, date]
    apply: replace
    columns:
      symbol: text
      date: date
      special_dividend: double
      spun_off_value: double
      rights_ratio: double
      rights_price: double

  # `date` is the first day without the old ticker, and `symbol` is the company's today.
  ticker_changes:
    key: [old_symbol]
    apply: replace
    columns:
      old_symbol: text
      date: {type: date, required: true}
      symbol: {type: text, required: true}
