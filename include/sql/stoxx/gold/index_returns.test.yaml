# yaml-language-server: $schema=../../../../schemas/test.json
returns are weighted, and a yield is over the members that have one:
  given:
    gold.index_weights:
      - {date: 2026-01-06, symbol: A, weight: 0.75, close_weight: 0.76, price_return: 0.04, gross_return: 0.05}
      - {date: 2026-01-06, symbol: B, weight: 0.25, close_weight: 0.24, price_return: -0.02, gross_return: -0.02}
    silver.signals_daily:
      - {symbol: A, date: 2026-01-02, from_date: 1900-01-01, next_date: 2026-01-07, earnings_yield: 0.08}
      - {symbol: A, date: 2026-01-07, from_date: 2026-01-07, next_date: 9999-12-31, earnings_yield: 0.5}
  expect:
    - {member_count: 2, price_return: 0.025, gross_return: 0.0325, earnings_yield: 0.08, dividend_yield: null}
