# yaml-language-server: $schema=../../../../schemas/test.json
adds up the sales of each product:
  given:
    silver.sales:
      - {product: Halal tea, quantity: 2, amount: 24.00}
      - {product: Halal tea, quantity: 1, amount: 12.50}
      - {product: Halal dates, quantity: 5, amount: 54.95}
  expect:
    - {product: Halal tea, sale_count: 2, quantity: 3, amount: 36.50}
    - {product: Halal dates, sale_count: 1, quantity: 5, amount: 54.95}
