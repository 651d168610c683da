# yaml-language-server: $schema=../../../../schemas/test.json
what a cap takes from the largest member goes to the others, in proportion:
  given:
    silver.indices:
      - {index_key: i, weighting: cap, cap: 0.5}
    gold.counted_days:
      - {index_key: i, date: 2026-01-06, previous_date: 2026-01-05, period_start: 2026-01-06}
    gold.member_days:
      - &member
        index_key: i
        date: 2026-01-05
        symbol: A
        size: 800
        price: 10
        is_member: true
        rate: 1
        dividends_to_date: 0
        price_factor_to_date: 1
        share_factor_to_date: 1
      - {<<: *member, symbol: B, size: 150}
      - {<<: *member, symbol: C, size: 50}
      - {<<: *member, date: 2026-01-06, symbol: A, price: 11}
      - {<<: *member, date: 2026-01-06, symbol: B}
      - {<<: *member, date: 2026-01-06, symbol: C, dividends_to_date: 0.5}
  tolerance: 0.0001
  expect:
    - {symbol: A, weight: 0.5, close_weight: 0.5238, price_return: 0.1, gross_return: 0.1}
    - {symbol: B, weight: 0.375, close_weight: 0.3571, price_return: 0, gross_return: 0}
    - {symbol: C, weight: 0.125, close_weight: 0.1190, price_return: 0, gross_return: 0.05}
