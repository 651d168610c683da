# yaml-language-server: $schema=../../schemas/source.json
type: python
description: Prices, dividends, splits, fundamentals and exchange rates of every member, from Yahoo.
# After the Asian, European and US closes, in summer and in winter. Each run asks only for what has closed.
schedule: "45 9,17,21 * * 1-5"
freshness: 5 days
optional: true               # it is not late until it has fetched something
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
    description: One row for each symbol and finished session with a close at Yahoo.
    key: [symbol, date]
    columns:
      symbol: {type: text, description: "The ticker, as Yahoo writes it."}
      date: {type: date, description: The day of the bar.}
      open: {type: double, description: "The day's first price, on the basis of `close`."}
      high: {type: double, description: "The day's highest price, on the basis of `close`."}
      low: {type: double, description: "The day's lowest price, on the basis of `close`."}
      close:
        type: double
        description: As quoted (pence in London), adjusted by Yahoo for later splits and not for dividends.
        required: true
        above: 0
      volume: {type: double, description: "The number of shares traded, on the split basis of `close`."}
      dividends:
        type: double
        description: The dividend per share that goes ex on this day, on the basis of `close`. 0 if none.
        min: 0
      stock_splits:
        type: double
        description: The shares that one share becomes on this day. 0 without a split.
        min: 0

  # To keep another key of Yahoo's `info`, add it here.
  yahoo_fundamentals:
    description: One row for each symbol and day with a snapshot of Yahoo's `info`.
    key: [symbol, date]
    columns:
      symbol: {type: text, description: "The ticker, as Yahoo writes it."}
      date: {type: date, description: The day on which the snapshot was taken.}
      long_name: {type: text, description: The company's full name.}
      short_name: {type: text, description: "The company's short name, which stands in where there is no full one."}
      sector: {type: text, description: "The vendor's sector, such as Technology."}
      industry: {type: text, description: "The vendor's industry, a part of the sector."}
      country: {type: text, description: "The company's country, which need not be its exchange's."}
      currency:
        type: text
        description: The currency of the quotes, where GBp, ZAc and ILA are hundredths.
        pattern: "[A-Z]{3}|GBp|ZAc"
      financial_currency: {type: text, pattern: "[A-Z]{3}", description: The currency of the company's accounts.}
      current_price: {type: double, above: 0, description: "The price at the snapshot, as quoted (pence in London)."}
      market_cap:
        type: double
        description: The whole company's worth, in whole units (pounds in London).
        min: 0
      shares_outstanding: {type: double, min: 0, description: The number of shares of this class alone.}
      float_shares: {type: double, min: 0, description: "The number of freely traded shares, as reported on that day."}
      forward_pe: {type: double, description: "Price / forecast earnings per share, as the vendor gives it."}
      price_to_book: {type: double, description: "Price / book value per share, as the vendor gives it."}
      enterprise_to_ebitda: {type: double, description: "Enterprise value / EBITDA, as the vendor gives it."}
      dividend_yield: {type: double, min: 0, description: "A year's dividends / price, in per cent."}
      beta:
        type: double
        description: The vendor's measure of how far the share moves with the market, where 1 is as far.
      change_52_weeks:
        type: double
        description: The price's change over 52 weeks, as a fraction.
        aliases: [52WeekChange]
      sp_change_52_weeks:
        type: double
        description: The S&P 500's change over 52 weeks, as a fraction.
        aliases: [SandP52WeekChange]
      fifty_day_average: {type: double, description: "The mean price over 50 days, as quoted."}
      two_hundred_day_average: {type: double, description: "The mean price over 200 days, as quoted."}
      fifty_two_week_high: {type: double, description: "The highest price in 52 weeks, as quoted."}
      target_median_price: {type: double, description: "The median of analysts' price targets, as quoted."}
      recommendation_mean:
        type: double
        description: The mean of analysts' ratings, from 1 (strong buy) to 5 (sell).
      most_recent_quarter: {type: date, description: The last day of the newest fiscal quarter reported.}
      gross_margins: {type: double, description: "Gross profit / revenue, as a fraction."}
      operating_margins: {type: double, description: "Operating profit / revenue, as a fraction."}
      return_on_equity: {type: double, description: "Net income / equity, as a fraction."}
      revenue_growth: {type: double, description: "The change in revenue from a year before, as a fraction."}
      earnings_growth: {type: double, description: "The change in earnings from a year before, as a fraction."}
      debt_to_equity: {type: double, description: "Debt / equity, in per cent."}
      current_ratio: {type: double, description: Current assets / current liabilities.}
      free_cashflow: {type: double, description: In whole units of financial_currency.}
      overall_risk: {type: double, description: "The overall governance risk, from 1 (low) to 10 (high)."}
      audit_risk: {type: double, description: "The governance risk in auditing, from 1 (low) to 10 (high)."}
      board_risk: {type: double, description: "The governance risk in the board, from 1 (low) to 10 (high)."}
      compensation_risk:
        type: double
        description: The governance risk in executives' pay, from 1 (low) to 10 (high).
      share_holder_rights_risk:
        type: double
        description: The governance risk in shareholders' rights, from 1 (low) to 10 (high).

  yahoo_fx:
    description: One row for each currency and finished day with a rate at Yahoo.
    key: [currency, date]
    columns:
      currency: {type: text, description: The three-letter code of the currency.}
      date: {type: date, description: The day that the rate is for.}
      per_eur: {type: double, required: true, above: 0, description: Units of the currency for one euro.}

  yahoo_fetches:
    description: What came of the last try for each symbol's prices and fundamentals, and each currency's rates.
    key: [kind, symbol]
    apply: replace
    columns:
      kind: {type: text, description: "What was asked for: prices, fundamentals or rates."}
      symbol: {type: text, description: "The ticker, or for rates the currency."}
      is_failing: {type: boolean, required: true, description: Whether the last try failed.}
      error: {type: text, description: Why the last try failed. Null if it did not.}
      doubt: {type: text, description: "What in the prices was not taken as Yahoo gave it, if anything."}
      history_from: {type: date, description: The day from which the stored prices or rates were asked for.}
      whole_on: {type: date, description: The last day on which the whole history of prices was fetched.}
      currency: {type: text, description: The currency that Yahoo quotes the prices in. Null for other kinds.}
