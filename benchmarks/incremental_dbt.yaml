# What the incremental dbt models read of each input, written like the header `incremental`.
gold.index_returns:
  date: date
  look_back: {gold.index_weights: 0 days}
  ranges:
    silver.signals_daily: [from_date, next_date]
gold.index_tallies:
  date: date
  look_back: {gold.member_days: 0 days}
gold.index_weights:
  date: date
  look_back: {gold.counted_days: gold.counted_days.weighed_from, gold.member_days: gold.counted_days.weighed_from}
gold.member_days:
  date: date
  look_back: {gold.index_calendar: 0 days, silver.prices: gold.index_calendar.prices_from, silver.daily_rates: 0
      days, silver.calendar_days: all, silver.spans: all, silver.actions: all}
  ranges:
    silver.spans: [first_date, last_date]
    silver.shares: [from_date, next_date]
    silver.dividends: [date, next_date]
    silver.actions: [date, next_date]
gold.member_months:
  date: date
  look_back: {gold.index_weights: 30 days, gold.index_performance: 30 days}
gold.score_inputs:
  date: date
  ranges:
    silver.signals_daily: [date, next_date]
    silver.signals_quarterly: [known_date, next_date]
    silver.securities: [from_date, next_date]
    silver.fx_rates: [date, next_date]
gold.score_parts:
  date: date
  look_back: {gold.score_inputs: 0 days}
  ranges:
    silver.signals_daily: [date, next_date]
    silver.signals_quarterly: [known_date, next_date]
gold.scores:
  date: date
  look_back: {gold.score_parts: 0 days}
gold.scores_daily:
  date: date
  look_back: {gold.score_inputs: 0 days, gold.scores: 0 days, gold.index_performance: 14 days, gold.index_weights: 14
      days, gold.member_days: 14 days, silver.price_trends: all}
  ranges:
    silver.signals_daily: [date, next_date]
gold.scores_quarterly:
  date: date
  look_back: {gold.score_inputs: 0 days, gold.scores: 0 days}
  ranges:
    silver.signals_quarterly: [known_date, next_date]
silver.bar_months:
  date: date
  look_back: {silver.bars: 30 days, bronze.calendar_days: 30 days}
silver.bars:
  date: date
  look_back: {bronze.file_prices: 0 days, bronze.yahoo_prices: 0 days, silver.rebased_bars: 0 days, silver.renamed_bars: 0
      days, silver.moved_events: 0 days}
silver.gaps:
  date: date
  look_back: {silver.bars: 0 days, silver.calendar_days: 0 days}
  ranges:
    silver.spans: [first_date, last_date]
silver.mixed_multiples:
  date: date
  look_back: {silver.snapshots: 0 days}
  ranges:
    silver.securities: [from_date, next_date]
    silver.fx_rates: [date, next_date]
silver.moved_events:
  date: date
  look_back: {bronze.file_prices: 366 days, bronze.yahoo_prices: 366 days, bronze.calendar_days: 366 days}
silver.price_trends:
  date: date
  look_back: {silver.prices: 180 days, silver.year_ends: all, silver.actions: all}
  ranges:
    silver.actions: [date, next_date]
silver.prices:
  date: date
  look_back: {silver.bars: 0 days, silver.carried_closes: 0 days, bronze.calendar_days: 0 days, silver.securities: all}
  ranges:
    silver.securities: [from_date, next_date]
silver.snapshots:
  date: date
  look_back: {bronze.file_fundamentals: 0 days, bronze.yahoo_fundamentals: 0 days}
silver.suspect_moves:
  date: date
  look_back: {silver.price_trends: 4 days, silver.prices: 16 days, silver.splits: 0 days, silver.actions: 0 days}
silver.year_ends:
  date: date
  look_back: {silver.prices: 15 days}
