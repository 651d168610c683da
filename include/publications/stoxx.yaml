# yaml-language-server: $schema=../../schemas/publication.json
description: Builds the stoxx marts, publishes them as documents, and updates the control document.
schema_version: 1

collection: stoxx_indices
id: index_key

# An index is removed only when it leaves this table. A held index keeps its last snapshot, and its root says why.
roots:
  table: gold.indices
  held: is_held
  while_held: [is_old, held_because]
  reason: hold_message
  waiting: has_no_prices

document:
  table: marts.index_factsheet
  as_of: date
  lists:
    top_ten:
      table: marts.constituent_screener
      fields: [symbol, name, sector, weight]
      order_by: [-weight, symbol]
      limit: 10
    sector_weights:
      table: marts.sector_heatmap
      fields: [sector, weight]
      order_by: [-weight, sector]
    country_weights:
      table: gold.country_weights
      fields: [country, weight]
      order_by: [-weight, country]
    # `effect` sorts what concerns the newest level before what is past.
    notices:
      table: gold.index_status
      fields: [effect, kind, subject, finding]
      order_by: [effect, -date, kind, subject]
      limit: 20
      may_be_empty: true

subcollections:
  constituents: {table: marts.constituent_screener, id: symbol, count_as: constituent}
  sectors: {table: marts.sector_heatmap, id: sector, count_as: sector}
  performance:
    table: marts.index_history
    id: year
    rows: {name: days, order_by: [date]}
  attribution:
    table: gold.attribution
    id: period
    rows: {name: contributions, order_by: [dimension, -contribution, name]}

dashboard: {title: Market, function: "headwater.market.dashboard:market_tab"}
control: {roots_as: indexes}
grace_hours: 24
