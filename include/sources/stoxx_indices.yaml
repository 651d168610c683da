# yaml-language-server: $schema=../../schemas/source.json
type: python
description: Index definitions, and the calendars of their members' exchanges.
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
      base_date: date
      base_level: {type: double, required: true}
      is_simulated: {type: boolean, required: true}

  members:
    key: [index_key, symbol, from_date]
    apply: replace
    columns:
      index_key: text
      symbol: text
      from_date: date
      until_date: {type: date, required: true}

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
