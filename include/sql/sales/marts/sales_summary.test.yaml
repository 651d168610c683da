# yaml-language-server: $schema=../../../../schemas/test.json
adds up all products:
  given:
    marts.sales_products:
      - {report: totals, sale_count: 2, quantity: 3, amount: 36.50}
      - {report: totals, sale_count: 1, quantity: 5, amount: 54.95}
  expect:
    - {product_count: 2, sale_count: 3, quantity: 8, amount: 91.45}

has no row until there is a sale:
  given: {}
  expect: []
