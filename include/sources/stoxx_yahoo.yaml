# yaml-language-server: $schema=../../schemas/source.json
type: python
description: Prices, dividends, splits, fundamentals and exchange rates of every member, from Yahoo.
# After the Asian, European and US closes, in summer and in winter. Each run asks only for what has closed.
schedule: "45 9,17,21 * * 1-5"
freshness: 5 days
needs_network: true
folder: indices
function: headwater.market.yahoo.source:fetch
check: headwater.market.yahoo.source:check
options:
  history_from: 2021-01-01
  concurrency: 4
  max_failed_share: 0.2

tables:
  yahoo_prices:
    key: [symbol, date]
    columns:
      symbol: text
      date: date
      open: double
      high: double
      low: double
      close: {type: double, required: true, above: 0}
      volume: double
      dividends: {type: double, min: 0}
      stock_splits: {type: double, min: 0}

  # To keep another key of Yahoo's `info`, add it here.
  yahoo_fundamentals:
    key: [symbol, date]
    columns:
      symbol: text
      date: date
      long_name: text
      short_name: text
      sector: text
      industry: text
      country: text
      currency: {type: text, pattern: "[A-Z]{3}|GBp|ZAc"}
      financial_currency: {type: text, pattern: "[A-Z]{3}"}
      current_price: {type: double, above: 0}
      market_cap: {type: double, min: 0}
      shares_outstanding: {type: double, min: 0}
      float_shares: {type: double, min: 0}
      forward_pe: double
      price_to_book: double
      enterprise_to_ebitda: double
      dividend_yield: {type: double, min: 0}
      beta: double
      change_52_weeks: {type: double, aliases: [52WeekChange]}
      sp_change_52_weeks: {type: double, aliases: [SandP52WeekChange]}
      fifty_day_average: double
      two_hundred_day_average: double
      fifty_two_week_high: double
      target_median_price: double
      recommendation_mean: double
      most_recent_quarter: date
      gross_margins: double
      operating_margins: double
      return_on_equity: double
      revenue_growth: double
      earnings_growth: double
      debt_to_equity: double
      current_ratio: double
      free_cashflow: double
      overall_risk: double
      audit_risk: double
      board_risk: double
      compensation_risk: double
      share_holder_rights_risk: double

  yahoo_fx:
    key: [currency, date]
    columns:
      currency: text
      date: date
      per_eur: {type: double, required: true, above: 0}

  # What came of the last try for each symbol's prices and fundamentals, and each currency's rates.
  yahoo_fetches:
    key: [kind, symbol]
    apply: replace
    columns:
      kind: text
      symbol: text
      is_failing: {type: boolean, required: true}
      error: text
      doubt: text
      history_from: date
      whole_on: date
      currency: text
