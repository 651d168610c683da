# yaml-language-server: $schema=../../schemas/source.json
type: files
description: Prices, fundamentals and exchange rates, from files dropped in the inbox.
schedule: "15 * * * *"

tables:
  file_prices:
    folder: prices
    encoding: windows-1252       # of the files that are not Unicode
    key: [symbol, date]
    skip_empty_rows: true        # holidays and footers
    # Where a file leaves it open, a refusal asks for one of these:
    # date_order: day_first      # or month_first, year_first
    # decimal_mark: comma        # or point
    screen: headwater.market.price_files:screen
    correct: headwater.market.price_files:correct
    review: headwater.market.dividend_adjustment:Reviewer
    columns:
      symbol: {type: text, upper_case: true, default: file_name, aliases: [ticker]}
      date: {type: date, aliases: [timestamp, datetime, datum]}
      open: {type: double, min: 0, aliases: [erster]}
      high: {type: double, min: 0, aliases: [hoch]}
      low: {type: double, min: 0, aliases: [tief]}
      # It is null where a row was rejected for its prices, and its dividend or split was kept.
      close: {type: double, required: true, above: 0, keeps_value: true, aliases: [close/last, price, schlusskurs, level]}
      adj_close: double
      volume: {type: double, min: 0, aliases: [vol, stuecke]}
      # A corrected close must not erase its day's dividend or split. To erase one, deliver a 0.
      dividends: {type: double, min: 0, keeps_value: true, aliases: [dividend]}
      stock_splits: {type: double, min: 0, keeps_value: true, aliases: [splits]}
      # `correct` works these out from the whole file: the dividends that only adj_close shows, the day of the last
      # split that the file reports after the row, and whether Yahoo has adjusted the file for the row's split.
      implied_dividends: {type: double, min: 0, keeps_value: true}
      later_split_on: {type: date, keeps_value: true}
      is_split_applied: boolean

  # Yahoo's `info` keys, in Yahoo's units. Case and underscores do not matter, so forward_pe is forwardPE.
  file_fundamentals:
    folder: fundamentals
    encoding: windows-1252
    key: [symbol, date]
    skip_empty_rows: true
    columns:
      symbol: {type: text, upper_case: true, aliases: [ticker]}
      date: {type: date, not_future: true}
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

  # The ECB's layout: a date, then units per euro, in a column for each currency.
  file_fx:
    folder: fx
    encoding: windows-1252
    key: [currency, date]
    unpivot: {headers: "[A-Za-z]{3}", name: currency, value: per_eur}
    columns:
      currency: {type: text, upper_case: true, pattern: "[A-Z]{3}"}
      date: {type: date, not_future: true}
      per_eur: {type: double, required: true, above: 0}
