# yaml-language-server: $schema=../../../../schemas/test.json
the year's change is from the last close of the year before:
  given:
    silver.prices:
      - {symbol: A, date: 2025-12-31, close: 90}
      - {symbol: A, date: 2026-01-02, close: 100}
      - {symbol: A, date: 2026-01-05, close: 104}
    silver.year_ends:
      - {symbol: A, year: 2025, date: 2025-12-31, close_date: 2025-12-31, close: 90}
  tolerance: 0.0001
  expect:
    - {date: 2025-12-31, change_1d: null, change_ytd: null}
    - {date: 2026-01-02, change_1d: 0.1111, change_ytd: 0.1111}
    - {date: 2026-01-05, change_1d: 0.04, change_ytd: 0.1556, mean_close_30: null}

what a spin-off hands out is no fall:
  given:
    silver.prices:
      - {symbol: A, date: 2026-03-02, close: 100}
      - {symbol: A, date: 2026-03-03, close: 80}
    silver.actions:
      - {symbol: A, date: 2026-03-03, next_date: 9999-12-31, price_factor_to_date: 0.8}
  expect:
    - {date: 2026-03-02, change_1d: null}
    - {date: 2026-03-03, close: 80, change_1d: 0}
