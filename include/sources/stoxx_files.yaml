# yaml-language-server: $schema=../../schemas/source.json
type: files
description: Prices, fundamentals and exchange rates, from files dropped in the inbox.
schedule: "15 * * * *"

tables:
  file_prices:
    description: One row for each symbol and day in the price files.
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
      symbol: {type: text, description: "The ticker, as Yahoo writes it.",
               upper_case: true, default: file_name, aliases: [ticker]}
      date: {type: date, description: The day of the bar., aliases: [timestamp, datetime, datum]}
      open: {type: double, min: 0, description: "The day's first price, on the basis of `close`.", aliases: [erster]}
      high: {type: double, min: 0, description: "The day's highest price, on the basis of `close`.", aliases: [hoch]}
      low: {type: double, min: 0, description: "The day's lowest price, on the basis of `close`.", aliases: [tief]}
      close:
        type: double
        description: >-
          As quoted (pence in London) on its file's split basis. An adjustment for dividends is undone if it shows.
          Null where a row was rejected for its prices, and its dividend or split was kept.
        required: true
        above: 0
        keeps_value: true
        aliases: [close/last, price, schlusskurs, level]
      adj_close:
        type: double
        description: The file's close adjusted for dividends, used to work out implied_dividends.
      volume:
        type: double
        description: The number of shares traded, on its file's split basis.
        min: 0
        aliases: [vol, stuecke]
      # A corrected close must not erase its day's dividend or split. To erase one, deliver a 0.
      dividends:
        type: double
        description: The dividend per share that goes ex on this day, on the basis of `close`.
        min: 0
        keeps_value: true
        aliases: [dividend]
      stock_splits:
        type: double
        description: The shares that one share becomes on this day. 0 or null without a split.
        min: 0
        keeps_value: true
        aliases: [splits]
      # `correct` works these three out from the whole file.
      implied_dividends:
        type: double
        description: The dividend per share that adj_close / close shows, in a file that lists no dividends.
        min: 0
        keeps_value: true
      later_split_on:
        type: date
        description: The day of the last split that the file reports after this row, if any.
        keeps_value: true
      is_split_applied:
        type: boolean
        description: On a split's row, whether Yahoo has adjusted the file for it. Else null.

  # Yahoo's `info` keys, in Yahoo's units. Case and underscores do not matter, so forward_pe is forwardPE.
  file_fundamentals:
    description: One row for each symbol and day in the fundamentals files, in Yahoo's units.
    folder: fundamentals
    encoding: windows-1252
    key: [symbol, date]
    skip_empty_rows: true
    columns:
      symbol: {type: text, upper_case: true, description: "The ticker, as Yahoo writes it.", aliases: [ticker]}
      date: {type: date, not_future: true, description: The day on which the snapshot was taken.}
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

  # The ECB's layout: a date, then units per euro, in a column for each currency.
  file_fx:
    description: One row for each currency and day in the exchange rate files.
    folder: fx
    encoding: windows-1252
    key: [currency, date]
    unpivot: {headers: "[A-Za-z]{3}", name: currency, value: per_eur}
    columns:
      currency: {type: text, upper_case: true, pattern: "[A-Z]{3}", description: The three-letter code of the currency.}
      date: {type: date, not_future: true, description: The day that the rate is for.}
      per_eur: {type: double, required: true, above: 0, description: Units of the currency for one euro.}
