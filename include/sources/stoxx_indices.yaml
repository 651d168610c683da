# yaml-language-server: $schema=../../schemas/source.json
type: python
description: Index definitions, corporate actions, and the calendars of the members' exchanges.
schedule: "10 * * * *"
folder: indices
function: headwater.market.index_source:fetch
check: headwater.market.index_source:check

tables:
  indices:
    description: One row for each index defined in include/indices.
    key: [index_key]
    apply: replace
    columns:
      index_key: {type: text, description: "The index, by the name of its file in include/indices."}
      name: {type: text, required: true, description: "The index's name, for readers."}
      currency: {type: text, required: true, description: The currency that the index is computed in.}
      weighting:
        type: text
        description: "What the weights follow: float_cap, cap, price, equal or custom."
        required: true
      cap:
        type: double
        description: The most that a member may weigh at a review, as a fraction. Null for no limit.
      rebalance: {type: text, description: How often equal or custom weights are set again. Null if not given.}
      base_date: {type: date, description: The day on which the level is base_level. Null for the first complete day.}
      base_level:
        type: double
        description: The level on the first day, in points. 100 unless given.
        required: true
      benchmark: {type: text, description: "The symbol of the published levels to compare with, if any."}
      is_simulated:
        type: boolean
        description: Whether the definition says that its market is invented, as the demo's do.
        required: true
      is_example: {type: boolean, description: True if the index came with the project. Null otherwise.}

  members:
    description: One row for each spell of a symbol in an index.
    key: [index_key, symbol, from_date]
    apply: replace
    columns:
      index_key: {type: text, description: "The index, by the name of its file in include/indices."}
      symbol: {type: text, description: "The company's ticker today, as Yahoo writes it."}
      from_date: {type: date, description: The first day whose return counts. 1900-01-01 if not given.}
      until_date: {type: date, required: true, description: The last day whose return counts. 9999-12-31 if not given.}
      weight:
        type: double
        description: The custom weight, in proportion to the others. Null under other weightings.
      shares: {type: double, description: The definition's own count of shares. Null to use the vendor's.}
      shares_date: {type: date, description: "The day on which `shares` was right, if given."}
      float_factor:
        type: double
        description: The definition's own free float, as a fraction. Null to use the vendor's.

  listings:
    description: One row for each symbol that is ever a member of an index.
    key: [symbol]
    apply: replace
    columns:
      symbol: {type: text, description: "The company's ticker today, as Yahoo writes it."}
      calendar:
        type: text
        description: The exchange's calendar, such as XNYS, or `weekdays` where the exchange is unknown.
        required: true
      suffix_currency:
        type: text
        description: The currency of quotes that the ticker's suffix implies. Null if unknown.
      declared_currency:
        type: text
        description: The currency of quotes that a definition gives, which beats all others.

  calendar_days:
    description: One row for each calendar of a member and each day, from 1990 to the end of next year.
    key: [calendar, date]
    apply: replace
    columns:
      calendar:
        type: text
        description: The exchange's calendar, such as XNYS, or `weekdays` where the exchange is unknown.
      date: {type: date, description: "The day, in the exchange's own time zone."}
      is_open: {type: boolean, required: true, description: Whether the exchange has a session on this day.}

  accepted_jumps:
    description: One row for each suspect move that _accepted.yaml lists as real.
    key: [symbol, date]
    apply: replace
    columns:
      symbol: {type: text, description: "The company's ticker today, or the currency of an exchange rate."}
      date: {type: date, description: The day of the move.}

  accepted_moves:
    description: One row for each suspect move that someone has accepted with `headwater accept`, or in Airflow.
    accepts: silver.suspect_jumps
    key: [symbol, date]
    columns:
      symbol: {type: text, description: "The company's ticker at the time, or the currency of an exchange rate."}
      date: {type: date, description: The day of the move.}

  corporate_actions:
    description: One row for each symbol and ex-date with an action in _actions.yaml.
    key: [symbol, date]
    apply: replace
    columns:
      symbol: {type: text, description: "The company's ticker today, as Yahoo writes it."}
      date: {type: date, description: The ex-date.}
      special_dividend:
        type: double
        description: The amount for one share, as quoted on that day (pence in London).
      spun_off_value: {type: double, description: "The worth of what is spun off for one share, as quoted on that day."}
      rights_ratio: {type: double, description: The number of shares offered for each one held.}
      rights_price: {type: double, description: "The price of one share offered, as quoted on that day."}

  ticker_changes:
    description: One row for each ticker that a company has given up.
    key: [old_symbol]
    apply: replace
    columns:
      old_symbol: {type: text, description: The ticker that was given up.}
      date: {type: date, required: true, description: The first day without the old ticker.}
      symbol: {type: text, required: true, description: "The company's ticker today, as Yahoo writes it."}
