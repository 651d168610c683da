# yaml-language-server: $schema=../../schemas/source.json
type: files
description: Sales, from files dropped in the inbox.
schedule: "20 * * * *"
freshness: 7 days
optional: true               # an example: it is not late until it has had a file

tables:
  sales:
    description: One row for each sale in a file.
    folder: sales
    encoding: windows-1252   # of the files that are not Unicode
    # A sale has no key, so two identical rows are two sales. A corrected file replaces its earlier rows.
    apply: replace_file
    columns:
      product: {type: text, required: true, prefix: Halal, description: The product's name.}
      price:
        type: decimal(12,2)
        description: The price of one unit. The files name no currency.
        required: true
        min: 10
      quantity: {type: integer, required: true, min: 1, max: 100, description: The number of units sold.}
